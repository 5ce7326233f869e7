"""Ray casting and distance queries against the airway's wall, on Open3D. It needs no display."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import open3d as o3d
from scipy.spatial import KDTree

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.jit import brief, loop

_STATION_SPACING = 2.5 * MM
_BATCH = 700  # rays: Open3D keeps the interpreter's lock while it casts, and so many take a quarter of a millisecond
_NARROWEST = 0.8 * MM  # radius: no scope enters a narrower airway


class Hits(NamedTuple):
    """What each of n rays meets, from each of k poses."""

    ranges: Array  # (k, n) distance along the ray; infinite where it meets nothing
    normals: Array  # (k, n, 3) smooth normal, pointing into the tissue, in the camera's axes


class Places(NamedTuple):
    """Where rays meet the surface."""

    triangles: Array  # -1 where a ray meets nothing
    ranges: Array
    weights: Array  # (..., 3) of each triangle's corners; zero where there is none


class Scene:
    """An airway that can be looked at from inside."""

    def __init__(self, surface: Surface, *, greedy: bool = False) -> None:
        """A `greedy` one casts on every core, and lets no other thread run meanwhile."""
        self.surface, self.greedy = surface, greedy
        self._scene = surface.raycasting
        self._ball: tuple[list[float], float] = [0.0] * 3, -np.inf  # the latest that is known to lie in the lumen

    def cast(self, ct_from_camera: Array, directions: Array) -> Hits:
        """Cast unit directions (n, 3), given in the camera's axes, from each pose (k, 4, 4)."""
        poses = np.ascontiguousarray(ct_from_camera, float)
        rays = _rays(poses, np.ascontiguousarray(directions, np.float32))
        shape, rays = rays.shape[:2], rays.reshape(-1, 6)
        ranges, ids, uvs = (
            np.empty(len(rays), np.float32),
            np.empty(len(rays), np.uint32),
            np.empty((len(rays), 2), np.float32),
        )
        batch = max(len(rays), 1) if self.greedy else _BATCH
        for first in range(0, len(rays), batch):
            part = slice(first, first + batch)
            hits = self._scene.cast_rays(o3d.core.Tensor.from_numpy(rays[part]), nthreads=0 if self.greedy else 1)
            ranges[part], ids[part], uvs[part] = (
                hits[name].numpy() for name in ("t_hit", "primitive_ids", "primitive_uvs")
            )
        normals = _normals(
            poses, ids.reshape(shape), uvs.reshape(*shape, 2), self.surface.triangles, self.surface.normals
        )
        return Hits(ranges.reshape(shape), normals)

    def locate(self, origins: Array, directions: Array) -> Places:
        """For rays in `ct`, given as arrays (..., 3) that broadcast."""
        rays = np.concatenate(np.broadcast_arrays(origins, directions), axis=-1, dtype=np.float32)
        hits = self._scene.cast_rays(o3d.core.Tensor.from_numpy(rays), nthreads=0 if self.greedy else 1)
        triangles, uvs = hits["primitive_ids"].numpy().view(np.int32), hits["primitive_uvs"].numpy()
        weights = np.concatenate([1 - uvs[..., :1] - uvs[..., 1:], uvs], axis=-1) * (triangles >= 0)[..., None]
        return Places(triangles, hits["t_hit"].numpy(), weights)

    @cached_property
    def radii(self) -> Array:
        """For each vertex, the radius of the tube whose wall it is on."""
        points, radii = self.stations
        distances, nearest = KDTree(points).query(self.surface.vertices, min(16, len(points)))
        weights = np.exp(-(distances - radii[nearest]).clip(0, 20 * MM) / (0.5 * MM)) * radii[nearest]
        return (weights * radii[nearest]).sum(axis=1) / weights.sum(axis=1)

    def clearance(self, points: Array) -> tuple[Array, Array]:
        """For points (n, 3): the distance to the wall, negative in the tissue, and the direction in which it grows."""
        points = np.array(points, float, order="C")
        if not (np.abs(points) < 1e6).all():  # Open3D would find no triangle, and `_signed` checks no index
            raise ValueError("A point is not finite.")
        nearest = self._scene.compute_closest_points(o3d.core.Tensor.from_numpy(points.astype(np.float32)), nthreads=1)
        feet, ids = nearest["points"].numpy(), nearest["primitive_ids"].numpy()
        distance, growth = _signed(points, feet, ids, self.surface.triangles, self.surface.normals)
        self._ball = (points[0].tolist(), float(distance[0])) if len(points) else self._ball
        return distance, growth

    def distance_outside(self, point: Array) -> float:
        """How far a point is from the lumen; negative inside it."""
        return -float(self.clearance(point[None])[0][0])

    def are_clear(self, points: Array, margin: float) -> bool:
        """Whether all are in the lumen, that far from the wall. Near the last query, it takes no new one."""
        centre, radius = self._ball
        is_known = max(math.dist(point, centre) for point in points.tolist()) < radius - margin
        return bool(is_known or self.clearance(points)[0].min() > margin)

    def sees(self, point: Array, others: Array) -> Array:
        """For each of the other points (n, 3): whether no wall lies between it and the first."""
        rays = np.hstack([np.broadcast_to(point, others.shape), others - point]).astype(np.float32)
        return self._scene.cast_rays(rays, nthreads=1)["t_hit"].numpy() > 1

    def crossings(self, origins: Array, direction: Array) -> tuple[Array, Array, Array]:
        """Wherever parallel rays meet the wall, in order: the ray's row, the distance, and whether it enters."""
        rays = np.hstack([origins, np.broadcast_to(direction, origins.shape)]).astype(np.float32)
        hits = {name: values.numpy() for name, values in self._scene.list_intersections(rays, nthreads=1).items()}
        a, b, c = self.surface.vertices[self.surface.triangles[hits["primitive_ids"]].T]
        order = np.lexsort((hits["t_hit"], hits["ray_ids"]))
        return hits["ray_ids"][order], hits["t_hit"][order], (np.cross(b - a, c - a) @ direction < 0)[order]

    def pushed_inside(self, points: Array, margin: float) -> Array:
        """The points, moved where needed so that they lie in the lumen, about `margin` from the wall."""
        for _ in range(3):
            if self.are_clear(points, 0.9 * margin):
                break
            distance, inward = self.clearance(points)
            points = points + np.maximum(margin - distance, 0)[:, None] * inward
        return points

    @cached_property
    def stations(self) -> tuple[Array, Array]:
        """Points (n, 3) along the middle of the lumen, a few millimetres apart, and the lumen's radius at each."""
        every = max(1, len(self.surface.vertices) // 20_000)
        wall, inward = self.surface.vertices[::every], -self.surface.normals[::every]
        rays = np.hstack([wall + 0.05 * MM * inward, inward]).astype(np.float32)
        chords = self._scene.cast_rays(rays, nthreads=1)["t_hit"].numpy()
        crossing = np.isfinite(chords)
        points = wall[crossing] + inward[crossing] * chords[crossing, None] / 2
        radii, _ = self.clearance(points)
        order = np.argsort(-radii)[: np.count_nonzero(radii > _NARROWEST)]
        _, widest = np.unique(np.floor(points[order] / _STATION_SPACING), axis=0, return_index=True)
        return points[order[widest]].astype(float), radii[order[widest]].astype(float)


@brief
def _signed(points: Array, feet: Array, ids: Array, triangles: Array, at_vertices: Array) -> tuple[Array, Array]:
    distances, directions = np.empty(len(points)), np.empty((len(points), 3))
    for n in range(len(points)):
        square = outward = 0.0
        for axis in range(3):
            away = points[n, axis] - feet[n, axis]
            square += away**2
            for corner in triangles[ids[n]]:
                outward += away * at_vertices[corner, axis]
        distances[n] = (math.sqrt(square) + 1e-12) * (-1 if outward > 0 else 1)
        for axis in range(3):
            directions[n, axis] = (points[n, axis] - feet[n, axis]) / distances[n]
    return distances, directions


@brief
def _rays(poses: Array, directions: Array) -> Array:
    rays = np.empty((len(poses), len(directions), 6), np.float32)
    for k in range(len(poses)):
        for i in range(len(directions)):
            x, y, z = directions[i, 0], directions[i, 1], directions[i, 2]
            for a in range(3):
                rays[k, i, a] = poses[k, a, 3]
                rays[k, i, 3 + a] = poses[k, a, 0] * x + poses[k, a, 1] * y + poses[k, a, 2] * z
    return rays


@loop
def _normals(poses: Array, ids: Array, uvs: Array, triangles: Array, at_vertices: Array) -> Array:
    normals = np.zeros((ids.shape[0], ids.shape[1], 3), np.float32)
    for k in range(ids.shape[0]):
        for i in range(ids.shape[1]):
            hit = ids[k, i]
            if hit >= len(triangles):
                continue
            a, b, c = triangles[hit, 0], triangles[hit, 1], triangles[hit, 2]
            u, v = uvs[k, i, 0], uvs[k, i, 1]
            x = (1 - u - v) * at_vertices[a, 0] + u * at_vertices[b, 0] + v * at_vertices[c, 0]
            y = (1 - u - v) * at_vertices[a, 1] + u * at_vertices[b, 1] + v * at_vertices[c, 1]
            z = (1 - u - v) * at_vertices[a, 2] + u * at_vertices[b, 2] + v * at_vertices[c, 2]
            scale = 1 / np.sqrt(x * x + y * y + z * z + 1e-12)
            for axis in range(3):
                normals[k, i, axis] = (poses[k, 0, axis] * x + poses[k, 1, axis] * y + poses[k, 2, axis] * z) * scale
    return normals
