"""Whether a run's states and bounds deserve trust, given the truth."""

import csv
import json
from pathlib import Path

import numpy as np

from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.evaluation.metrics import compare, nearest
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM, State
from endo_pose_nav.io.trajectories import Trajectory, read_tum

_FORK = 3 * MM
_BLIND = ("red-out", "black", "outside")  # frames that show no airway at all


def trust_figures(results: Path, recording: Path, tree: Tree | None = None) -> dict[str, float]:
    """Figures of a `replay` of a simulated recording. A frame without a pose counts at the tracker's.

    With the airway's tree, they include the share of tracking frames, away from forks, that name the true branch.
    """
    truth, tracker, refined = map(read_tum, (recording / "truth.tum", recording / "em.tum", results / "refined.tum"))
    posed, rows = nearest(refined.stamps, truth.stamps)
    poses = tracker.poses.copy()
    poses[posed] = refined.poses[rows]
    errors = compare(Trajectory(truth.stamps, poses), truth)
    mm, deg, before = (np.linalg.norm(x, axis=1) for x in (errors.mm, errors.deg, compare(tracker, truth).mm))

    with (results / "frames.csv").open(newline="", encoding="utf-8") as file:
        frames = list(csv.DictReader(file))
    tracking, bounds = np.zeros(len(mm), bool), np.full(len(mm), np.inf)
    listed, rows = nearest(np.array([float(frame["stamp"]) for frame in frames]), truth.stamps)
    tracking[listed] = [frames[row]["state"] == State.TRACKING.value for row in rows]
    bounds[listed] = [float(frames[row]["error_bound_mm"] or "inf") for row in rows]

    jitter = np.linalg.norm(np.diff(poses[:, :3, 3] - truth.poses[:, :3, 3], axis=0), axis=1) / MM
    obscured = json.loads((recording / "about.json").read_text())["obscured"]
    blind = tracking[[int(row) for row, kind in obscured.items() if kind in _BLIND]]
    wrong = (mm > TRACKING_BOUND_MM) | (deg > TRACKING_BOUND_DEG)
    figures = {
        "tracker_mm": before.mean(),
        "mean_mm": mm.mean(),
        "p95_mm": np.quantile(mm, 0.95),
        "mean_deg": deg.mean(),
        "per_axis_deg": np.abs(errors.deg).mean(),
        "harmed": (mm > before + 1).mean(),
        "tracking": tracking.mean(),
        "tracking_but_wrong": (tracking & wrong).sum() / max(tracking.sum(), 1),
        "worst_tracking_mm": mm[tracking].max(initial=0),
        "jitter_p99_mm": np.quantile(steps, 0.99) if len(steps := jitter[tracking[1:] & tracking[:-1]]) else 0,
        "tracking_while_blind": blind.sum() / max(len(blind), 1),
        "within_bound": (mm <= bounds)[posed].mean(),
        "median_bound_mm": np.median(bounds),
    }
    if tree:
        nodes = np.array([tree.nearest(point) for point in truth.poses[listed, :3, 3]])
        counts = tracking[listed] & (tree.to_fork[nodes] > _FORK)
        right = np.array([frames[row]["branch"] for row in rows]) == tree.branches[nodes].astype(str)
        figures["right_branch"] = right[counts].sum() / max(counts.sum(), 1)
    return {name: float(value) for name, value in figures.items()}
