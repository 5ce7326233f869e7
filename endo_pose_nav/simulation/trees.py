"""Procedural airway trees, in LPS with the trachea's top towards +z."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import marching_cubes

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, unit
from endo_pose_nav.simulation.noise import SolidNoise

_VOXEL = 0.7 * MM
_NARROWEST = 1.4 * MM  # radius
_ROUGHEST = 3 * MM  # how far the wall may stray from its tube


@dataclass(frozen=True)
class Build:
    """The ranges from which each branch of a tree is drawn."""

    trachea_mm: tuple[float, float] = 60, 90
    length: tuple[float, float] = 3.2, 6.5  # radii
    bend_deg: float = 12
    share: tuple[float, float] = 0.3, 0.5  # of the flow, for the smaller child
    opening_deg: tuple[float, float] = 60, 95


def grow_rugged_airway(rng: np.random.Generator) -> Surface:
    """A tree of any build, with side branches, flattened and dented tubes, and the terraces of a CT's slices."""
    between = rng.uniform
    build = Build((60, 120), (between(1.2, 3), between(4.5, 8)), between(8, 22), (between(0.1, 0.3), 0.5), (40, 105))
    surface, noise = grow_airway(rng, build), SolidNoise(rng)
    points = surface.vertices.copy()
    for n, (blob, strain) in enumerate(((45 * MM, 0.07), (20 * MM, 0.07), (9 * MM, 0.045))):
        field = np.column_stack([noise(surface.vertices, blob, 3 * n + axis) for axis in range(3)])
        points += between(0.3, 1) * strain * blob * field
    slices = np.sin(2 * np.pi * points[:, 2] / (between(2, 6) * MM) + between(0, 2) * noise(points, 14 * MM, 9))
    dents = between(0, 0.16) * slices + between(0.02, 0.13) * noise(points, between(2.5, 6) * MM, 10)
    return Surface(points, surface.triangles).widened(dents[:, None] * MM)


def grow_airway(rng: np.random.Generator, build: Build | None = None) -> Surface:
    """A random tree of five to eight generations, with uneven walls as a CT's segmentation has."""
    radius = rng.uniform(6.5, 9.5) * MM
    heading = unit(np.array([0.0, 0.15, -1.0]) + rng.normal(0, 0.05, 3))
    balls = np.array(list(_branch(rng, build or Build(), np.zeros(3), heading, np.array([1.0, 0, 0]), radius, 0)))
    corner = (balls[:, :3] - balls[:, 3:]).min(axis=0) - 2 * _ROUGHEST
    size = (balls[:, :3] + balls[:, 3:]).max(axis=0) + 2 * _ROUGHEST - corner

    # Distance to the wall as a share of the local radius: negative in the lumen.
    field = np.ones(np.ceil(size / _VOXEL).astype(int), np.float32)
    for *centre, reach in (balls - [*corner, 0]) / _VOXEL:
        half = reach + _ROUGHEST / _VOXEL
        box = tuple(slice(int(c - half), int(c + half) + 1) for c in centre)
        distance = np.sqrt(
            sum((axis - c).astype(np.float32) ** 2 for axis, c in zip(np.ogrid[box], centre, strict=True))
        )
        np.minimum(field[box], distance / reach - 1, out=field[box])

    near = np.nonzero(np.abs(field) < 0.6)
    noise, points = SolidNoise(rng), np.transpose(near) * _VOXEL
    for layer, (blob, most) in enumerate(((22 * MM, 0.1), (9 * MM, 0.045), (3.5 * MM, 0.02))):
        field[near] += rng.uniform(0.4, 1) * most * noise(points, blob, layer)
    vertices, triangles, _, _ = marching_cubes(ndimage.gaussian_filter(field, 0.7), 0.0)
    return Surface.facing_out(vertices * _VOXEL + corner, triangles)


def _branch(
    rng: np.random.Generator, build: Build, point: Array, heading: Array, across: Array, radius: float, generation: int
) -> Iterator[Array]:
    """Balls (x, y, z, radius) that fill one branch and all below it."""
    length = rng.uniform(*build.trachea_mm) * MM if generation == 0 else radius * rng.uniform(*build.length)
    steps = int(length / (0.3 * radius))
    bend = rng.normal(0, (5 if generation == 0 else build.bend_deg) * DEG, 3) / steps
    for _ in range(steps):
        heading = exp(bend) @ heading
        point = point + heading * length / steps
        yield np.append(point, radius)

    across = unit(across - heading * (across @ heading))
    share = rng.uniform(*build.share)  # the radii follow Murray's law, and the smaller child turns more
    opening = rng.uniform(*build.opening_deg) * DEG
    for part, side in zip((share, 1 - share), rng.permutation([-1, 1]), strict=True):
        child = radius * part ** (1 / 2.6)
        if child >= _NARROWEST:
            turn = side * opening * (1 - part)
            onward = np.cos(turn) * heading + np.sin(turn) * across
            plane = exp(onward * rng.uniform(50, 130) * DEG) @ across
            yield from _branch(rng, build, point, onward, plane, child, generation + 1)
