"""Trajectories in TUM's format: a line of `stamp x y z qx qy qz qw` for each pose, in seconds and metres."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array, from_row, is_pose, to_row
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import read_text

TUM_HEADER = "# stamp x y z qx qy qz qw\n"


class Trajectory(NamedTuple):
    """Rising stamps (n,) and their poses (n, 4, 4)."""

    stamps: Array
    poses: Array


def tum_line(stamp: float, pose: Array) -> str:
    """One pose as a line."""
    return f"{stamp:.6f} " + " ".join(f"{value:.8f}" for value in to_row(pose)) + "\n"


def write_tum(path: Path, trajectory: Trajectory) -> None:
    """Write a whole trajectory."""
    path.write_text(TUM_HEADER + "".join(map(tum_line, *trajectory)))


def read_tum(path: Path) -> Trajectory:
    """Read a trajectory whose numbers are parted by spaces, tabs or commas."""
    rows: dict[float, list[float]] = {}
    for number, line in enumerate(read_text(path, "trajectory").splitlines(), 1):
        if not (words := line.partition("#")[0].replace(",", " ").split()):
            continue
        try:
            stamp, *row = map(float, words)
        except ValueError:
            stamp, row = np.nan, []
        if len(row) != 7 or not np.isfinite(stamp) or not is_pose(row):
            raise NavError(
                f"{path}, line {number}: expected `stamp x y z qx qy qz qw` with decimal points and a unit quaternion, "
                f"or a comment after #, but found {line[:80]!r}."
            )
        if rows.setdefault(stamp, row) != row:
            raise NavError(f"{path}, line {number}: the stamp {words[0]} already has another pose.")
    if not rows:
        raise NavError(f"The trajectory {path} has no poses.")
    stamps = sorted(rows)
    return Trajectory(np.array(stamps), np.array([from_row(rows[stamp]) for stamp in stamps]))
