"""Smooth random fields in space and in time."""

from functools import partial

import numpy as np
from scipy import ndimage

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.jit import compiled

_CELLS = 64
_GRAIN = 2.0  # cells


class SolidNoise:
    """A field of unit variance that fills space, so that a wall needs no texture coordinates."""

    def __init__(self, rng: np.random.Generator) -> None:
        volume = ndimage.gaussian_filter(rng.standard_normal((_CELLS,) * 3), _GRAIN, mode="wrap")
        self._volume = ((volume - volume.mean()) / volume.std()).astype(np.float32)

    def __call__(self, points: Array, size: float, layer: int = 0) -> Array:
        """The field at points (n, 3), with blobs about `size` across. Each layer is independent of the others."""
        return _trilinear(self._volume, points.astype(np.float32), 3 * _GRAIN / size, 17.3 * layer)


def wander(rng: np.random.Generator, times: Array, period: float, count: int) -> Array:
    """`count` smooth signals (len(times), count) of unit variance that change over about `period`."""
    rates = rng.uniform(0.3, 1.7, (6, count)) * 2 * np.pi / period
    return np.sin(times[:, None, None] * rates + rng.uniform(0, 2 * np.pi, rates.shape)).sum(axis=1) / np.sqrt(3)


@partial(compiled, nogil=True, fastmath=True)
def _trilinear(volume: Array, points: Array, scale: float, shift: float) -> Array:
    values = np.zeros(len(points), np.float32)
    wrap = _CELLS - 1
    for n in range(len(points)):
        x, y, z = points[n, 0] * scale + shift, points[n, 1] * scale + 2 * shift, points[n, 2] * scale + 3 * shift
        i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
        for a in range(2):
            for b in range(2):
                weight = abs(x - i - 1 + a) * abs(y - j - 1 + b)
                row = (i + a) & wrap, (j + b) & wrap
                near, far = volume[row[0], row[1], k & wrap], volume[row[0], row[1], (k + 1) & wrap]
                values[n] += weight * (near + (z - k) * (far - near))
    return values
