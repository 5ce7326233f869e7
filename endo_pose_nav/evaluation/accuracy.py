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

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import AirwayConfig, Config
from endo_pose_nav.evaluation.trust import trust_figures
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.simulation.scenarios import SCENARIOS
from endo_pose_nav.simulation.trees import grow_rugged_airway
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import staged
from endo_pose_nav.support.process import use_one_thread

TUNING, HELD_OUT = 1000, 3000  # first seeds
# For each scenario: how many procedures, and their seconds. Every second one is a tour, a third longer.
_PLAN = {
    "exact": (2, 20), "rigid": (3, 20), "breathing": (5, 30), "hard": (5, 30), "upset": (3, 30), "harsh": (2, 30),
    "pairs": (2, 3),
}  # fmt: skip
_SIZE = 200
_MORE_IS_BETTER = ("tracking", "within_bound", "right_branch")

Scores = dict["Trial", dict[str, float]]


class Trial(NamedTuple):
    """A procedure, in a given airway or in one of our own."""

    procedure: Procedure
    airway: AirwayConfig | None

    @property
    def name(self) -> str:
        """Its folder's."""
        settings = self.airway and self.airway.model_dump_json(exclude={"segments"}) + self.airway.segments
        own = settings and hashlib.sha256(settings.encode()).hexdigest()[:6]
        return f"{self.procedure.scenario}-{self.procedure.seed}-{own or 'grown'}"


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
            Procedure(name, first_seed + n, seconds * (3 + tour) // 3, _SIZE, 0, tour, phantom=n % 4 == 3),
            places[(n + first_seed // 1000 + n // len(places)) % len(places)],
        )
        for n, (name, seconds, tour) in enumerate(plan)
        if name in (scenarios or _PLAN)
    ]


def measure(chosen: list[Trial], config: Config, out: Path, jobs: int, *, smooth: bool = False) -> Scores:
    """Simulate those that `out` does not hold yet, replay them all, and write accuracy.csv."""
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
        groups.setdefault(trial.procedure.scenario, []).append(row)
    lines = [" " * 20 + "".join(f"{f'{name} x {len(rows)}':>17}" for name, rows in groups.items())]
    for figure in next(iter(scores.values())):
        worst = min if figure in _MORE_IS_BETTER else max
        columns = [[row[figure] for row in rows] for rows in groups.values()]
        lines.append(f"{figure:20}" + "".join(f"{f'{np.mean(x):.3f} ({worst(x):.3f})':>17}" for x in columns))
    return "\n".join(lines)


def _scored(trial: Trial, config: Config, out: Path, *, smooth: bool) -> dict[str, float]:
    folder, procedure = out / trial.name, trial.procedure
    if not (folder / "about.json").exists():
        rng = np.random.default_rng(procedure.seed)
        simulate(procedure, folder, load_surface(trial.airway) if trial.airway else grow_rugged_airway(rng))
    airway = AirwayConfig(path=str(folder.absolute() / "airway.ply"), wall_offset_mm=config.airway.wall_offset_mm)
    single = SCENARIOS[procedure.scenario].unrelated
    config = config.model_copy(update={"airway": airway, "single_frame": single})
    replay(folder / "bag", config, folder / "replay", smooth=smooth and not single)
    return trust_figures(folder / "replay", folder, tree_of(Scene(load_surface(airway))))
