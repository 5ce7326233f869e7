"""How the living patient differs from the CT."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import DEG, MM, Array, rigid, unit
from endo_pose_nav.simulation.deflation import Deflation
from endo_pose_nav.simulation.noise import SolidNoise, wander
from endo_pose_nav.simulation.scenarios import Scenario

_WALL_LEVELS = 5  # of the breath, each with a wall of its own
_MOST_STRAIN, _STRAIN_WAVELENGTH = 0.08, 150 * MM  # of each of three waves
_MOST_SMOOTHING = 12  # rounds
_WAVE_SHARES = np.array([[0.3], [0.5], [0.8], [1.0]])  # of the change of shape, from the shortest wave to the longest


class Patient:
    """A lung that has changed shape since its CT and breathes, and whose wall is not quite the segmented one."""

    def __init__(self, surface: Surface, scenario: Scenario, rng: np.random.Generator, seconds: float) -> None:
        self._top = surface.vertices[surface.vertices[:, 2].argmax()]
        self._waves = unit(rng.normal(size=(4, 3))) * 2 * np.pi / (np.geomspace(140, 600, 4)[:, None] * MM)
        self._phases = rng.uniform(0, 2 * np.pi, 4)
        self._divergence = unit(rng.normal(size=(4, 3))) * scenario.divergence_mm * MM * _WAVE_SHARES
        self._stroke = unit(rng.normal([0, -0.3, -1], 0.3)) * scenario.breathing_mm * rng.uniform(0.6, 1.3) * MM

        self._times = np.arange(-1, seconds + 1, 0.01)
        drift = wander(rng, self._times, 15, 2) * rng.uniform(0.04, 0.16)
        phase = rng.uniform(0, 7) + np.cumsum(1 + drift[:, 0]) * 0.01 * np.pi / rng.uniform(2.8, 6)
        self._breath = np.abs(np.sin(phase)) ** rng.uniform(2, 5) * (1 + drift[:, 1])
        self._fanning = rng.normal(0, 0.25, (3, 3)) / (100 * MM)  # each part of the lung moves its own way

        self._shifted, self._coughed = rng.permutation([0.35, 0.65]) * seconds + rng.uniform(-1, 1, 2)
        self._slide, self._jerk = unit(rng.normal(size=(2, 3))) * scenario.shift_mm * MM
        self._tilt = rng.normal(0, 0.1 * DEG, 3) * scenario.shift_mm

        noise = SolidNoise(rng)
        offset = rng.uniform(0.0, 0.45) + rng.uniform(0.08, 0.2) * noise(surface.vertices, 12 * MM)
        offset += rng.uniform(0.02, 0.06) * noise(surface.vertices, 3 * MM, 1)
        # Cartilage rings, which a segmentation is too coarse to show, and which fade towards the periphery.
        depth = np.linalg.norm(surface.vertices - self._top, axis=1)
        rings = np.sin(2 * np.pi * depth / (rng.uniform(3.5, 5.5) * MM) + noise(surface.vertices, 25 * MM, 2))
        offset += rng.uniform(0, 0.2) * rings / (1 + (depth / (160 * MM)) ** 4)
        swell = np.linspace(0, 0.02 * scenario.breathing_mm, _WALL_LEVELS if scenario.breathing_mm else 1)
        mismatch = rng.uniform(*scenario.mismatch)
        offset += mismatch * (rng.normal(0, 0.25) + 0.25 * noise(surface.vertices, 8 * MM, 3))
        self._strain_waves = unit(rng.normal(size=(3, 3))) * 2 * np.pi / _STRAIN_WAVELENGTH
        self._strain = unit(rng.normal(size=(3, 3))) * mismatch * _MOST_STRAIN * _STRAIN_WAVELENGTH / (2 * np.pi)
        vertices = _smoothed(surface, round(_MOST_SMOOTHING * mismatch))  # a segmentation's finest detail is its own
        self._deflation, self._beat, self._pulse = None, np.zeros(3), 0.0  # the heart's, in Hz
        self.room = surface  # in the CT: where a scope can be
        if any(scenario.deflation):
            self._deflation = Deflation(self._top, rng.uniform(*scenario.deflation), rng)
            self._beat, self._pulse = unit(rng.normal(size=3)) * rng.uniform(0.1, 0.5) * MM, rng.uniform(1, 1.6)
            narrowing = self._deflation.wall_offsets(surface, rng)
            offset, self.room = offset + narrowing / MM, surface.widened(np.minimum(narrowing, 0)[:, None])
        self._walls = []
        for breath, extra in zip(np.linspace(0, 1, len(swell)), swell, strict=True):
            strained = Surface(vertices + self._strained_by(vertices, breath).astype(np.float32), surface.triangles)
            self._walls.append(Scene(strained.widened((offset[:, None] + extra) * MM)))

    def wall(self, time: float) -> Scene:
        """The living wall at that time."""
        return self._walls[round(float(self._level(time)) * (len(self._walls) - 1))]

    def in_body(self, ct_from_camera: Array, times: Array) -> Array:
        """Where the poses (n, 4, 4) are in the body, which lies as the CT does apart from its deformation."""
        strained = self._strained(ct_from_camera, np.interp(times, self._times, self._breath))
        return _carried(strained, lambda points: self._shift(points, times))

    def at_wall(self, ct_from_camera: Array, times: Array) -> Array:
        """Where the poses (n, 4, 4) are within the `wall` of each time, which is the CT's strained."""
        return self._strained(ct_from_camera, self._level(times))

    def _level(self, times: Array | float) -> Array:
        """The breath, to the nearest that has a wall."""
        steps = len(self._walls) - 1
        breath = np.clip(np.interp(times, self._times, self._breath), 0, 1)
        return np.asarray(np.round(breath * steps) / max(steps, 1))

    def _strained(self, poses: Array, breath: Array) -> Array:
        is_strained = self._strain.any() or self._deflation
        return _carried(poses, lambda points: self._strained_by(points, breath)) if is_strained else poses

    def _strained_by(self, points: Array, breath: Array | float) -> Array:
        waves = np.sin((points - self._top) @ self._strain_waves.T) @ self._strain
        return waves + self._deflation.displacement(points, breath) if self._deflation else waves

    def _shift(self, points: Array, times: Array) -> Array:
        below = points - self._top
        mobility = 0.25 + 0.75 * np.tanh(np.sum(below**2, axis=1) / (150 * MM) ** 2)
        changed = np.sin(points @ self._waves.T + self._phases) @ self._divergence
        stroke = self._stroke + np.cross(below @ self._fanning, self._stroke) / 2
        slid = ndtr((times - self._shifted) / 0.2)[:, None] * (self._slide + np.cross(self._tilt, below))
        since = times - self._coughed
        cough = 0.8 * np.exp(-((since / 0.35) ** 2)) * np.cos(14 * since) + 0.2 * ndtr(since / 0.2)
        breath = np.interp(times, self._times, self._breath) * mobility
        beat = np.sin(2 * np.pi * self._pulse * times)[:, None] * self._beat
        return changed + breath[:, None] * stroke + slid + cough[:, None] * self._jerk + beat


def _smoothed(surface: Surface, rounds: int) -> Array:
    """The vertices, each moved to its neighbours' mean so many times."""
    edges, vertices = (surface.triangles.ravel(), np.roll(surface.triangles, 1, axis=1).ravel()), surface.vertices
    links = sparse.csr_array((np.ones(len(edges[0]), np.float32), edges), shape=(len(vertices),) * 2)
    for _ in range(rounds):
        vertices = (vertices + links @ vertices) / (1 + links.sum(axis=1))[:, None]
    return vertices


def _carried(poses: Array, displacement: Callable[[Array], Array]) -> Array:
    """Poses (n, 4, 4) moved by a field, and turned as it turns their surroundings."""
    points = poses[:, :3, 3]
    here = displacement(points)
    gradient = np.stack([(displacement(points + MM * axis) - here) / MM for axis in np.eye(3)], axis=-1)
    u, _, vt = np.linalg.svd(np.eye(3) + gradient)
    return rigid(u @ vt @ poses[:, :3, :3], points + here)
