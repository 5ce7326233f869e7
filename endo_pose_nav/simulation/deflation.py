"""A CT is taken at full inspiration. The lung that is filmed is shorter, narrower and bent."""

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array, unit
from endo_pose_nav.simulation.noise import SolidNoise

_TIDAL = 0.3  # the share of the deflation that a breath undoes
_LENGTH = 170 * MM  # from the top of the trachea to the base
_MOUTHS_PER_M2 = 1500  # of branches that the segmentation has missed


class Deflation:
    """One patient's. A size of 1 gives about 20 mm at the base, 10 to 15% of strain and 10 to 30% of calibre."""

    def __init__(self, top: Array, size: float, rng: np.random.Generator) -> None:
        self._top, self._size = top, size
        self._squeeze = size * np.array([*rng.uniform(0, 0.07, 2), rng.uniform(0.1, 0.15)])
        self._wavenumbers = unit(rng.normal(size=(4, 3))) * 2 * np.pi / (rng.uniform(90, 220, (4, 1)) * MM)
        self._bends = unit(rng.normal(size=(4, 3))) * size * 0.04 / np.linalg.norm(self._wavenumbers, axis=1)[:, None]
        self._phases, self._narrowing = rng.uniform(0, 7, 4), size * rng.uniform(0.1, 0.3)

    def displacement(self, points: Array, breath: Array | float) -> Array:
        """Of points (n, 3) in the CT, at a breath from 0, which is out, to 1."""
        below = points - self._top
        squeezed = -self._squeeze * below * (0.6 + 0.4 * np.tanh(2 * np.abs(below[:, 2:]) / _LENGTH))
        bent = np.sin(below @ self._wavenumbers.T + self._phases) @ self._bends
        return (squeezed + bent) * (1 - _TIDAL * np.reshape(breath, (-1, 1)))

    def wall_offsets(self, surface: Surface, rng: np.random.Generator) -> Array:
        """For each vertex: the narrowing, most in the small airways, and the mouths of branches that the mesh lacks."""
        scene, vertices = Scene(surface), surface.vertices
        across = scene.locate(vertices - 0.01 * MM * surface.normals, -surface.normals).ranges
        radii = np.minimum(scene.radii, 0.6 * across)  # or a twig beside a wide tube would be turned inside out
        share = self._narrowing * (1.15 - 0.06 * radii / MM).clip(0.4) * (1 + 0.2 * SolidNoise(rng)(vertices, 40 * MM))
        offsets = -share * radii
        a, b, c = vertices[surface.triangles.T]
        area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
        small = np.flatnonzero(radii < 5 * MM)
        for mouth in rng.choice(small, min(round(area * _MOUTHS_PER_M2 * self._size), len(small)), replace=False):
            apart = np.linalg.norm(vertices - vertices[mouth], axis=1) / (rng.uniform(0.8, 1.4) * MM)
            offsets += 3 * MM * np.exp(-(apart.clip(0, 3) ** 4)) * (surface.normals @ surface.normals[mouth] > 0)
        return offsets
