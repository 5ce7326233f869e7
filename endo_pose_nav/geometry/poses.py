"""Rigid transforms as 4 x 4 matrices, named `target_from_source`. Metres and radians; quaternions are xyzw.

What runs for each sample or fit is written with plain numbers: on one pose that is several times faster than NumPy,
SciPy or OpenCV, and it keeps the interpreter's lock.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from endo_pose_nav.support.errors import BadMessageError

Array: TypeAlias = NDArray[Any]

MM = 1e-3
DEG = np.pi / 180
RAS_FROM_LPS = np.diag([-1.0, -1, 1, 1])  # and the reverse


def rigid(rotation: ArrayLike, position: ArrayLike) -> Array:
    """Transforms (..., 4, 4) from rotation matrices (..., 3, 3) and positions (..., 3)."""
    pose = np.zeros((*np.shape(position)[:-1], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, position, 1
    return pose


def inverse(pose: Array) -> Array:
    """`source_from_target`, given `target_from_source`."""
    (a, b, c, x), (d, e, f, y), (g, h, i, z), _ = pose.tolist()
    return _pose((a, d, g, b, e, h, c, f, i), -a * x - d * y - g * z, -b * x - e * y - h * z, -c * x - f * y - i * z)


def from_row(row: Sequence[float] | Array) -> Array:
    """The transform of x y z qx qy qz qw."""
    return _pose(_matrix(*row[3:]), *row[:3])


def to_row(pose: Array) -> Array:
    """x y z qx qy qz qw of a transform."""
    return np.array([*pose[:3, 3].tolist(), *_quaternion(pose[:3, :3])])


def is_pose(row: Sequence[float]) -> bool:
    """Whether x y z qx qy qz qw is finite, within a kilometre, and has a unit quaternion, give or take rounding."""
    return math.hypot(*row[:3]) < 1e3 and abs(math.hypot(*row[3:]) - 1) < 0.02


def as_pose(matrix: ArrayLike) -> Array:
    """A copy of a caller's transform, which must be one, give or take rounding."""
    pose = np.array(matrix, float)
    if pose.shape != (4, 4):
        raise BadMessageError(f"A pose is a 4 x 4 matrix, but this one has the shape {pose.shape}.")
    (a, b, c, x), (d, e, f, y), (g, h, i, z), last = pose.tolist()
    third = b * f - c * e - g, c * d - a * f - h, a * e - b * d - i  # the first two rows' cross product, less the third
    errors = math.hypot(a, b, c) - 1, math.hypot(d, e, f) - 1, a * d + b * e + c * f, math.dist(last, (0, 0, 0, 1))
    if not (math.hypot(*third, *errors) < 0.02 and math.isfinite(x + y + z)):
        raise BadMessageError("The pose is no rigid transform: it needs a rotation, finite numbers, and 0 0 0 1 below.")
    return pose


def exp(rotation_vector: ArrayLike) -> Array:
    """The rotation matrix of an axis scaled by its angle."""
    return np.array(_turn(*np.ravel(rotation_vector).tolist())).reshape(3, 3)


def log(rotation: Array) -> Array:
    """The axis, scaled by the angle, of a rotation matrix."""
    return np.array(_rotation_vector(rotation))


def retract(pose: Array, step: Array) -> Array:
    """The pose after a shift `step[:3]` and a turn `step[3:6]`, both along its own axes."""
    numbers = step.tolist()
    return pose @ _pose(_turn(*numbers[3:6]), *numbers[:3])


def turned(pose: Array, about_parent: Array, about_own: Array) -> Array:
    """The pose at the same position, after turns about its parent's axes and about its own."""
    after = _pose(_turn(*about_parent.tolist()), 0, 0, 0) @ pose @ _pose(_turn(*about_own.tolist()), 0, 0, 0)
    after[:3, 3] = pose[:3, 3]
    return after


def local_coordinates(start: Array, end: Array) -> Array:
    """The step with which `retract(start, step)` is `end`."""
    between = inverse(start) @ end
    return np.array([*between[:3, 3].tolist(), *_rotation_vector(between[:3, :3])])


def six(shift: float, turn: float) -> Array:
    """A step (6,) with one size along all three axes, and another about them."""
    return np.array([shift, shift, shift, turn, turn, turn])


def separation(a: Array, b: Array, tolerances: Array) -> float:
    """How far two poses are apart, in units of a tolerance (6,) for each part of a step."""
    return math.hypot(*(local_coordinates(a, b) / tolerances).tolist())


def both_axes(pose: Array) -> Array:
    """The 6 x 6 matrix that takes a shift and a turn from the pose's own axes to its parent's."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    return matrix


def unit(vectors: Array) -> Array:
    """Vectors (..., 3) scaled to length one; zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _pose(r: tuple[float, ...], x: float, y: float, z: float) -> Array:
    return np.array([*r[:3], x, *r[3:6], y, *r[6:], z, 0.0, 0.0, 0.0, 1.0]).reshape(4, 4)


def _matrix(x: float, y: float, z: float, w: float) -> tuple[float, ...]:
    """Row by row, for a quaternion of any length."""
    s = 2 / (x * x + y * y + z * z + w * w)
    return (
        1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w),
        s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w),
        s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y),
    )  # fmt: skip


def _turn(x: float, y: float, z: float) -> tuple[float, ...]:
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    return _matrix(scale * x, scale * y, scale * z, math.cos(angle / 2))


def _quaternion(rotation: Array) -> tuple[float, float, float, float]:
    """It is found times its own largest component."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    if a + e + i >= max(a, e, i):
        x, y, z, w = h - f, c - g, d - b, 1 + a + e + i
    elif a >= max(e, i):
        x, y, z, w = 1 + a - e - i, b + d, c + g, h - f
    elif e >= i:
        x, y, z, w = b + d, 1 - a + e - i, f + h, c - g
    else:
        x, y, z, w = c + g, f + h, 1 - a - e + i, d - b
    length = math.hypot(x, y, z, w)
    return x / length, y / length, z / length, w / length


def _rotation_vector(rotation: Array) -> tuple[float, float, float]:
    x, y, z, w = _quaternion(rotation)
    sine = math.hypot(x, y, z)
    scale = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w) if sine else 0.0
    return scale * x, scale * y, scale * z
