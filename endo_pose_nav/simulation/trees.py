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


def grow_cavity(rng: np.random.Generator) -> Surface:
    """A bent tube of 16 to 55 mm across, closed at both ends, with folds that reach part of the way round it."""
    between, noise = rng.uniform, SolidNoise(rng)
    radius = between(8, 27) * MM
    length = 60 * MM + between(3, 6) * radius
    along, around = np.meshgrid(np.linspace(0, length, 400), np.arange(200) * 2 * np.pi / 200, indexing="ij")
    ring = np.stack([np.cos(around), between(0.65, 1) * np.sin(around), 0 * around], axis=-1)
    flat = (radius * ring - along[..., None] * [0, 0, 1]).reshape(-1, 3)

    def field(blob: float, layer: int) -> Array:
        return noise(flat, blob * radius, layer).reshape(along.shape)

    profile = 1 + 0.08 * field(3, 0) + between(0.005, 0.025) * field(0.7, 1)
    for n, place in enumerate(np.cumsum(between(0.3, 1.4, 30)) * radius):
        crest = along - place + 0.12 * radius * field(3, 2 + n) + rng.normal(0, 0.15) * radius * ring[..., n % 2]
        height = between(0.03, 0.25) * np.clip(0.6 + np.cos(around - between(0, 7)), 0, 1)
        profile -= height * np.exp(-((crest / (between(0.05, 0.16) * radius)) ** 2))
    to_end = np.minimum(np.minimum(along, length - along) / (between(0.5, 1.2) * radius), 1)
    points = radius * ring * (profile * np.sqrt(1.0001 - (1 - to_end) ** 2))[..., None]
    points[..., 2] = 0.1 * radius * field(0.9, 40) - along
    points[..., 0] += between(0.1, 0.8) * radius * np.sin(along / (between(2, 4) * radius) + between(0, 7))
    a = np.arange(along.size - 200)
    b = a // 200 * 200 + (a + 1) % 200
    return Surface.facing_out(points.reshape(-1, 3), np.concatenate([np.c_[a, b, a + 200], np.c_[b, b + 200, a + 200]]))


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
