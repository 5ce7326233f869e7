"""A moving pose's recent samples, and its value between them."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.jit import brief

_HOLE = 0.2  # s: samples further apart say nothing of the time between them
_REACH = 0.08  # s: how far a pose is extrapolated from the nearest sample
_VELOCITY_WINDOWS = 3  # a velocity is far noisier than a pose, so its window is this much wider


class Interpolation(NamedTuple):
    """A pose, and its linear and angular velocity (6,) along its own axes."""

    pose: Array
    velocity: Array
    scatter: Array  # (6,) the samples' variance about the line, which a spike or a jolt raises
    noise: float = 1.0  # the pose's variance, as a share of one sample's
    beyond: float = 0.0  # seconds past the last sample


class PoseBuffer:
    """One thread may add samples while others read."""

    def __init__(self, smoothing: float = 0.0, history: float = 3.0) -> None:
        """`smoothing` is the standard deviation, in seconds, of the window over which noise is averaged."""
        self._smoothing, self._history = float(smoothing), history
        self._samples: tuple[Array, Array] = np.empty(0), np.empty((0, 12))

    @classmethod
    def of(cls, stamps: Array, poses: Array, smoothing: float) -> "PoseBuffer":
        """All of those samples at once. The stamps rise."""
        timeline = cls(smoothing, np.inf)
        timeline._samples = np.array(stamps, float), np.array(poses[:, :3].reshape(-1, 12), float)
        return timeline

    @property
    def newest(self) -> float:
        """The latest stamp, or minus infinity."""
        stamps, _ = self._samples
        return float(stamps[-1]) if len(stamps) else -np.inf

    def add(self, stamp: float, pose: Array) -> None:
        """Insert a sample, in any order. One with a known stamp is ignored."""
        stamps, poses = self._samples
        first, row = bisect_left(stamps, stamp - self._history), bisect_left(stamps, stamp)
        if row == len(stamps) or stamps[row] != stamp:
            self._samples = _inserted(stamps, poses, first, row, float(stamp), pose[:3].astype(float).ravel())

    def at(self, stamp: float, lag: float = 0.0) -> Interpolation | None:
        """The pose from a line fitted to the samples around `stamp + lag`, or None in a hole or beyond the ends.

        Samples that lag have not all arrived yet, so the line reaches at least as far as the lag.
        """
        arrays = np.zeros((4, 4)), np.zeros(6), np.zeros(6)
        noise, beyond = _motion(*self._samples, float(stamp + lag), max(_REACH, lag), self._smoothing, *arrays)
        return Interpolation(*arrays, noise, beyond) if noise else None


@brief
def _inserted(stamps: Array, poses: Array, first: int, row: int, stamp: float, pose: Array) -> tuple[Array, Array]:
    """The samples from `first` on, with one more before `row`. NumPy's copy would let go of the interpreter's lock."""
    count = len(stamps) - first + 1
    new_stamps, new_poses = np.empty(count), np.empty((count, 12))
    for n in range(count):
        old = first + n - (first + n > row)
        new_stamps[n] = stamp if first + n == row else stamps[old]
        for i in range(12):
            new_poses[n, i] = pose[i] if first + n == row else poses[old, i]
    return new_stamps, new_poses


@brief
def _motion(
    stamps: Array, poses: Array, stamp: float, reach: float, smoothing: float,
    pose: Array, velocity: Array, scatter: Array,
) -> tuple[float, float]:  # fmt: skip
    """Fills in `Interpolation`'s three arrays, and gives its two numbers. Without a pose the noise is 0."""
    first, last = np.searchsorted(stamps, stamp - 2 * _HOLE), np.searchsorted(stamps, stamp + 2 * _HOLE)
    if first == last:
        return 0.0, 0.0
    ages = stamps[first:last] - stamp
    after = int(np.searchsorted(stamps, stamp) - first)
    early, late = abs(ages[max(after - 1, 0)]), abs(ages[min(after, len(ages) - 1)])
    if not (0 < after < len(ages) and early + late <= _HOLE) and min(early, late) > reach:
        return 0.0, 0.0

    beyond = max(-ages[-1], 0.0)
    width = max(smoothing + 0.9 * beyond, 0.5 * max(early, late), 1e-3)
    weights, for_value, for_own_slope = _line(ages, width)
    _, _, for_slope = _line(ages, max(width, _VELOCITY_WINDOWS * smoothing))
    rate, noise = np.zeros((3, 4)), 0.0
    for n in range(len(ages)):
        noise += for_value[n] ** 2
        for i in range(12):
            pose[i // 4, i % 4] += for_value[n] * poses[first + n, i]
    for i in range(12):
        slope = squares = 0.0
        for n in range(len(ages)):
            slope += for_own_slope[n] * poses[first + n, i]
        for n in range(len(ages)):
            squares += weights[n] * (poses[first + n, i] - pose[i // 4, i % 4] - ages[n] * slope) ** 2
        if i % 4 == 3:
            scatter[:3] += squares / 3
        else:
            scatter[3:] += squares / 6  # a turn by an angle changes the matrix by twice its square
    pose[3, 3] = 1
    if not _straighten(pose):  # samples half a turn apart have no mean
        return 0.0, 0.0
    for n in range(len(ages)):
        for i in range(12):
            for axis in range(3):
                rate[axis, i % 4] += pose[i // 4, axis] * for_slope[n] * poses[first + n, i]
    for axis in range(3):
        j, k = (axis + 1) % 3, (axis + 2) % 3
        velocity[axis], velocity[3 + axis] = rate[axis, 3], (rate[k, j] - rate[j, k]) / 2
    return noise, beyond


@brief
def _straighten(pose: Array) -> bool:
    """Make its corner the nearest rotation, by averaging it with its inverse's transpose. False if there is none."""
    cofactors = np.empty((3, 3))
    for _ in range(16):
        for n in range(9):
            a, b, c, d = (n // 3 + 1) % 3, (n // 3 + 2) % 3, (n + 1) % 3, (n + 2) % 3
            cofactors[n // 3, n % 3] = pose[a, c] * pose[b, d] - pose[a, d] * pose[b, c]
        determinant = pose[0, 0] * cofactors[0, 0] + pose[0, 1] * cofactors[0, 1] + pose[0, 2] * cofactors[0, 2]
        if not determinant > 1e-3:
            return False
        for n in range(9):
            pose[n // 3, n % 3] = (pose[n // 3, n % 3] + cofactors[n // 3, n % 3] / determinant) / 2
    return True


@brief
def _line(ages: Array, width: float) -> tuple[Array, Array, Array]:
    """A Gaussian window, and the samples' weights for the value at age zero and the slope of a line fitted under it."""
    weights = np.exp(-0.5 * (ages / width) ** 2)
    weights = weights / weights.sum()
    centre = (weights * ages).sum()
    slope = weights * (ages - centre)
    slope = slope / ((slope * (ages - centre)).sum() + 1e-9)
    slope = slope - weights * slope.sum()  # rounding must not let a lone sample have a slope
    return weights, weights - centre * slope, slope
