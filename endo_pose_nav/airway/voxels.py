"""The lumen as a grid of voxels."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import MM, Array, exp

_FINEST = 0.7 * MM
_AXES = exp([0.09, 0.13, 0.05])  # askew, since thinning can eat up a whole tube that runs exactly along the grid
_MOST = 30e6  # voxels: thinning takes a time in proportion


class Voxels(NamedTuple):
    """A grid whose axes are not the scan's."""

    inside: Array
    corner: Array  # along its own axes
    size: float

    def centres(self, indices: Array) -> Array:
        """Of voxels (n, 3), in `ct`."""
        return (self.corner + self.size * indices) @ _AXES.T


def voxelised(scene: Scene) -> Voxels:
    """Rays along each axis find the stretches inside. Two of the three must agree, so an open end spoils nothing."""
    vertices = scene.surface.vertices @ _AXES
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    size = max(_FINEST, float(np.prod(high - low) / _MOST) ** (1 / 3))
    corner, shape = low - 1.37 * size, np.ceil((high - low) / size).astype(int) + 4
    votes = np.zeros(shape, np.int8)
    for axis in range(3):
        across = np.delete(np.arange(3), axis)
        origins = np.tile(corner, (shape[across].prod(), 1))
        origins[:, across] += np.indices(shape[across]).reshape(2, -1).T * size
        rays, distances, enters = scene.crossings(origins @ _AXES.T, _AXES[:, axis])
        first = np.flatnonzero((rays[:-1] == rays[1:]) & enters[:-1] & ~enters[1:])
        steps = np.zeros((len(origins), shape[axis]), np.int8)
        for rows, step in ((first, 1), (first + 1, -1)):
            np.add.at(steps, (rays[rows], np.ceil(distances[rows] / size).astype(int)), step)
        votes += np.moveaxis(steps.cumsum(axis=1, dtype=np.int8).reshape(*shape[across], -1), -1, axis)
    return Voxels(votes >= 2, corner, size)
