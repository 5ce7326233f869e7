"""Rigid transforms as 4 x 4 matrices, named `target_from_source`. Metres and radians; quaternions are xyzw."""

import math
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Array: TypeAlias = NDArray[Any]

MM = 1e-3
DEG = np.pi / 180


def rigid(rotation: ArrayLike, position: ArrayLike) -> Array:
    """Transforms (..., 4, 4) from rotation matrices (..., 3, 3) and positions (..., 3)."""
    pose = np.zeros((*np.shape(position)[:-1], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, position, 1
    return pose


def inverse(pose: Array) -> Array:
    """`source_from_target`, given `target_from_source`."""
    return rigid(pose[:3, :3].T, -pose[:3, :3].T @ pose[:3, 3])


def from_row(row: ArrayLike) -> Array:
    """Transforms from rows of x y z qx qy qz qw."""
    row = np.array(row, float)
    return rigid(Rotation.from_quat(row[..., 3:]).as_matrix(), row[..., :3])


def to_row(pose: Array) -> Array:
    """x y z qx qy qz qw of a transform. SciPy's conversion would take a twentieth of a frame's time."""
    (a, b, c), (d, e, f), (g, h, i) = pose[:3, :3].tolist()
    multiples = [  # each row is the quaternion times four times one of its components
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    ]
    largest = multiples[max(range(4), key=lambda n: multiples[n][n])]
    return np.concatenate([pose[:3, 3], np.divide(largest, math.hypot(*largest))])


def is_pose(row: ArrayLike) -> bool:
    """Whether x y z qx qy qz qw is finite, within a kilometre, and has a unit quaternion, give or take rounding."""
    row = np.asarray(row, float)
    return bool((np.abs(row) < 1e3).all() and abs(np.linalg.norm(row[3:]) - 1) < 0.02)


def exp(rotation_vector: ArrayLike) -> Array:
    """The rotation matrix of an axis scaled by its angle."""
    return cv2.Rodrigues(np.array(rotation_vector, float))[0]


def log(rotation: Array) -> Array:
    """The axis, scaled by the angle, of a rotation matrix."""
    return cv2.Rodrigues(rotation)[0].ravel()


def skew(v: Array) -> Array:
    """The matrix that takes the cross product with `v`."""
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def moved(pose: Array, step: Array) -> Array:
    """The pose after a shift `step[:3]` and a turn `step[3:6]`, both along its own axes."""
    return pose @ rigid(exp(step[3:6]), step[:3])


def step_between(start: Array, end: Array) -> Array:
    """The step with which `moved(start, step)` is `end`."""
    back = start[:3, :3].T
    return np.concatenate([back @ (end[:3, 3] - start[:3, 3]), log(back @ end[:3, :3])])


def separation(a: Array, b: Array, tolerances: Array) -> float:
    """How far two poses are apart, in units of a tolerance (6,) for each part of a step."""
    return math.hypot(*(step_between(a, b) / tolerances))


def both_axes(pose: Array) -> Array:
    """The 6 x 6 matrix that takes a shift and a turn from the pose's own axes to its parent's."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    return matrix


def unit(vectors: Array) -> Array:
    """Vectors (..., 3) scaled to length one; zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
