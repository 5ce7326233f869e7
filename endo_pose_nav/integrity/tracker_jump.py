"""Noticing when the tracker's pose leaps, as it does near metal or when the registration is replaced."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.config.settings import TrackerConfig
from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates, separation

_FASTEST = np.array([50 * MM] * 3 + [150 * DEG] * 3)  # a second
_NOISE_PEAKS = 8  # standard deviations
_ECHO = 0.16  # s to either side for which smoothing spreads a sample


class Jolt(NamedTuple):
    """A step between two samples that no scope could have made."""

    stamp: float
    step: Array

    def is_open(self, stamp: float, confirmed: float) -> bool:
        """Whether it may spoil a pose at that time, given when the video last confirmed one."""
        return stamp > self.stamp - _ECHO and confirmed < self.stamp + _ECHO


class JoltWatch:
    """Keeps the latest jolt."""

    def __init__(self, tracker: TrackerConfig) -> None:
        self.latest: Jolt | None = None
        self._noise = _NOISE_PEAKS * np.repeat([tracker.noise_mm * MM, tracker.noise_deg * DEG], 3)
        self._before: tuple[float, Array] | None = None

    def add(self, stamp: float, pose: Array) -> None:
        """Take the newest sample."""
        if self._before:
            then, before = self._before
            if separation(before, pose, self._noise + _FASTEST * (stamp - then)) > 1:
                self.latest = Jolt(stamp, local_coordinates(before, pose))
        self._before = stamp, pose
