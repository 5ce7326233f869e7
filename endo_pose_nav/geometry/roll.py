"""The roll of a 5-DOF sensor, which it does not measure: the turn about its own z axis."""

import math

import numpy as np

from endo_pose_nav.geometry.poses import Array, exp, inverse, rigid


def rolled_towards(ct_from_camera: Array, target: Array, sensor_from_camera: Array) -> Array:
    """The camera's pose after the roll that turns it nearest to the target's orientation."""
    mount = sensor_from_camera[:3, :3]
    x, y = (mount @ ct_from_camera[:3, :3].T @ target[:3, :3] @ mount.T)[:2, :2]
    roll = rigid(exp([0, 0, math.atan2(y[0] - x[1], x[0] + y[1])]), np.zeros(3))
    return ct_from_camera @ inverse(sensor_from_camera) @ roll @ sensor_from_camera


def roll_projector(sensor_from_camera: Array) -> Array:
    """The matrix (6, 6) that takes a step along the camera's own axes to the part of it that a roll makes."""
    mount, (x, y, _) = sensor_from_camera[:3, :3], sensor_from_camera[:3, 3]
    return np.outer([*(mount.T @ [-y, x, 0]), *mount[2]], [0, 0, 0, *mount[2]])
