"""Motion priors: where the camera is before the video has been looked at."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import DEG, MM, RAS_FROM_LPS, Array, both_axes, six
from endo_pose_nav.geometry.roll import roll_projector, rolled_towards

_NONE, _ALL = np.zeros((6, 6)), np.eye(6)


@dataclass(frozen=True)
class Motion:
    """What a prior says of one instant. This kind measures the whole pose."""

    stamp: float
    pose: Array  # `ct_from_camera`, uncorrected
    velocity: Array  # (6,) along its own axes
    variance: Array  # (6,) of its passing error
    is_extrapolated: bool = False

    @property
    def free(self) -> Array:
        """The projector (6, 6) on the directions that it does not measure, in which the filter dead reckons."""
        return _NONE

    def nearest(self, pose: Array) -> "Motion":
        """The same, moved along those directions to where it is nearest that pose."""
        return self

    def flipped(self) -> "Motion":
        """The same with RAS and LPS swapped, which is half a turn about the body's axis."""
        return replace(self, pose=RAS_FROM_LPS @ self.pose)


@dataclass(frozen=True)
class RollFreeMotion(Motion):
    """The motion of a 5-DOF sensor."""

    sensor_from_camera: Array = field(kw_only=True)

    @property
    def free(self) -> Array:
        """The roll."""
        return roll_projector(self.sensor_from_camera)

    def nearest(self, pose: Array) -> Motion:
        """See `Motion`."""
        rolled = rolled_towards(self.pose, pose, self.sensor_from_camera)
        return replace(self, pose=rolled, velocity=both_axes(rolled.T @ self.pose) @ self.velocity)


@dataclass(frozen=True)
class FreeMotion(Motion):
    """A motion of which nothing is measured. Its pose means nothing until `nearest` has given it one."""

    @property
    def free(self) -> Array:
        """Every direction."""
        return _ALL

    def nearest(self, pose: Array) -> Motion:
        """See `Motion`."""
        return replace(self, pose=pose)


class MotionPrior(Protocol):
    """A source of motions."""

    def at(self, stamp: float, lag: float = 0.0) -> Motion | None:
        """The motion at a stamp of the video, whose instant the prior stamps `lag` later; None if it has none."""


class TrackerPrior:
    """A registered tracker's smoothed samples. One thread may add them while others read."""

    def __init__(self, config: Config, samples: PoseBuffer) -> None:
        tracker, self._parameters = config.tracker, config.estimator.motion
        self.samples, self._measures_roll = samples, tracker.measures_roll
        self._variance = (self._parameters.jitter_gain * six(tracker.noise_mm * MM, tracker.noise_deg * DEG)) ** 2
        self._acceleration = self._parameters.speed / self._parameters.velocity_memory_s
        self._previous: Array | None = None
        self.sensor_from_camera = np.eye(4)

    def add(self, stamp: float, ct_from_camera: Array, sensor_from_camera: Array) -> None:
        """Take a sample. Whatever roll a 5-DOF sensor reports is taken out, so that its samples can be averaged."""
        if not self._measures_roll and self._previous is not None:
            ct_from_camera = rolled_towards(ct_from_camera, self._previous, sensor_from_camera)
        self._previous, self.sensor_from_camera = ct_from_camera, sensor_from_camera
        self.samples.add(stamp, ct_from_camera)

    def at(self, stamp: float, lag: float = 0.0) -> Motion | None:
        """See `MotionPrior`."""
        if (line := self.samples.at(stamp, lag)) is None:
            return None
        window = self._parameters.smoothing_s
        missed = self._acceleration * (line.beyond + window) ** 2 / 2  # by a straight line through the samples
        variance = np.maximum(self._variance, line.scatter) * line.noise + missed**2
        fields = stamp, line.pose, line.velocity, variance, line.beyond > window / 2
        if self._measures_roll:
            return Motion(*fields)
        return RollFreeMotion(*fields, sensor_from_camera=self.sensor_from_camera)


class ConstantVelocityPrior:
    """No sensor at all: the camera goes on as it went."""

    def at(self, stamp: float, lag: float = 0.0) -> Motion:
        """See `MotionPrior`."""
        return FreeMotion(stamp, np.eye(4), np.zeros(6), np.zeros(6), is_extrapolated=True)


class FallbackPrior:
    """The tracker where it has samples, and another prior for so long after its newest."""

    def __init__(self, tracker: TrackerPrior, fallback: MotionPrior, seconds: float) -> None:
        self.tracker, self._fallback, self._seconds = tracker, fallback, seconds

    def at(self, stamp: float, lag: float = 0.0) -> Motion | None:
        """See `MotionPrior`."""
        motion = self.tracker.at(stamp, lag)
        if motion is None and abs(stamp + lag - self.tracker.samples.newest) <= self._seconds:
            return self._fallback.at(stamp, lag)
        return motion


def tracker_with_dead_reckoning(config: Config) -> FallbackPrior:
    """The configured prior. The samples of unrelated frames must not be averaged."""
    samples = PoseBuffer(0.0 if config.single_frame else config.estimator.motion.smoothing_s)
    return FallbackPrior(TrackerPrior(config, samples), ConstantVelocityPrior(), config.limits.tracker_age_s)
