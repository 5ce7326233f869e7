"""Virtual views: what the scope would see if the CT were the patient."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array

# A light at the camera: brightness = (|cos| + DIFFUSE) / (range + LIGHT_SETBACK)^2.
DIFFUSE = 0.4
LIGHT_SETBACK = 2 * MM
_TINT = np.array([255, 186, 170])


class View(NamedTuple):
    """A virtual view, distorted as the camera's raw image is."""

    image: Array  # (height, width, 3) uint8 RGB
    depth: Array  # (height, width) float32, metres along z, NaN where the ray meets nothing


class Renderer:
    """Renders the airway through one camera."""

    def __init__(self, scene: Scene, camera: Camera) -> None:
        self.camera = camera
        self._scene = scene
        rays = camera.rays()
        self._seen = rays[..., 2] > 0
        self._rays = rays[self._seen].astype(np.float32)

    def render(self, ct_from_camera: Array) -> View:
        """The view from that pose, exposed automatically as a scope's is."""
        (ranges,), (normals,) = self._scene.cast(ct_from_camera[None], self._rays)
        light = (np.abs(np.einsum("ij,ij->i", normals, self._rays)) + DIFFUSE) / (ranges + LIGHT_SETBACK) ** 2
        light /= 1.1 * np.quantile(light[::7], 0.97) + 1e-9
        image = np.zeros((*self._seen.shape, 3), np.uint8)
        image[self._seen] = np.minimum(light, 1)[:, None] ** (1 / 2.2) * _TINT
        depth = np.full(self._seen.shape, np.nan, np.float32)
        depth[self._seen] = np.where(np.isfinite(ranges), ranges * self._rays[:, 2], np.nan)
        return View(image, depth)
