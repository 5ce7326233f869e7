"""The camera's calibration from pictures of a checkerboard."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.calibration.board import Board
from endo_pose_nav.calibration.point_fit import placed
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, Array, exp, rigid, unit
from endo_pose_nav.support.errors import NavError

_FEWEST, _MOST = 8, 45  # views
_NEW_VIEW = 0.02  # of the board's size in the picture: how far its corners must have moved
_LEAST_TILT = 4 * DEG  # standard deviation of the board's normal, in the direction in which it varies less
_MOST_RESIDUAL = 0.004  # of the focal length
_OUTLIER = 3.0  # times the median view's residual
_FLAGS = {"plumb_bob": 0, "rational_polynomial": cv2.CALIB_RATIONAL_MODEL}


class Intrinsics(NamedTuple):
    """A calibration, with what it rests on."""

    camera: Camera
    views: int
    residual: float  # pixels, as a root mean square
    reach_deg: float  # of the corners from the optical axis

    def __str__(self) -> str:
        c = self.camera
        return (
            f"From {self.views} views: fx {c.fx:.2f}, fy {c.fy:.2f}, cx {c.cx:.2f}, cy {c.cy:.2f}, {c.model}. "
            f"The corners are left {self.residual:.2f} pixels off (root mean square). They reach "
            f"{self.reach_deg:.0f} degrees from the axis; beyond that the distortion is a guess."
        )


def calibrate_camera(images: Iterable[Array], board: Board, model: str) -> Intrinsics:
    """`model` is one of CameraInfo's."""
    views, size = _distinct_views(images, board)
    camera, poses, errors = _fitted(views, board, size, model)
    if (kept := errors < _OUTLIER * np.median(errors)).sum() >= _FEWEST:  # a corner found in the wrong place
        camera, poses, errors = _fitted(views := views[kept], board, size, model)
    if (residual := float(np.sqrt(np.mean(errors**2)))) > _MOST_RESIDUAL * camera.fx + 0.3:
        raise NavError(
            f"The {model} model leaves the corners {residual:.1f} pixels off. Try another --model, and a flat board."
        )
    if (tilt := np.sqrt(abs(np.linalg.eigvalsh(np.cov(poses[:, :3, 2].T))[1]))) < _LEAST_TILT:
        raise NavError(
            f"The board's tilt varies by only {tilt / DEG:.1f} degrees in one direction, which leaves the focal length "
            "unknown. Tilt it by 20 degrees or more to the left and right, and up and down."
        )
    corners = placed(poses, board.points)
    return Intrinsics(camera, len(views), residual, float(np.arccos(unit(corners)[..., 2].min())) / DEG)


def _fitted(views: Array, board: Board, size: tuple[int, int], model: str) -> tuple[Camera, Array, Array]:
    """The camera, `camera_from_board` in each view, and the root mean square of each view's residuals."""
    points = [board.points.astype(np.float32)[None]] * len(views)
    try:
        if model == "equidistant":
            flags = getattr(cv2.fisheye, "CALIB_RECOMPUTE_EXTRINSIC", None) or cv2.CALIB_RECOMPUTE_EXTRINSIC  # 4 or 5
            flags |= getattr(cv2.fisheye, "CALIB_FIX_SKEW", None) or cv2.CALIB_FIX_SKEW
            found = cv2.fisheye.calibrate(points, list(views[:, None]), size, np.eye(3), np.zeros(4), flags=flags)
        else:
            found = cv2.calibrateCamera(points, list(views), size, None, None, flags=_FLAGS[model])
    except cv2.error as error:
        raise NavError(
            f"OpenCV cannot fit the {model} model: {error.err}. Tilt the board more, or try another."
        ) from None
    _, matrix, distortion, turns, shifts = found
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    coefficients = tuple(distortion.ravel()[: 8 if model == "rational_polynomial" else 5].tolist())
    camera = Camera(*size, fx, fy, cx, cy, model, coefficients)
    poses = rigid(list(map(exp, turns)), np.reshape(shifts, (-1, 3)))
    left = np.array([camera.project(corners) for corners in placed(poses, board.points)]) - views
    return camera, poses, np.sqrt(np.square(left).sum(axis=2).mean(axis=1))


def _distinct_views(images: Iterable[Array], board: Board) -> tuple[Array, tuple[int, int]]:
    """The corners in those views that differ most from each other, and the pictures' size."""
    found, sizes, count = [], set(), 0
    for count, image in enumerate(images, 1):  # noqa: B007
        sizes.add((image.shape[1], image.shape[0]))
        if (corners := board.corners(image)) is not None:
            found.append(corners)
    if len(sizes) > 1:
        raise NavError(f"The pictures have several sizes: {sorted(sizes)[:4]}. A calibration is for one.")
    if not found:
        raise NavError(f"None of {count} pictures shows a whole {board}. Count where four squares meet, for --board.")
    views = np.array(found, np.float32)
    chosen, distances = [0], np.full(len(views), np.inf)
    while len(chosen) < _MOST:
        apart = (
            np.linalg.norm(views - last, axis=2).mean(axis=1) for last in (views[chosen[-1]], views[chosen[-1], ::-1])
        )
        distances = np.minimum(distances, np.minimum(*apart))
        if distances.max() < _NEW_VIEW * np.ptp(views[0], axis=0).max():
            break
        chosen.append(int(distances.argmax()))
    if len(chosen) < _FEWEST:
        raise NavError(
            f"The board is in {len(views)} of {count} pictures, but in only {len(chosen)} distinct views, "
            f"and {_FEWEST} are needed. Move it to the picture's edges, and tilt it."
        )
    return views[chosen], sizes.pop()
