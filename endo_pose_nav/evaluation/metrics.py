"""Errors of a trajectory against the truth, without any alignment: both are in the scan's frame."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from endo_pose_nav.geometry.poses import DEG, MM, Array
from endo_pose_nav.io.trajectories import Trajectory

SAME_INSTANT = 0.01  # s


class Errors(NamedTuple):
    """For each matched pose: the truth's row, and the error along and about the true camera's axes."""

    rows: Array
    mm: Array  # (n, 3)
    deg: Array  # (n, 3)

    def only(self, rows: Array) -> "Errors":
        """The errors at those of the truth's rows."""
        keep = np.isin(self.rows, rows)
        return Errors(self.rows[keep], self.mm[keep], self.deg[keep])

    def figures(self) -> dict[str, float]:
        """The absolute trajectory error (ATE), and DaAPNet's mean absolute error for each axis."""
        distance, angle = np.linalg.norm(self.mm, axis=1), np.linalg.norm(self.deg, axis=1)
        figures = {
            "ate_rmse_mm": np.sqrt(np.mean(distance**2)),
            "ate_mean_mm": distance.mean(),
            "ate_std_mm": distance.std(),
            "ate_median_mm": np.median(distance),
            "ate_p95_mm": np.quantile(distance, 0.95),
            "ate_max_mm": distance.max(),
            "rotation_mean_deg": angle.mean(),
        }
        for errors, unit in ((np.abs(self.mm), "mm"), (np.abs(self.deg), "deg")):
            for axis, column in zip("xyz", errors.T, strict=True):
                figures |= {f"{axis}_{unit}": column.mean(), f"{axis}_std_{unit}": column.std()}
            figures[f"per_axis_{unit}"] = errors.mean()
        return {name: float(value) for name, value in figures.items()}


def nearest(stamps: Array, wanted: Array) -> tuple[Array, Array]:
    """The indices of the wanted stamps that have a match among the rising `stamps`, and of those matches."""
    rows = np.searchsorted((stamps[1:] + stamps[:-1]) / 2, wanted)
    matched = np.flatnonzero(np.abs(stamps[rows] - wanted) <= SAME_INSTANT)
    return matched, rows[matched]


def compare(estimate: Trajectory, truth: Trajectory) -> Errors:
    """Match each pose of the shorter trajectory with the nearest in time of the longer."""
    if len(estimate.stamps) <= len(truth.stamps):
        own, rows = nearest(truth.stamps, estimate.stamps)
    else:
        rows, own = nearest(estimate.stamps, truth.stamps)
    errors = np.linalg.inv(truth.poses[rows]) @ estimate.poses[own]
    turns = Rotation.from_matrix(errors[:, :3, :3]).as_rotvec() if len(rows) else np.empty((0, 3))
    return Errors(rows, errors[:, :3, 3] / MM, turns / DEG)
