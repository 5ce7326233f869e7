"""How the living patient differs from the CT."""

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array, rigid, unit
from endo_pose_nav.simulation.noise import SolidNoise, wander
from endo_pose_nav.simulation.scenarios import Scenario

_WALL_LEVELS = 5  # of the breath, each with a wall of its own


class Patient:
    """A lung that has changed shape since its CT and breathes, and whose wall is not quite the segmented one."""

    def __init__(self, surface: Surface, scenario: Scenario, rng: np.random.Generator, seconds: float) -> None:
        self._top = surface.vertices[surface.vertices[:, 2].argmax()]
        self._waves = unit(rng.normal(size=(4, 3))) * 2 * np.pi / (rng.uniform(250, 600, (4, 1)) * MM)
        self._phases = rng.uniform(0, 2 * np.pi, 4)
        self._divergence = unit(rng.normal(size=(4, 3))) * scenario.divergence_mm * MM / np.sqrt(2)
        self._stroke = unit(rng.normal([0, -0.3, -1], 0.3)) * scenario.breathing_mm * rng.uniform(0.6, 1.3) * MM

        self._times = np.arange(-1, seconds + 1, 0.01)
        drift = wander(rng, self._times, 15, 2)
        phase = rng.uniform(0, 7) + np.cumsum(1 + 0.08 * drift[:, 0]) * 0.01 * np.pi / rng.uniform(3, 5.5)
        self._breath = np.abs(np.sin(phase)) ** rng.uniform(2, 4) * (1 + 0.08 * drift[:, 1])

        noise = SolidNoise(rng)
        offset = rng.uniform(0.0, 0.45) + rng.uniform(0.08, 0.2) * noise(surface.vertices, 12 * MM)
        offset += rng.uniform(0.02, 0.06) * noise(surface.vertices, 3 * MM, 1)
        # Cartilage rings, which a segmentation is too coarse to show, and which fade towards the periphery.
        depth = np.linalg.norm(surface.vertices - self._top, axis=1)
        rings = np.sin(2 * np.pi * depth / (rng.uniform(3.5, 5.5) * MM) + noise(surface.vertices, 25 * MM, 2))
        offset += rng.uniform(0, 0.2) * rings / (1 + (depth / (160 * MM)) ** 4)
        swell = np.linspace(0, 0.02 * scenario.breathing_mm, _WALL_LEVELS if scenario.breathing_mm else 1)
        self._walls = [Scene(surface.widened((offset[:, None] + extra) * MM)) for extra in swell]

    def wall(self, time: float) -> Scene:
        """The living wall at that time, in `ct`."""
        level = np.clip(np.interp(time, self._times, self._breath), 0, 1) * (len(self._walls) - 1)
        return self._walls[round(level)]

    def in_body(self, ct_from_camera: Array, times: Array) -> Array:
        """Where the poses (n, 4, 4) are in the body, which lies as the CT does apart from its deformation."""
        points, breath = ct_from_camera[:, :3, 3], np.interp(times, self._times, self._breath)
        here = self._shift(points, breath)
        gradient = np.stack([(self._shift(points + MM * axis, breath) - here) / MM for axis in np.eye(3)], axis=-1)
        u, _, vt = np.linalg.svd(np.eye(3) + gradient)
        return rigid(u @ vt @ ct_from_camera[:, :3, :3], points + here)

    def _shift(self, points: Array, breath: Array) -> Array:
        mobility = 0.25 + 0.75 * np.tanh(np.sum((points - self._top) ** 2, axis=1) / (150 * MM) ** 2)
        changed = np.sin(points @ self._waves.T + self._phases) @ self._divergence
        return changed + (breath * mobility)[:, None] * self._stroke
