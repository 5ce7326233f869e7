"""The roll of a 5-DOF sensor, which it does not measure: the angle about its z axis, and that angle's rate."""

import math

import numpy as np

from endo_pose_nav.geometry.poses import DEG, Array, exp, inverse, rigid

SIZE = 2
SPREAD = np.array([100 * DEG, 30 * DEG])  # before any frame has been seen; the rate's stays so
REACH = 22.5 * DEG  # how far a search finds it from a guess
_STEADY = 0.6  # s for which a twist of the scope lasts
_JERK = 3 * DEG  # a random walk of the angle itself, after one second


class RollRemover:
    """Replaces whatever roll the driver reports with one that never changes, so that samples can be averaged."""

    def __init__(self) -> None:
        self._rotation: Array | None = None

    def next(self, pose: Array) -> Array:
        """The pose with the same position and z axis that is least turned from the one before."""
        if self._rotation is not None:
            x, y = (pose[:3, :3].T @ self._rotation)[:2, :2]
            pose = pose @ _about_z(math.atan2(y[0] - x[1], x[0] + y[1]))
        self._rotation = pose[:3, :3]
        return pose


def rolled(ct_from_camera: Array, sensor_from_camera: Array, angle: float) -> Array:
    """The camera's pose after the sensor has rolled."""
    return ct_from_camera @ inverse(sensor_from_camera) @ _about_z(angle) @ sensor_from_camera


def angle_between(start: Array, end: Array, sensor_from_camera: Array) -> float:
    """The roll that takes one pose of the camera nearest to another."""
    mount = sensor_from_camera[:3, :3]
    x, y = (mount @ start[:3, :3].T @ end[:3, :3] @ mount.T)[:2, :2]
    return math.atan2(y[0] - x[1], x[0] + y[1])


def twist(sensor_from_camera: Array) -> Array:
    """The camera's step (6,) along its own axes for each radian of roll."""
    mount, (x, y, _) = sensor_from_camera[:3, :3], sensor_from_camera[:3, 3]
    return np.concatenate([mount.T @ [-y, x, 0], mount[2]])


def predicted(dt: float) -> tuple[Array, Array]:
    """The state's transition over `dt`, and its added covariance."""
    kept = math.exp(-dt / _STEADY)
    gone = 1 - kept
    angle = _STEADY**2 * max(2 * dt / _STEADY - 3 + 4 * kept - kept**2, 0)
    noise = SPREAD[1] ** 2 * np.array([[angle, _STEADY * gone**2], [_STEADY * gone**2, 1 - kept**2]])
    noise[0, 0] += _JERK**2 * dt
    return np.array([[1, _STEADY * gone], [0, kept]]), noise


def _about_z(angle: float) -> Array:
    return rigid(exp([0, 0, angle]), np.zeros(3))
