"""Light that bounces between the walls and spreads under their surface, by radiosity."""

import math

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import MM, Array, unit

_PATCH = 1.4 * MM
_RAYS = 48  # from each patch, for its form factors
_BOUNCES = 5
_REACH = 60 * MM  # beyond which a lamp lights nothing


class Radiosity:
    """The wall in patches. It serves every wall with the same triangles, since a breath hardly changes their views."""

    def __init__(self, wall: Scene, scattering: float, rng: np.random.Generator) -> None:
        """`scattering` is how far light spreads in the tissue."""
        vertices, normals = wall.surface.vertices, wall.surface.normals
        side = np.abs(normals).argmax(axis=1)  # so that the two faces of a thin wall stay apart
        keys = np.column_stack([np.floor(vertices / _PATCH), side, normals[np.arange(len(side)), side] > 0])
        _, self._corners, patch_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        points, outward = vertices[self._corners], normals[self._corners]

        directions = unit(unit(rng.normal(size=(len(points), _RAYS, 3))) - outward[:, None])  # by Lambert's law
        triangles = wall.locate(points[:, None] - 0.05 * MM * outward[:, None], directions).triangles
        sources, rays = np.nonzero(triangles >= 0)
        seen = patch_of.ravel()[wall.surface.triangles[triangles[sources, rays], 0]]
        shares = np.full(len(seen), 1 / _RAYS, np.float32)
        self._form_factors = sparse.csr_array((shares, (sources, seen)), shape=(len(points),) * 2)
        self._beneath = _blend(points, points, scattering, 24)  # which passes through thin walls
        self._middle: Array | None = None
        apart = 1.5 * MM
        self._to_vertices = _blend(
            np.hstack([points, apart * outward]), np.hstack([vertices, apart * normals]), _PATCH, 10
        )

    def light(self, wall: Scene, pose: Array, rays: Array, cone: float, albedo: Array) -> tuple[Array, Array]:
        """Where each of a camera's rays (n, 3) meets the wall: the light that has bounced, and all that is beneath it.

        The lamp is at the lens. Both are (n, 3), for red, green and blue.
        """
        lamp, axis, surface = pose[:3, 3], pose[:3, 2], wall.surface
        if self._middle is None or math.dist(lamp, self._middle) > _REACH / 8:  # only patches nearby take part
            self._middle = lamp
            self._near = near = np.flatnonzero(np.linalg.norm(surface.vertices[self._corners] - lamp, axis=1) < _REACH)
            self._local = self._form_factors[near][:, near], self._beneath[near][:, near]
        (form_factors, beneath), corners = self._local, self._corners[self._near]
        to_wall = surface.vertices[corners] - lamp
        distances, outward = np.linalg.norm(to_wall, axis=1), unit(to_wall)
        facing = np.einsum("ij,ij->i", outward, surface.normals[corners])
        lit = np.flatnonzero((facing > 0) & (outward @ axis > 0))
        lit = lit[wall.locate(lamp, outward[lit]).ranges > distances[lit] - 0.3 * MM]
        direct, bounced = np.zeros((2, len(corners), 3), np.float32)
        direct[lit] = ((outward[lit] @ axis) ** cone * facing[lit] / (distances[lit] + _PATCH) ** 2)[:, None]
        for _ in range(_BOUNCES):
            bounced = form_factors @ (albedo.astype(np.float32) * (direct + bounced))
        at_patches = np.zeros((len(self._corners), 6), np.float32)
        at_patches[self._near] = beneath @ np.hstack([bounced, direct + bounced])

        triangles, _, weights = wall.locate(lamp, rays @ pose[:3, :3].T)
        seen, rows = np.unique(surface.triangles[triangles], return_inverse=True)
        at_corners = (self._to_vertices[seen] @ at_patches)[rows.reshape(-1, 3)]
        at_rays = np.einsum("nc,ncm->nm", weights, at_corners)
        return at_rays[:, :3], at_rays[:, 3:]


def _blend(known: Array, wanted: Array, spread: float, most: int) -> sparse.csr_array:
    """The matrix of Gaussian weights that takes values at the known points to the wanted ones."""
    distances, columns = KDTree(known).query(wanted, min(most, len(known)))
    weights = np.exp(-0.5 * (distances / spread) ** 2) + 1e-12
    weights, rows = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32), np.indices(columns.shape)[0]
    return sparse.csr_array((weights.ravel(), (rows.ravel(), columns.ravel())), shape=(len(wanted), len(known)))
