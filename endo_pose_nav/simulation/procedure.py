"""A whole simulated procedure, written as a recording with its truth."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from endo_pose_nav.airway.loading import load_surface, save_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config.settings import AirwayConfig, Config
from endo_pose_nav.geometry.poses import MM, Array, local_coordinates
from endo_pose_nav.io.trajectories import Trajectory, write_tum
from endo_pose_nav.simulation import obstructions
from endo_pose_nav.simulation.appearance import (
    any_camera,
    harsher,
    lifelike,
    of_any_scope,
    random_appearance,
    random_camera,
)
from endo_pose_nav.simulation.board import film_board
from endo_pose_nav.simulation.motion import Drive
from endo_pose_nav.simulation.patient import Patient
from endo_pose_nav.simulation.rig import EPOCH, FRAME_RATE, Rig
from endo_pose_nav.simulation.scenarios import BOARD_SCENARIO, SCENARIOS
from endo_pose_nav.simulation.scope import Scope
from endo_pose_nav.simulation.tracker import RATE, Tracker
from endo_pose_nav.simulation.trees import grow_airway, grow_cavity
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import staged

_DEPTH_UNIT = 0.01 * MM
_FILES = "bag/bag.mcap", "bag/metadata.yaml", "airway.ply", "truth.tum", "em.tum", "about.json"
_MAKER = "endo-pose-nav simulate"


@dataclass(frozen=True)
class Procedure:
    """What to simulate. The same values give the same recording."""

    scenario: str = "breathing"
    seed: int = 0
    seconds: float = 20.0
    size: int = 320  # the image's height in pixels
    depth_every: int = 30  # frames; 0 saves no depth
    tour: bool = False  # long pauses, withdrawals and further branches
    phantom: bool = False  # the look of silicone for sure


def simulate(procedure: Procedure, out: Path, surface: Surface | None = None) -> None:
    """Write bag/, airway.ply, truth.tum, em.tum, depth/ and about.json, in the given airway or in a new one."""
    if procedure.scenario not in (*SCENARIOS, BOARD_SCENARIO):
        raise NavError(
            f"There is no scenario {procedure.scenario!r}. There are {', '.join(SCENARIOS)} and {BOARD_SCENARIO}."
        )
    with staged(out, _FILES, outdated=[*_FILES, "camera.yaml", "depth/*.png"]) as folder:
        if procedure.scenario == BOARD_SCENARIO:
            camera = random_camera(np.random.default_rng([procedure.seed, 3]), procedure.size)
            facts = film_board(folder, camera, procedure.seed, procedure.seconds)
        else:
            facts = _write(procedure, surface or _grown(procedure), folder)
        (folder / "about.json").write_text(
            json.dumps({"made_by": _MAKER, "simulated": True, **vars(procedure), **facts}) + "\n"
        )


def simulate_for(config: Config, procedure: Procedure, out: Path) -> Config:
    """Simulate in the configured airway, or else in a new one. Returns the configuration that replays it."""
    if config.airway.path:
        simulate(procedure, out, load_surface(config.airway))
        return config
    simulate(procedure, out)
    airway = AirwayConfig(path=str(out.absolute() / "airway.ply"), wall_offset_mm=config.airway.wall_offset_mm)
    return config.model_copy(update={"airway": airway})


def _grown(procedure: Procedure) -> Surface:
    grow = grow_cavity if SCENARIOS[procedure.scenario].cavity else grow_airway
    return grow(np.random.default_rng([procedure.seed, 0]))


def _write(procedure: Procedure, surface: Surface, folder: Path) -> dict[str, Any]:
    scenario, seconds = SCENARIOS[procedure.scenario], procedure.seconds
    anatomy, driving, optics, tracking, events = (np.random.default_rng([procedure.seed, n]) for n in range(1, 6))
    patient = Patient(surface, scenario, anatomy, seconds)
    camera = calibration = (any_camera if scenario.any_scope else random_camera)(optics, procedure.size)
    appearance = random_appearance(optics, phantom=procedure.phantom)
    if scenario.any_scope:
        appearance, zoom = of_any_scope(appearance, optics), optics.normal(1, 0.005)
        calibration = replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom)
    if scenario.translucent:
        appearance = replace(appearance, diffuse=optics.uniform(0.7, 4), bounce=optics.uniform(0.3, 1.5))
    if scenario.lifelike:
        appearance = lifelike(appearance, optics)
    scope = Scope(camera, harsher(appearance, optics) if scenario.harsh else appearance, optics)
    hazards = obstructions.schedule(scenario.obstructions, events, seconds)

    scene, times = Scene(patient.room), np.arange(max(1, round(seconds * FRAME_RATE))) / FRAME_RATE
    drive = Drive(
        scene,
        driving,
        seconds,
        driving.uniform(5, 9) * MM,
        tour=procedure.tour,
        rough=scenario.rough,
        deep=scenario.deep,
    )
    truth = _scattered(scene, driving, len(times)) if scenario.unrelated else drive.at(times)
    tracker = Tracker(scenario, tracking, truth[:, :3, 3].mean(axis=0), seconds)

    def measured(stamps: Array) -> Array:
        return tracker.measure(patient.in_body(drive.at(stamps - tracker.lag), stamps - tracker.lag))

    if scenario.unrelated:
        times = sample_times = np.arange(len(times), dtype=float)
        at_frames = samples = tracker.measure(truth)
    else:
        sample_times = np.arange(-0.2 - tracking.uniform(0, 1 / RATE), seconds + 0.2, 1 / RATE)
        at_frames, samples = measured(times), measured(sample_times)

    obscured, filmed = {}, patient.at_wall(truth, times)
    (folder / "depth").mkdir()
    with closing(Rig(folder / "bag", calibration)) as rig:
        rig.publish_transforms(EPOCH + sample_times[0] - 0.01, tracker.ct_from_tracker, tracker.sensor_from_camera)
        sent, image = 0, np.empty(0)
        for row, time in enumerate(tqdm([*times, np.inf], "simulate", unit="frame", disable=None, leave=False)):
            while sent < len(samples) and sample_times[sent] < time + 0.02:
                if tracker.delivers(sample_times[sent]):
                    rig.publish_pose(EPOCH + sample_times[sent], samples[sent])
                sent += 1
            if row == len(times):
                break
            hazard = next((h for h in hazards if h.strength(time)), None)
            velocity = local_coordinates(truth[max(row - 1, 0)], truth[row]) * FRAME_RATE
            fresh, depth, _ = scope.film(patient.wall(time), filmed[row], time, hazard, velocity)
            image = image if hazard and hazard.kind == "frozen" else fresh
            rig.publish_frame(EPOCH + time, image)
            if hazard and hazard.strength(time) > 0.7 and not hazard.is_partial:
                obscured[row] = hazard.kind
            if procedure.depth_every and row % procedure.depth_every == 0:
                units = np.minimum(depth / _DEPTH_UNIT, 65535).round().astype(np.uint16)
                (folder / "depth" / f"{row:05}.png").write_bytes(cv2.imencode(".png", units)[1].tobytes())

    uncorrected = tracker.ct_from_tracker @ at_frames @ tracker.sensor_from_camera
    write_tum(folder / "truth.tum", Trajectory(EPOCH + times, truth))
    write_tum(folder / "em.tum", Trajectory(EPOCH + times, uncorrected))
    save_surface(surface, folder / "airway.ply")
    return {"lag_s": tracker.lag, "obscured": obscured}


def _scattered(scene: Scene, rng: np.random.Generator, count: int) -> Array:
    """Poses along several routes, in no order."""
    routes = [Drive(scene, rng, 25, speed=7 * MM).at(rng.uniform(0, 25, count // 6 + 1)) for _ in range(6)]
    return rng.permutation(np.concatenate(routes))[:count]
