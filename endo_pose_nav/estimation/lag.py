"""Estimating the lag between the video's and the tracker's stamps."""

import math
from collections import deque

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.priors import MotionPrior
from endo_pose_nav.geometry.poses import DEG, Array, local_coordinates


class LagEstimator:
    """A lag shows as a rotation between fit and tracker that follows the tracker's angular velocity.

    It is regressed outside the filter, where the tracker's noise would drive it. Positions are left out, because
    breathing moves the tracker and not the picture.
    """

    def __init__(self, config: Config) -> None:
        self._expected, self._parameters = config.tracker.lag_s, config.estimator.lag
        self._settling = config.estimator.motion.settling_s  # slower changes belong to the correction
        self._noise = config.tracker.noise_deg * DEG * np.array([1.25, 1.25, 2.5])  # a fit shows the roll least
        self._fits: deque[tuple[float, Array]] = deque()
        self._last = -math.inf
        self._slow = np.zeros((2, 3))
        self._information = self._evidence = 0.0

    @property
    def lag(self) -> float:
        """The camera's pose at a video stamp is the tracker's at that stamp plus this."""
        change, most = (self._evidence - self._information * self._expected) * self.variance, self._parameters.most_s
        return self._expected + min(max(float(change), -most), most)

    @property
    def variance(self) -> float:
        """Of `lag`."""
        return 1 / (self._information + self._parameters.spread_s**-2)

    def add(self, stamp: float, fit: Array, tracker: MotionPrior) -> None:
        """Take a confirmed fit, and learn from the earlier ones that the tracker has now passed.

        A velocity from samples on one side only would share their noise, and bias the lag.
        """
        self._fits.append((stamp, fit))
        while self._fits[0][0] < stamp - self._settling - max(self.lag, 0):
            then, pose = self._fits.popleft()
            if (motion := tracker.at(then, self.lag)) is None:
                continue
            motion = motion.nearest(pose)
            spin = motion.velocity[3:]
            seen = np.array([local_coordinates(motion.pose, pose)[3:] + self.lag * spin, spin]) / self._noise
            dt, self._last = then - self._last, then
            if dt > self._settling:
                self._slow = seen
                continue
            self._slow = self._slow + (seen - self._slow) * min(dt / self._settling, 0.5)
            turn, rate = seen - self._slow
            weight = dt / self._settling / (1 + np.sum((turn - self.lag * rate) ** 2) / 9)  # Cauchy's, at three sigmas
            kept = 1 - dt / self._parameters.memory_s
            self._information = kept * self._information + weight * (rate @ rate)
            self._evidence = kept * self._evidence + weight * (rate @ turn)
