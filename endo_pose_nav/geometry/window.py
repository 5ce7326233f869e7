"""The square of cells over the scope's field, in which the aligner and the networks see a frame."""

from functools import cached_property

import cv2
import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array


class Window:
    """The field's bounding box, squeezed into `size` x `size` cells. The image is never undistorted."""

    def __init__(self, camera: Camera, field: Array, size: int) -> None:
        """`field` is a mask over the whole frame, at any size."""
        self.camera, self.field, self.size = camera, field, size
        mask = cv2.resize(field.astype(np.uint8) * 255, (camera.width, camera.height))
        left, top, width, height = cv2.boundingRect(mask)
        self._box = np.s_[top : top + height, left : left + width]
        self.view = camera.cropped(left, top, width, height).resized(size, size)
        self.coverage = self.shrink(mask)  # of each cell by the field, from 0 to 255

    @cached_property
    def inside(self) -> Array:
        """Which cells lie in the field."""
        return self.coverage > 250

    @cached_property
    def lens(self) -> Array:
        """fx, fy, cx, cy and k of the division model that comes closest to the camera, as `networks.lens` uses it."""
        view = self.view.resized(16, 16)
        rays = view.rays()
        x, y = np.meshgrid((np.arange(16) - view.cx) / view.fx, (np.arange(16) - view.cy) / view.fy)
        seen = (cv2.resize(self.coverage, (16, 16)) > 0) & (rays[..., 2] > 0)
        radii, rays = np.hypot(x, y)[seen], rays[seen]
        terms = np.hypot(rays[:, 0], rays[:, 1])[:, None] * radii[:, None] ** [0, 2]
        zoom, bend = np.linalg.lstsq(terms, radii * rays[:, 2], rcond=None)[0]
        return np.array([view.fx * zoom / 8, view.fy * zoom / 8, (view.cx - 7.5) / 8, (view.cy - 7.5) / 8, bend * zoom])

    def shrink(self, image: Array) -> Array:
        """An image of the camera's size, averaged over the cells."""
        image = image[self._box]
        # Halving is OpenCV's only fast way to average, so the image is first sampled to a power of two.
        halvings = 1 if max(image.shape[:2]) <= 4 * self.size else 2
        image = cv2.resize(image, (self.size << halvings,) * 2)
        for _ in range(halvings):
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return image

    def masked(self, cells: Array) -> Array:
        """8-bit cells as the networks take them: zero outside the field, and nowhere else."""
        return cv2.copyTo(np.maximum(cells, 1), self.inside.view(np.uint8))

    def picture(self, image: Array) -> Array:
        """An 8-bit image of the camera's size, as the networks take it."""
        return self.masked(self.shrink(image))

    def spread(self, cells: Array, camera: Camera, border: float | None = np.nan) -> Array:
        """The cells' values over the whole frame, at the size of `camera`. A border of None repeats the edge."""
        to_cells = (self.view.matrix @ np.linalg.inv(camera.matrix))[:2]
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (camera.width, camera.height)
        whole = cv2.warpAffine(cells, to_cells, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        if border is not None:
            whole[cv2.resize(self.field.astype(np.uint8), size) == 0] = border
        return whole
