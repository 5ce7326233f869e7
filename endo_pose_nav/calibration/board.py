"""A checkerboard, and finding it in a frame."""

import re
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, exp, rigid
from endo_pose_nav.support.errors import NavError

_SEARCHED = 640  # pixels along the longer side, at most


@dataclass(frozen=True)
class Board:
    """Its inner corners, where four squares meet. Its frame has its origin at their middle."""

    across: int
    down: int
    square: float

    @classmethod
    def parse(cls, corners: str, square_mm: float) -> "Board":
        """From a text such as 9x6."""
        match = re.fullmatch(r"\s*(\d{1,2})\s*[xX\N{MULTIPLICATION SIGN}]\s*(\d{1,2})\s*", corners)
        if not match or min(sizes := [int(size) for size in match.groups()]) < 3 or sizes[0] == sizes[1]:
            raise NavError(
                f"--board takes the inner corners across and down, such as 9x6, but got {corners!r}. They must differ."
            )
        if not 0.1 <= square_mm <= 100:
            raise NavError(f"--square-mm is {square_mm:g}, but must be from 0.1 to 100.")
        return cls(sizes[0], sizes[1], square_mm * MM)

    def __str__(self) -> str:
        return f"board of {self.across} x {self.down} inner corners"

    @cached_property
    def points(self) -> Array:
        """(n, 3), row by row."""
        y, x = np.indices((self.down, self.across)).reshape(2, -1)
        return np.column_stack([x - x.mean(), y - y.mean(), 0 * x]) * self.square

    def corners(self, image: Array) -> Array | None:
        """Pixels (n, 2) of `points`, or of them half a turn round, if the whole board is in the picture."""
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        scale = min(_SEARCHED / max(grey.shape), 1)
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, (self.across, self.down), flags=flags)
        if not found:
            return None
        grid = ((corners + 0.5) / scale - 0.5).reshape(self.down, self.across, 2)
        (a, b), (c, d) = grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]
        grid = grid if a * d > b * c else grid[:, ::-1]  # the board is seen from its front
        half = max(round(0.3 * min(np.linalg.norm(np.diff(grid, axis=n), axis=2).min() for n in (0, 1))), 2)
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005
        start = np.ascontiguousarray(grid.reshape(-1, 1, 2), np.float32)
        return cv2.cornerSubPix(grey, start, (half, half), (-1, -1), until).reshape(-1, 2).astype(float)

    def pose(self, corners: Array, camera: Camera) -> Array | None:
        """`camera_from_board`, unless a corner lies where the lens model has no inverse."""
        rays = camera.rays_through(corners)
        if not (rays[:, 2] > 0).all():
            return None
        found, turn, shift = cv2.solvePnP(self.points, rays[:, :2] / rays[:, 2:], np.eye(3), None)
        return rigid(exp(turn), shift.ravel()) if found else None
