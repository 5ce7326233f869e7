"""The grids of rays on which a frame is compared with the airway."""

from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.geometry.window import Window

FINE, MEDIUM, COARSE = range(3)


class Grid(NamedTuple):
    """Square cells laid over the raw image, so that the image is never undistorted."""

    rows: Array  # (size, size) each cell's row in the arrays below, or -1 outside the field
    rays: Array  # (n, 3) unit directions
    duals: Array  # (n, 2, 3) cells moved across and down for a small change of direction

    @classmethod
    def of(cls, camera: Camera, inside: Array) -> "Grid":
        """A cell for each of the camera's pixels that is inside the field."""
        rays = camera.rays()
        inside = inside & (cv2.erode((rays[..., 2] > 0).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
        tangents = np.stack([np.gradient(rays, axis=axis) for axis in (1, 0)], axis=-1)[inside]
        rows = np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1).astype(np.int32)
        return cls(rows, rays[inside].astype(np.float32), np.linalg.pinv(tangents).astype(np.float32, "C"))


class Pyramid:
    """A fine, a medium and a coarse grid over the scope's field."""

    def __init__(self, camera: Camera, field: Array, size: int) -> None:
        self.window = Window(camera, field, size)
        self._sizes = size, size // 2, size * 5 // 16
        masks = self.levels(self.window.coverage)
        self.grids = [Grid.of(self.window.view.resized(*level.shape), level > 250) for level in masks]

    def levels(self, fine: Array) -> list[Array]:
        """Values on the fine grid, and averaged over each coarser one."""
        return [fine, *(cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA) for size in self._sizes[1:])]
