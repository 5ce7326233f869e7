"""The image of a real scope: wet, textured tissue under a moving light, through a lens and a video processor."""

from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, unit
from endo_pose_nav.simulation.appearance import Appearance
from endo_pose_nav.simulation.interreflection import Radiosity
from endo_pose_nav.simulation.noise import SolidNoise
from endo_pose_nav.simulation.obstructions import Obstruction

_BLOOD = np.array([0.3, 1.3, 1.1], np.float32)  # absorbance of a vessel
_PENETRATION = np.array([1, 0.6, 0.45], np.float32)
_FAR = 0.3  # m: stands for a ray that leaves through an open end


class Shot(NamedTuple):
    """A frame and its truth, which is 0 where there is none."""

    image: Array  # uint8 RGB
    depth: Array  # metres along z
    light: Array  # what a plain matt wall would return, in any unit


class Scope:
    """Films a wall, frame after frame. Its light model is richer than the aligner's, and differs on purpose."""

    def __init__(self, camera: Camera, appearance: Appearance, rng: np.random.Generator) -> None:
        self._radiosity: Radiosity | None = None
        self._camera, self._appearance, self._rng = camera, appearance, rng
        self._noise = SolidNoise(rng)
        rays = camera.rays()
        self.field = _field(camera, appearance.field) & (rays[..., 2] > 0)
        self._rays = rays[self.field].astype(np.float32)
        self._grain = rng.normal(0, appearance.noise, (2 * camera.height, camera.width, 3)).astype(np.int16)
        self._metered: float | None = None

    def restyle(self, appearance: Appearance) -> None:
        """Start a new take in another appearance. The field and the noise stay."""
        self._appearance, self._metered = appearance, None

    def film(
        self, wall: Scene, pose: Array, time: float, obstruction: Obstruction | None, velocity: Array | None = None
    ) -> Shot:
        """The frame from `ct_from_camera`, which moves by a step (6,) of `velocity` each second."""
        (ranges,), (normals,) = wall.cast(pose[None], self._rays)
        depth, light = np.zeros((2, *self.field.shape), np.float32)
        depth[self.field] = np.where(np.isfinite(ranges), ranges, 0) * self._rays[:, 2]
        radiance, light[self.field] = self._radiance(wall, pose, np.minimum(ranges, _FAR), normals)
        image: Array = np.zeros((*self.field.shape, 3), np.float32)
        image[self.field] = self._exposed(radiance, time)
        if velocity is not None and self._appearance.shutter:
            image = self._smeared(image, np.minimum(ranges, _FAR), velocity * self._appearance.shutter)
        if obstruction:
            image = obstruction.paint(image, time)
        if (defocus := self._appearance.defocus * self._camera.height) > 0.3:
            image = cv2.GaussianBlur(image, (0, 0), defocus)
        if self._appearance.tone_mapping or self._appearance.sharpening:
            image = self._processed(image)
        top = self._rng.integers(self._camera.height)
        levels = image * self.field[..., None] * 255 + self._grain[top : top + self._camera.height]
        return Shot(np.clip(levels, 0, 255).astype(np.uint8), depth, light)

    def _radiance(self, wall: Scene, pose: Array, ranges: Array, normals: Array) -> tuple[Array, Array]:
        appearance, rays, noise = self._appearance, self._rays, self._noise
        points = rays * ranges[:, None]
        in_ct = points @ pose[:3, :3].T.astype(np.float32) + pose[:3, 3].astype(np.float32)
        lamps = np.array([1, -1] if appearance.translucency else [1])[:, None, None] * appearance.light_offset
        to_wall = points - lamps.astype(np.float32)
        distance = np.sqrt(np.einsum("lij,lij->li", to_wall, to_wall))
        facing = np.einsum("ij,lij->li", normals, to_wall) / distance

        # Detail narrower than a pixel averages out.
        pixel = ranges / (self._camera.fx * np.sqrt(np.abs(facing[0]) + 0.05))
        sharp = 1 / (1 + (pixel / (0.3 * MM)) ** 2)
        rings = np.sin(in_ct[:, 2] * np.float32(2 * np.pi / (4.5 * MM)) + 1.5 * noise(in_ct, 18 * MM, 1))
        facing = np.abs(facing + sharp * (0.5 * appearance.rings * rings + 0.03 * noise(in_ct, 1.2 * MM, 2))).clip(0, 1)
        vessels = np.exp(-((noise(in_ct, appearance.vessel_size, 3) / appearance.vessel_width) ** 2))
        vessels += 0.5 * np.exp(
            -((noise(in_ct, appearance.vessel_size / 2.3, 4) / (appearance.vessel_width / 0.9)) ** 2)
        )
        blood = appearance.vessels * vessels * sharp * np.clip(0.5 + 0.5 * noise(in_ct, 15 * MM, 5), 0, 1)
        blood += appearance.mottling * (noise(in_ct, 8 * MM, 6) + 0.5 * sharp * noise(in_ct, 2.5 * MM, 7))
        paleness = 0.6 * appearance.mottling * noise(in_ct, 6 * MM, 8)
        albedo = appearance.albedo.astype(np.float32) * np.exp(paleness[:, None] - blood[:, None] * _BLOOD)

        light = rays[:, 2] ** appearance.cone * (distance + appearance.setback) ** -appearance.falloff
        direct = (light * (facing + appearance.diffuse) / (1 + appearance.diffuse)).mean(axis=0)
        bounced = appearance.glow * direct.mean() * albedo**2
        if appearance.translucency:
            bounced = self._indirect(wall, pose, direct)
        if appearance.bounce:
            bounced = bounced + appearance.bounce * albedo * self._nearby(direct)[:, None]
        if appearance.glitter:
            facing = np.minimum(facing + appearance.glitter * noise(in_ct, 0.35 * MM, 9), 1).clip(0)
        highlights = (appearance.gloss * light * facing**appearance.shininess).mean(axis=0)
        return albedo * (direct[:, None] + bounced) + highlights[:, None], direct

    def _indirect(self, wall: Scene, pose: Array, direct: Array) -> Array:
        """What each pixel's wall gains by bounces, and gains or loses under its surface. Red goes furthest there."""
        appearance = self._appearance
        self._radiosity = self._radiosity or Radiosity(wall, self._rng.uniform(1, 2.5) * MM, self._rng)
        bounced, beneath = self._radiosity.light(wall, pose, self._rays, appearance.cone, appearance.albedo)
        return bounced + appearance.translucency * _PENETRATION * (beneath - bounced - direct[:, None])

    def _smeared(self, image: Array, ranges: Array, step: Array) -> Array:
        """Motion blur: the mean along each pixel's way while the shutter is open."""
        points, flow = self._rays * ranges[:, None], np.zeros((*self.field.shape, 2), np.float32)
        moved = points - step[:3] - np.cross(step[3:], points)
        flow[self.field] = self._camera.fx * (unit(moved) - self._rays)[:, :2]  # near enough, for a few pixels
        pixels = np.indices(self.field.shape, np.float32)[::-1].transpose(1, 2, 0)
        layers = np.dstack([image, self.field.astype(np.float32)])
        shifted = [cv2.remap(layers, pixels + at * flow, None, cv2.INTER_LINEAR) for at in (-0.4, -0.2, 0, 0.2, 0.4)]
        total = np.sum(shifted, axis=0)
        return total[..., :3] / np.maximum(total[..., 3:], 1e-3)

    def _processed(self, image: Array) -> Array:
        """Local tone mapping, which lifts the dark lumen, and an unsharp mask."""
        appearance, height = self._appearance, self._camera.height
        brightness = image[self.field].mean(axis=1) + 0.03
        gain = (brightness.mean() / self._nearby(brightness)) ** appearance.tone_mapping
        image[self.field] *= gain[:, None]
        return image + appearance.sharpening * (image - cv2.GaussianBlur(image, (0, 0), 0.006 * height))

    def _nearby(self, light: Array) -> Array:
        """The geometric mean of the light on the walls around each pixel."""
        layers = np.zeros((*self.field.shape, 2), np.float32)
        layers[self.field] = np.column_stack([np.log(light), np.ones(len(light))])
        total, weight = cv2.GaussianBlur(layers, (0, 0), 0.06 * self._camera.height)[self.field].T
        return np.exp(total / weight)

    def _exposed(self, radiance: Array, time: float) -> Array:
        appearance = self._appearance
        balance = appearance.white_balance * np.exp(appearance.white_drift * np.sin(0.6 * time) * np.array([1, 0, -2]))
        radiance = radiance * balance.astype(np.float32)
        sample = radiance[::11].max(axis=1)
        metered = float(0.7 * sample.mean() + 0.15 * np.quantile(sample, 0.95))
        self._metered = float(np.clip(0.7 * (self._metered or metered) + 0.3 * metered, metered / 1.3, metered * 1.3))
        radiance = np.maximum(
            radiance * (appearance.exposure / self._metered) + appearance.haze * appearance.exposure, 0
        )
        return np.minimum(radiance * (1 + appearance.shoulder / 2) / (1 + appearance.shoulder * radiance), 1) ** (
            1 / appearance.gamma
        )


def _field(camera: Camera, shape: str) -> Array:
    y, x = np.abs(np.indices((camera.height, camera.width)) - np.reshape([camera.cy, camera.cx], (2, 1, 1)))
    half = 0.485 * camera.height
    if shape == "round":
        return np.hypot(x, y) < half
    if shape == "octagon":
        return (np.maximum(x, y) < half) & (x + y < 1.45 * half)
    return np.ones(x.shape, bool)
