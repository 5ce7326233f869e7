"""The accuracy benchmark: seeded simulated procedures, replayed and scored."""

import csv
import hashlib
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from endo_pose_nav.airway.loading import load_surface, save_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import AirwayConfig, Config
from endo_pose_nav.evaluation.trust import trust_figures
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.simulation.scenarios import SCENARIOS
from endo_pose_nav.simulation.trees import grow_airway, grow_cavity, grow_rugged_airway
from endo_pose_nav.simulation.wrong_airways import lined_up, mirrored
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import refuse_foreign, staged
from endo_pose_nav.support.process import use_one_thread

TUNING, HELD_OUT = 1000, 3000  # first seeds
# For each scenario: how many procedures, and their seconds. Every second one is a tour, a third longer.
_PLAN = {
    "exact": (2, 20), "rigid": (3, 20), "breathing": (5, 30), "hard": (5, 30), "upset": (3, 30), "harsh": (2, 30),
    "pairs": (2, 3), "cavity": (3, 20), "assorted": (3, 20), "strained": (3, 20),
    "other": (4, 20), "look-alike": (4, 20), "mirrored": (4, 20),
    "living": (2, 20), "living-rough": (2, 20), "living-deep": (2, 20),
}  # fmt: skip
# These are `breathing`, replayed in an airway that is not the patient's; with the registrations that are tried for it.
_WRONG_AIRWAYS = {"other": 40, "look-alike": 800, "mirrored": 0}
_COLUMNS = 7  # scenarios side by side
_SIZE = 200
_MORE_IS_BETTER = ("tracking", "within_bound", "right_branch")

Scores = dict["Trial", dict[str, float]]


class Trial(NamedTuple):
    """A procedure, in a given airway or in one of our own."""

    scenario: str  # of the plan
    procedure: Procedure
    airway: AirwayConfig | None

    @property
    def name(self) -> str:
        """Its folder's."""
        settings = self.airway and self.airway.model_dump_json(exclude={"segments"}) + self.airway.segments
        own = settings and hashlib.sha256(settings.encode()).hexdigest()[:6]
        return f"{self.scenario}-{self.procedure.seed}-{own or 'grown'}"


def trials(first_seed: int, airways: Sequence[AirwayConfig], scenarios: Sequence[str] = ()) -> list[Trial]:
    """They take the airways and a grown one in turn. Every fourth looks like a phantom."""
    if unknown := set(scenarios) - set(_PLAN):
        raise NavError(f"There is no scenario {min(unknown)!r}. There are {', '.join(_PLAN)}.")
    for airway in airways:
        airway.file()
    plan = [(name, seconds, n % 2 == 1) for name, (count, seconds) in _PLAN.items() for n in range(count)]
    places = [*airways, None]
    return [
        Trial(
            name,
            Procedure(
                "breathing" if name in _WRONG_AIRWAYS else name,
                first_seed + n,
                seconds * (3 + tour) // 3,
                _SIZE,
                0,
                tour,
                phantom=n % 4 == 3,
            ),
            None
            if name in ("cavity", "look-alike")
            else places[(n + first_seed // 1000 + n // len(places)) % len(places)],
        )
        for n, (name, seconds, tour) in enumerate(plan)
        if name in (scenarios or _PLAN)
    ]


def measure(chosen: list[Trial], config: Config, out: Path, jobs: int, *, smooth: bool = False) -> Scores:
    """Simulate those that `out` does not hold yet, replay them all, and write accuracy.csv."""
    refuse_foreign(out, ["accuracy.csv"])
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), use_one_thread) as pool:
        figures = pool.map(partial(_scored, config=config, out=out, smooth=smooth), chosen)
        scores = dict(zip(chosen, tqdm(figures, "accuracy", len(chosen), disable=None, leave=False), strict=True))
    with staged(out) as folder, (folder / "accuracy.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["procedure", *scores[chosen[0]]])
        table.writerows([trial.name, *(f"{x:.4f}" for x in row.values())] for trial, row in scores.items())
    return scores


def summary(scores: Scores) -> str:
    """Each figure's mean over the procedures of a scenario, and in brackets the worst of them."""
    groups: dict[str, list[dict[str, float]]] = {}
    for trial, row in scores.items():
        groups.setdefault(trial.scenario, []).append(row)
    lines = []
    for first in range(0, len(groups), _COLUMNS):
        shown = list(groups.items())[first : first + _COLUMNS]
        lines.append(" " * 20 + "".join(f"{f'{name} x {len(rows)}':>17}" for name, rows in shown))
        for figure in next(iter(scores.values())):
            worst = min if figure in _MORE_IS_BETTER else max
            columns = [[row[figure] for row in rows] for _, rows in shown]
            lines.append(f"{figure:20}" + "".join(f"{f'{np.mean(x):.3f} ({worst(x):.3f})':>17}" for x in columns))
    return "\n".join(lines)


def _scored(trial: Trial, config: Config, out: Path, *, smooth: bool) -> dict[str, float]:
    folder, is_wrong = out / trial.name, trial.scenario in _WRONG_AIRWAYS
    mesh = folder.absolute() / ("wrong.ply" if is_wrong else "airway.ply")
    if not (mesh.exists() and (folder / "about.json").exists()):
        _simulate(trial, folder)
    airway = AirwayConfig(path=str(mesh), wall_offset_mm=config.airway.wall_offset_mm)
    single = SCENARIOS[trial.procedure.scenario].unrelated
    config = config.model_copy(update={"airway": airway, "single_frame": single})
    replay(folder / "bag", config, folder / "replay", smooth=smooth and not single)
    tree = None if is_wrong else tree_of(Scene(load_surface(airway)))
    figures = trust_figures(folder / "replay", folder, tree)
    return figures | {"right_branch": figures.get("right_branch", np.nan)}


def _simulate(trial: Trial, folder: Path) -> None:
    """A look-alike and the patient's airway are smooth trees from one generator."""
    rng = np.random.default_rng(trial.procedure.seed)
    grow = {"cavity": grow_cavity, "look-alike": grow_airway}.get(trial.scenario, grow_rugged_airway)
    own = load_surface(trial.airway) if trial.airway else grow(rng)
    simulate(trial.procedure, folder, own)
    if (tries := _WRONG_AIRWAYS.get(trial.scenario)) is not None:
        path = read_tum(folder / "truth.tum").poses
        save_surface(lined_up(grow(rng), own, path, rng, tries) if tries else mirrored(own, path), folder / "wrong.ply")
