"""Estimating the lag between the video's and the tracker's stamps."""

import math
from collections import deque

import numpy as np

from endo_pose_nav.geometry import roll
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import DEG, Array, local_coordinates

_PRIOR = 0.04  # s: standard deviation
_MOST = 0.2  # s from the expected lag
_HINDSIGHT = 0.35  # s: a velocity from samples on one side only shares their noise, which would bias the lag
_SLOW = 0.25  # s: slower changes belong to the correction
_NOISE = np.array([0.25, 0.25, 0.5]) * DEG  # of a fit's rotation
_INDEPENDENT = 0.3  # s between fits whose errors are unrelated
_MEMORY = 120.0  # s


class LagEstimator:
    """A lag shows as a rotation between fit and tracker that follows the tracker's angular velocity.

    Positions are left out, because breathing moves the tracker and not the picture.
    """

    def __init__(self, expected: float = 0.0) -> None:
        self._expected = expected
        self._fits: deque[tuple[float, Array]] = deque()
        self._last = -math.inf
        self._slow = np.zeros((2, 3))
        self._information = self._evidence = 0.0

    @property
    def lag(self) -> float:
        """The camera's pose at a video stamp is the tracker's at that stamp plus this."""
        change = (self._evidence - self._information * self._expected) * self.variance
        return self._expected + min(max(float(change), -_MOST), _MOST)

    @property
    def variance(self) -> float:
        """Of `lag`."""
        return 1 / (self._information + _PRIOR**-2)

    def add(self, stamp: float, fit: Array, tracker: PoseBuffer, spindle: Array | None = None) -> None:
        """Take a trusted fit, and learn from the earlier ones that the tracker has now passed.

        With a `spindle`, as in `Correction`, the roll says nothing.
        """
        self._fits.append((stamp, fit))
        while self._fits[0][0] < stamp - _HINDSIGHT - max(self._expected, 0):
            then, pose = self._fits.popleft()
            if (motion := tracker.at(then + self.lag)) is None:
                continue
            if spindle is not None:
                pose = roll.rolled(pose, spindle, roll.angle_between(pose, motion.pose, spindle))
            spin = motion.velocity[3:]
            seen = np.array([local_coordinates(motion.pose, pose)[3:] + self.lag * spin, spin]) / _NOISE
            dt, self._last = then - self._last, then
            if dt > 0.2:
                self._slow = seen
                continue
            self._slow = self._slow + (seen - self._slow) * min(dt / _SLOW, 0.5)
            turn, rate = seen - self._slow
            weight = dt / _INDEPENDENT / (1 + np.sum((turn - self.lag * rate) ** 2) / 9)
            self._information += weight * (rate @ rate) - self._information * dt / _MEMORY
            self._evidence += weight * (rate @ turn) - self._evidence * dt / _MEMORY
