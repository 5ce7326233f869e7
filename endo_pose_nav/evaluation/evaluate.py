"""Scoring a trajectory beside the uncorrected tracker."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from endo_pose_nav.evaluation.metrics import SAME_INSTANT, Errors, compare
from endo_pose_nav.io.trajectories import Trajectory, read_tum
from endo_pose_nav.reports import pages
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import staged

_ROOM = 10.0  # m: no scan's origin is so far from its airway
_OTHER_UNIT = 30


@dataclass(frozen=True)
class Evaluation:
    """Figures for the `estimate` and, where it is known, for the uncorrected `tracker`."""

    figures: dict[str, dict[str, float]]
    matched: int
    true_poses: int
    tracker_path: Path | None

    @property
    def table(self) -> list[list[str]]:
        """A header, and a row for each figure."""
        rows = [[name, *(f"{f[name]:.3f}" for f in self.figures.values())] for name in self.figures["estimate"]]
        return [["figure", *self.figures], *rows]

    @property
    def coverage(self) -> str:
        """What the figures rest on."""
        tracker = self.tracker_path or "not known; name it with --tracker"
        return f"{self.matched} of {self.true_poses} true poses are matched. The uncorrected tracker is {tracker}."

    def __str__(self) -> str:
        lines = [f"{name:18}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in self.table]
        return "\n".join([*lines, self.coverage])


def evaluate(estimate_path: Path, truth_path: Path, out: Path, tracker_path: Path | None = None) -> Evaluation:
    """Write evaluation.json and evaluation.html. A folder stands for the refined.tum or the truth.tum in it."""
    estimate_path = estimate_path / "refined.tum" if estimate_path.is_dir() else estimate_path
    truth_path = truth_path / "truth.tum" if truth_path.is_dir() else truth_path
    truth = read_tum(truth_path)
    errors = {"estimate": _compared(estimate_path, truth, truth_path)}
    guesses = [
        path for path in (estimate_path.with_name("tracker.tum"), truth_path.with_name("em.tum")) if path.is_file()
    ]
    tracker_path = tracker_path or next((path for path in guesses if len(compare(read_tum(path), truth).rows)), None)
    if tracker_path:
        tracker = _compared(tracker_path, truth, truth_path)
        shared = tracker.only(errors["estimate"].rows)  # so that both are judged on the same frames
        errors["tracker"] = shared if len(shared.rows) else tracker
    figures = {name: own.figures() for name, own in errors.items()}
    evaluation = Evaluation(figures, len(errors["estimate"].rows), len(truth.stamps), tracker_path)

    lines = {name: (truth.stamps[own.rows] - truth.stamps[0], own) for name, own in errors.items()}
    chart = pages.time_chart(
        {
            "position error (mm)": {n: (times, np.linalg.norm(e.mm, axis=1)) for n, (times, e) in lines.items()},
            "rotation error (°)": {n: (times, np.linalg.norm(e.deg, axis=1)) for n, (times, e) in lines.items()},
        }
    )
    note = "Nothing is aligned. The axes are the true camera's: x right, y down, z forward."
    title = f"{estimate_path} against {truth_path}"
    page = pages.render("evaluation.html", title=title, result=evaluation, chart=chart, note=note)
    about = {
        "estimate_file": os.path.relpath(estimate_path, out),
        "matched": evaluation.matched,
        "true_poses": evaluation.true_poses,
    }
    with staged(out) as folder:
        (folder / "evaluation.json").write_text(json.dumps(about | figures, indent=2) + "\n")
        (folder / "evaluation.html").write_text(page, encoding="utf-8")
    return evaluation


def _compared(path: Path, truth: Trajectory, truth_path: Path) -> Errors:
    trajectory = read_tum(path)
    _refuse_other_units(path, trajectory, truth_path, truth)
    errors = compare(trajectory, truth)
    if not len(errors.rows):
        raise NavError(
            f"No stamp of {path} ({trajectory.stamps[0]:.3f} to {trajectory.stamps[-1]:.3f}) is within "
            f"{SAME_INSTANT} s of one of {truth_path} ({truth.stamps[0]:.3f} to {truth.stamps[-1]:.3f})."
        )
    return errors


def _refuse_other_units(path: Path, trajectory: Trajectory, truth_path: Path, truth: Trajectory) -> None:
    """Nothing is aligned, so the two must lie about as far from the origin."""
    points = {path: trajectory.poses[:, :3, 3], truth_path: truth.poses[:, :3, 3]}
    reach = {name: float(np.median(np.linalg.norm(own, axis=1))) for name, own in points.items()}
    far, near = max(reach, key=reach.__getitem__), min(reach.values())
    if reach[far] > _ROOM or (reach[far] > 1 and reach[far] > _OTHER_UNIT * near):
        raise NavError(
            f"The positions in {far} lie {reach[far]:.3g} m from the origin, so they are probably in millimetres or "
            "centimetres. A TUM file is in metres."
        )
