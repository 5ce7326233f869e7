"""How well a frame's detail agrees with the airway's, band by band.

The misfit counts everything in the picture that the airway lacks, vessels and highlights too. These measures ask
whether what the airway does predict is there, which depends far less on the tissue and the scope.
"""

import cv2
import numpy as np

from endo_pose_nav.frontend.residuals import log_terms
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.jit import loop

_BLURS = 0.65, 1.3, 2.6  # cells; each band lies between two of them
NAMES = [f"{band} {name}" for band in ("fine", "coarse") for name in ("correlation", "relief", "edges", "detail")]


def agreement(
    ranges: Array, normals: Array, index: Array, rays: Array, values: Array, setback: float, lights: Array
) -> Array:
    """For each band, four measures, as `_measures` defines them."""
    layers = _layers(ranges, normals, index, rays, values, setback, lights)
    blurred = [cv2.GaussianBlur(layers, (2 * round(2 * blur) + 1,) * 2, blur) for blur in _BLURS]
    return np.array([*_measures(layers, *blurred[:2], lights[2]), *_measures(layers, *blurred[1:], lights[2])])


@loop
def _layers(
    ranges: Array, normals: Array, index: Array, rays: Array, values: Array, setback: float, lights: Array
) -> Array:
    """The picture, the model's part that follows the range, the wall's angle to the light, and a one; or all zero."""
    layers = np.zeros((len(index), len(index), 4), np.float32)
    for y in range(len(index)):
        for x in range(len(index)):
            i = index[y, x]
            if i >= 0 and not np.isnan(values[y, x]):
                far, facing = log_terms(ranges, normals, rays, i, setback)
                layers[y, x, 0], layers[y, x, 1] = values[y, x], (lights[0] + lights[1] * far) * far
                layers[y, x, 2], layers[y, x, 3] = facing, 1
    return layers


@loop
def _measures(layers: Array, sharp: Array, soft: Array, relief: float) -> tuple[float, float, float, float]:
    """Of the band between two blurs.

    The correlation is the picture's with the whole model. The relief is its partial correlation with the wall's angle,
    given the range: any tube darkens towards its end, but only the right one has its bumps in the same places. The
    edges are the log residual where the model has most detail, and the detail is the log of the picture's own.
    """
    band, count = np.empty((3, layers.size // 4), np.float32), 0
    for y in range(len(layers)):
        for x in range(len(layers)):
            if layers[y, x, 3]:
                for n in range(3):
                    band[n, count] = sharp[y, x, n] / sharp[y, x, 3] - soft[y, x, n] / soft[y, x, 3]
                count += 1
    if not count:
        return 0.0, 0.0, 0.0, 0.0
    picture, by_range, facing = band[0, :count], band[1, :count], band[2, :count]
    model, power = by_range + np.float32(relief) * facing, (by_range**2).sum() + np.float32(1e-9)
    partial = _correlation(
        picture - by_range * ((picture * by_range).sum() / power),
        facing - by_range * ((facing * by_range).sum() / power),
    )
    edges = np.log((np.abs(model * (picture - model)).sum() + 1e-9) / ((model**2).sum() + 1e-9))
    return np.arctanh(_correlation(picture, model)), partial, edges, np.log(np.abs(picture).mean() + 1e-9)


@loop
def _correlation(a: Array, b: Array) -> float:
    """With large values compressed to their square roots, so that a few edges do not outvote the rest."""
    usual_a, usual_b = np.abs(a).mean() + np.float32(1e-9), np.abs(b).mean() + np.float32(1e-9)
    a, b = a / np.sqrt(np.abs(a) + usual_a), b / np.sqrt(np.abs(b) + usual_b)
    return (a * b).sum() / (np.sqrt((a * a).sum() * (b * b).sum()) + 1e-3)
