"""`benchmark`: every feature through the interface that users call, on simulated inputs from small to large."""

import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import trimesh

from endo_pose_nav.airway.loading import load_surface, save_surface
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.harness.measurement import Measurement
from endo_pose_nav.harness.replay_timing import Timing, time_replay
from endo_pose_nav.io import messages
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.images import Decoder, to_jpeg
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.simulation.procedure import Procedure, simulate, simulate_for
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread

_FEW, _MANY = 30_000, 2_000_000  # triangles


class Benchmark:
    """Each part is a method that yields its figures. Inputs are made when they are first needed."""

    def __init__(self, config: Config, procedure: Procedure, bag: Path | None, scratch: Path) -> None:
        """A `bag` stands in for the procedure in `replay` and `live`."""
        self._config, self._procedure, self._bag, self._scratch = config, procedure, bag, scratch

    def replay(self) -> Iterator[Measurement]:
        """Against the baseline."""
        timing = self._replayed(*self._chosen)
        yield Measurement("replay, each further frame", timing.frame * 1e3, "ms")
        yield Measurement("replay, start and report", timing.fixed, "s")
        yield Measurement("replay, peak memory", timing.memory / 1e6, "MB")
        yield Measurement("baseline, each frame", self._baseline * 1e3, "ms")
        yield Measurement("baseline / replay", self._baseline / timing.frame)

    def sizes(self) -> Iterator[Measurement]:
        """The same for small and large video and airways."""
        cases = {
            "200 px, 30,000 triangles": self._small,
            "1080p JPEG": (self._large[0], self._usual[1]),
            "2 million triangles": (self._usual[0], self._large[1]),
        }
        for name, case in cases.items():
            timing = self._replayed(*case)
            beside = f"1/{self._baseline / timing.frame:.0f} of the baseline; {timing.memory / 1e6:.0f} MB"
            yield Measurement(f"replay, {name}", timing.frame * 1e3, "ms", beside)

    def commands(self) -> Iterator[Measurement]:
        """Each from start to end, beside the same on 1080p video and 2 million triangles."""
        yield Measurement("--help", _command("--help")[0], "s")
        small, large = (dict(self._commands(*case)) for case in (self._small, self._large))
        for name, seconds in small.items():
            yield Measurement(name, seconds, "s", f"large: {large[name]:.1f} s")
        board = self._scratch / "board"
        simulate(Procedure("board", self._procedure.seed, 20, 480), board)
        words = board / "bag", "--board=9x6", "--out"
        yield Measurement("calibrate camera", _command("calibrate", "camera", *words, board / "lens.yaml")[0], "s")
        seconds, _ = _command("calibrate", "hand-eye", "--square-mm=2", *words, board / "rig.yaml")
        yield Measurement("calibrate hand-eye", seconds, "s")

    def live(self) -> Iterator[Measurement]:
        """The three nodes, with a subscriber to the guidance."""
        if not find_spec("rclpy") or not find_spec("endo_pose_nav.msg"):
            yield Measurement("live", np.nan, "", "not measured: it needs ROS 2 and our messages")
            return
        from endo_pose_nav.harness.live_timing import time_live

        yield from time_live(*self._chosen)

    def training(self) -> Iterator[Measurement]:
        """`train --airway`, which simulates its own clips."""
        seconds, said = _command("train", "--airway", self._usual[1].airway.path, "--out", self._scratch / "weights")
        busy = [(float(share) / 100, float(of)) for share, of in re.findall(r"busy for (\d+)% of (\d+) s", said)]
        yield Measurement("train --airway", seconds, "s")
        yield Measurement(
            "train, optimiser busy", 100 * np.average(np.array(busy)[:, 0], weights=np.array(busy)[:, 1]), "%"
        )

    @cached_property
    def _baseline(self) -> float:
        from endo_pose_nav.harness.baseline import time_baseline

        return time_baseline()

    @property
    def _chosen(self) -> tuple[Path, Config]:
        return (self._bag, self._config) if self._bag else self._usual

    @cached_property
    def _usual(self) -> tuple[Path, Config]:
        return self._scratch / "usual" / "bag", simulate_for(self._config, self._procedure, self._scratch / "usual")

    @cached_property
    def _small(self) -> tuple[Path, Config]:
        folder, surface = self._scratch / "small", load_surface(self._usual[1].airway)
        simulate(replace(self._procedure, size=200), folder, surface)
        return folder / "bag", self._with_airway(surface.simplified(_FEW), folder)

    @cached_property
    def _large(self) -> tuple[Path, Config]:
        """The usual procedure, enlarged and subdivided."""
        folder, surface = self._scratch / "large", load_surface(self._usual[1].airway)
        folder.mkdir()
        (folder / "truth.tum").symlink_to(self._usual[0].with_name("truth.tum"))
        _enlarge(self._usual[0], folder / "bag")
        mesh = trimesh.Trimesh(surface.vertices, surface.triangles, process=False)
        while len(mesh.faces) < _MANY:
            mesh = mesh.subdivide(np.arange(min((_MANY - len(mesh.faces)) // 3 + 1, len(mesh.faces))))
        return folder / "bag", self._with_airway(Surface.facing_out(mesh.vertices, mesh.faces), folder)

    def _with_airway(self, surface: Surface, folder: Path) -> Config:
        save_surface(surface, folder / "airway.ply")
        return self._config.changed(
            {"airway.path": str(folder / "airway.ply"), "airway.units": "mm", "airway.space": "LPS"}
        )

    def _replayed(self, bag: Path, config: Config) -> Timing:
        """In a new process, whose memory is its own."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_one_thread) as pool:
            return pool.submit(time_replay, bag, config, self._scratch / "replay").result()

    def _commands(self, bag: Path, config: Config) -> Iterator[tuple[str, float]]:
        out, airway, truth = bag.with_name("out"), ("--airway", config.airway.path), bag.with_name("truth.tum")
        size = 200 if bag == self._small[0] else 1080
        runs: dict[str, tuple[object, ...]] = {
            "simulate, 2 s": ("simulate", *airway, "--seconds=2", f"--size={size}", "--out", out / "simulated"),
            "plan": ("plan", *airway, "--target", *read_tum(truth).poses[-1, :3, 3] / MM, "--out", out / "plan"),
            "replay": ("replay", bag, *airway, "--out", out),
            "replay --smooth": ("replay", bag, *airway, "--smooth", "--out", out),
            "replay --single-frame, 2 s": (
                "replay",
                out / "simulated" / "bag",
                *airway,
                "--single-frame",
                "--out",
                out / "single",
            ),
            "evaluate": ("evaluate", out, truth, "--out", out),
            "check": ("check", bag, *airway),
            "register": ("register", bag, *airway, "--out", out / "registration.yaml"),
            "depth, 2 s": ("depth", out / "simulated" / "bag", "--out", out / "depth"),
        }
        return ((name, _command(*words)[0]) for name, words in runs.items())


def _command(*words: object) -> tuple[float, str]:
    """How long it took, and what it printed."""
    began, command = time.perf_counter(), [sys.executable, "-m", "endo_pose_nav.cli.main", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NavError(f"`{words[0]}` failed, so it cannot be timed: {(done.stdout + done.stderr).splitlines()[-1]}")
    return time.perf_counter() - began, done.stdout


def _enlarge(source: Path, target: Path) -> None:
    """The same video, as high as a 1920 x 1080 frame and in its middle."""
    with read_bag(source) as bag, closing(BagWriter(target)) as copy:
        for record in bag.records(bag.kinds):
            message = record.message()
            if record.kind == messages.CAMERA_INFO:
                camera = messages.camera_of(message)
                width = round(camera.width * 1080 / camera.height)
                left = (1920 - width) // 2
                message = replace(
                    message, **messages.camera_fields(camera.resized(width, 1080).cropped(-left, 0, 1920, 1080))
                )
            elif record.kind == messages.COMPRESSED_IMAGE:
                image = cv2.resize(Decoder().decode(message), (width, 1080), interpolation=cv2.INTER_CUBIC)
                message.data = to_jpeg(np.pad(image, ((0, 0), (left, 1920 - width - left), (0, 0))))
            copy.write(record.topic, record.received, message)
