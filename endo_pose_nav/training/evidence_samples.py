"""Samples for the evidence model: the navigator's own fits in simulated procedures, each with its true error."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.loading import load_surface, save_surface
from endo_pose_nav.config.settings import AirwayConfig, Config
from endo_pose_nav.estimation.evidence import principal_errors
from endo_pose_nav.estimation.hypotheses import Hypothesis
from endo_pose_nav.geometry.poses import Array, local_coordinates
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.trajectories import Trajectory, read_tum
from endo_pose_nav.navigator import Navigator, Step
from endo_pose_nav.pipeline.feed import Feed
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.simulation.rig import FRAME_RATE
from endo_pose_nav.simulation.scenarios import SCENARIOS
from endo_pose_nav.simulation.trees import grow_airway, grow_cavity, grow_rugged_airway
from endo_pose_nav.simulation.wrong_airways import lined_up, mirrored

FIRST_SEED = 5000
_SCENARIOS = 6 * "assorted cavity hard strained breathing upset assorted strained harsh rigid".split()  # noqa: SIM905
_SCENARIOS += 8 * ["living", "living-rough", "living-deep"]
_SECONDS, _SIZE, _TRIES = 12, 160, 800
_SINGLE_FRAMES = 60  # one in so many is also fitted alone
_RAMP = 10  # frames on either side of an obstruction, which are neither clear nor obstructed


class Samples(NamedTuple):
    """Each field has a row for each fit."""

    seed: Array  # of its procedure
    stamp: Array
    travel: Array  # of the camera up to then
    in_own_airway: Array
    is_clear: Array
    is_obstructed: Array
    is_found: Array  # by a search, and not followed from the frame before
    is_alone: Array  # whether its frame was fitted with no memory of others
    is_leader: Array  # the likeliest of its frame or its search
    is_confirmed: Array
    features: Array
    error: Array  # (6,) of the fit's pose
    measured_error: Array  # (6,) of where the video puts the camera
    variances: Array  # (7,) and
    axes: Array  # (7, 7) as `principal_errors` gives them
    filter_error: Array  # (6,) of its hypothesis's pose
    filter_covariance: Array  # (6, 6) of that pose

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        """All in one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def only(self, rows: Array) -> "Samples":
        """Those rows."""
        return Samples(*(field[rows] for field in self))


def sample(number: int, config: Config, out: Path) -> Samples:
    """From one procedure of the population, in its own airway and in a wrong one. It is simulated once, into `out`.

    The procedures take turns in their frame rate and in having the networks, so that the model depends on neither.
    """
    folder = _simulated(number, out)
    truth, obscured = read_tum(folder / "truth.tum"), json.loads((folder / "about.json").read_text())["obscured"]
    has_networks, rows = bool(number // 10 % 2) or not config.cues.shading, list[tuple[object, ...]]()
    config = config.changed({"cues.depth": has_networks, "cues.daapnet": has_networks})
    for airway in ("airway", "mirrored" if number % 7 < 3 else "look-alike"):
        for is_alone, stride in ((False, 1 + number // 20 % 3), (True, _SINGLE_FRAMES)):
            settings = config.changed({"single_frame": is_alone})
            with Navigator(folder / f"{airway}.ply", settings=settings) as navigator:
                for step in _steps(navigator, folder / "bag", stride):
                    rows += _rows(step, FIRST_SEED + number, truth, obscured, airway == "airway", is_alone)
    return Samples(*map(np.array, zip(*rows, strict=True)))


def _simulated(number: int, out: Path) -> Path:
    seed, scenario = FIRST_SEED + number, _SCENARIOS[number % len(_SCENARIOS)]
    folder, is_cavity = out / f"{scenario}-{seed}", SCENARIOS[scenario].cavity
    if not (folder / "mirrored.ply").exists():
        rng, grow = (
            np.random.default_rng(seed),
            grow_cavity if is_cavity else grow_rugged_airway if number % 3 else grow_airway,
        )
        is_phantom = number % 4 == 3 or (is_cavity and number % 20 < 10)
        simulate(Procedure(scenario, seed, _SECONDS, _SIZE, 0, phantom=is_phantom), folder, grow(rng))
        own, path = load_surface(AirwayConfig(path=str(folder / "airway.ply"))), read_tum(folder / "truth.tum").poses
        save_surface(lined_up(grow(rng), own, path, rng, _TRIES), folder / "look-alike.ply")
        save_surface(mirrored(own, path), folder / "mirrored.ply")
    return folder


def _steps(navigator: Navigator, path: Path, stride: int) -> Iterator[Step]:
    with read_bag(path) as bag:
        feed = Feed(navigator)
        for message in islice(feed.fed(bag), stride // 2, None, stride):
            feed.process(message)
            if navigator.latest.frame and navigator.latest.frame.stamp == stamp_of(message):
                yield navigator.latest


def _rows(
    step: Step, seed: int, truth: Trajectory, obscured: dict[str, str], in_own_airway: bool, is_alone: bool
) -> Iterator[tuple[object, ...]]:
    stamp = step.assessment.seen
    followed = [h for h in step.hypotheses.places if h.fitted == stamp and h.name[0] != stamp]
    kinds: list[tuple[bool, list[Hypothesis]]] = [
        (False, followed),
        (True, sorted(step.found, key=lambda h: h.fit.misfit)),
    ]
    for is_found, hypotheses in kinds:
        for rank, h in enumerate(hypotheses):
            row = round((h.fitted - truth.stamps[0]) * FRAME_RATE)
            nearby = {obscured.get(str(near)) for near in range(row - _RAMP, row + _RAMP + 1)} - {None, "tool"}
            is_obstructed = obscured.get(str(row)) not in (None, "tool", "frozen")
            travel = np.linalg.norm(np.diff(truth.poses[: row + 1, :3, 3], axis=0), axis=1).sum()
            is_confirmed = (leader := step.hypotheses.confirmed(stamp)) is not None and leader.name == h.name
            error, (asked, variances, axes) = local_coordinates(truth.poses[row], h.fit.pose), principal_errors(h.fit)
            yield (
                seed, h.fitted, travel, in_own_airway and not h.filter.is_flipped, not nearby, is_obstructed,
                is_found, is_alone, rank == 0, is_confirmed and h.fitted == stamp,
                h.features, error, error + asked[:6], variances, axes,
                local_coordinates(truth.poses[row], h.filter.pose), h.filter.marginal[:6, :6],
            )  # fmt: skip
