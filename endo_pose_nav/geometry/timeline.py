"""A moving pose's recent samples, and its value between them."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array, rigid

_HOLE = 0.2  # s: samples further apart say nothing of the time between them
_REACH = 0.08  # s: how far a pose is extrapolated from the nearest sample
_VELOCITY_WINDOWS = 3  # a velocity is far noisier than a pose, so its window is this much wider


class Motion(NamedTuple):
    """A pose, and its linear and angular velocity (6,) along its own axes."""

    pose: Array
    velocity: Array
    noise: float = 1.0  # the pose's variance, as a share of one sample's
    beyond: float = 0.0  # seconds past the last sample


class Timeline:
    """One thread may add samples while others read."""

    def __init__(self, smoothing: float = 0.0, history: float = 3.0) -> None:
        """`smoothing` is the standard deviation, in seconds, of the window over which noise is averaged."""
        self._smoothing, self._history = smoothing, history
        self._samples: tuple[Array, Array] = np.empty(0), np.empty((0, 12))

    @classmethod
    def of(cls, stamps: Array, poses: Array, smoothing: float) -> "Timeline":
        """All of those samples at once. The stamps rise."""
        timeline = cls(smoothing, np.inf)
        timeline._samples = stamps, poses[:, :3].reshape(-1, 12)
        return timeline

    @property
    def newest(self) -> float:
        """The latest stamp, or minus infinity."""
        stamps, _ = self._samples
        return float(stamps[-1]) if len(stamps) else -np.inf

    def add(self, stamp: float, pose: Array) -> None:
        """Insert a sample, in any order. One with a known stamp is ignored."""
        stamps, poses = self._samples
        first, row = np.searchsorted(stamps, [stamp - self._history, stamp])
        if row == len(stamps) or stamps[row] != stamp:
            self._samples = (
                np.concatenate([stamps[first:row], [stamp], stamps[row:]]),
                np.concatenate([poses[first:row], pose[:3].reshape(1, 12), poses[row:]]),
            )

    def at(self, stamp: float, lag: float = 0.0) -> Motion | None:
        """The pose from a line fitted to the samples around `stamp + lag`, or None in a hole or beyond the ends.

        Samples that lag have not all arrived yet, so the line reaches at least as far as the lag.
        """
        stamp += lag
        stamps, poses = self._samples
        first, last = np.searchsorted(stamps, [stamp - 2 * _HOLE, stamp + 2 * _HOLE])
        ages, poses = stamps[first:last] - stamp, poses[first:last]
        if not len(ages):
            return None
        after = int(np.searchsorted(ages, 0))
        around = ages[max(after - 1, 0) : after + 1]
        bracketed = len(around) == 2 and around[1] - around[0] <= _HOLE
        if not bracketed and np.abs(around).min() > max(_REACH, lag):
            return None

        beyond = max(-float(ages[-1]), 0.0)
        width = max(self._smoothing + 0.9 * beyond, 0.5 * np.abs(around).max(), 1e-3)
        for_value, _ = _line(ages, width)
        _, for_slope = _line(ages, max(width, _VELOCITY_WINDOWS * self._smoothing))
        value, slope = (for_value @ poses).reshape(3, 4), (for_slope @ poses).reshape(3, 4)
        u, _, vt = np.linalg.svd(value[:, :3])
        rotation = u @ vt
        if np.linalg.det(rotation) < 0:  # samples half a turn apart have no mean
            return None
        rate = rotation.T @ slope
        spin = np.array([rate[2, 1] - rate[1, 2], rate[0, 2] - rate[2, 0], rate[1, 0] - rate[0, 1]]) / 2
        velocity = np.concatenate([rate[:, 3], spin])
        return Motion(rigid(rotation, value[:, 3]), velocity, float(for_value @ for_value), beyond)


def _line(ages: Array, width: float) -> tuple[Array, Array]:
    """The samples' weights for the value at age zero, and for the slope, of a line fitted under a Gaussian window."""
    weights = np.exp(-0.5 * (ages / width) ** 2)
    weights /= weights.sum()
    centre = weights @ ages
    slope = weights * (ages - centre)
    slope /= slope @ (ages - centre) + 1e-9
    slope -= weights * slope.sum()  # rounding must not let a lone sample have a slope
    return weights - centre * slope, slope
