"""Evidence about the pose, brought into the one form that the aligner compares with the airway."""

from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import LIGHT_SETBACK
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.localization.grids import FINE, Pyramid

_CLIPPED = 246
_BLACK = 6.0  # added before the logarithm, so that noise in the dark counts for little
_SHADING = np.array([-0.7, 0.05, 0.35]), np.array([0.3, 0.15, 0.2])
_DEPTH = np.array([1.0, 0.0, 0.0]), np.array([0.25, 0.15, 0.15]), 0.2  # a network's errors are alike over wide parts


class Cue(NamedTuple):
    """Logarithms on each grid, NaN where invalid, which are taken to follow

    a log(range + setback) + b log(range + setback)^2 + c log(|cos| + DIFFUSE) + a gain and a vignette.

    The coefficients are solved in each frame; `expected` and `spread` are the prior of a, b and c.
    """

    values: list[Array]
    setback: float
    expected: Array
    spread: Array
    trust: float = 1.0  # how much its samples count, beside the shading's


def shading_cue(image: Array, pyramid: Pyramid) -> Cue | None:
    """The frame's brightness, or None if most of it is blown out."""
    cells = np.ascontiguousarray(pyramid.window.shrink(image).transpose(2, 0, 1))
    inside = pyramid.grids[FINE].rows >= 0
    clipped = (cells >= _CLIPPED) & inside
    shares = np.count_nonzero(clipped, axis=(1, 2)) / max(inside.sum(), 1)
    usable = shares <= shares.min() + 0.05
    valid = inside & ~clipped[usable].any(axis=0)
    if valid.sum() <= 0.2 * inside.sum():
        return None
    logs = np.log(cells[usable] + np.float32(_BLACK))
    values = np.where(valid, np.einsum("c,cyx->yx", _plainest_mix(logs, valid), logs), np.float32(np.nan))
    return Cue(pyramid.levels(values), LIGHT_SETBACK, *_SHADING)


def _plainest_mix(logs: Array, valid: Array) -> Array:
    """Weights for the colour channels that sum to one and leave the least fine detail.

    Shading is common to all channels and so stays. Vessels, stains and noise are not, and mostly cancel.
    """
    steps = ((logs[:, ::2, 1:] - logs[:, ::2, :-1]) * (valid[::2, 1:] & valid[::2, :-1])).reshape(len(logs), -1)
    scatter = (steps / (np.sqrt((steps**2).sum(axis=0)) + 0.01)) @ steps.T  # edges must not outvote texture
    weights = np.linalg.solve(scatter + (0.02 * scatter.trace() + 1e-6) * np.eye(len(logs)), np.ones(len(logs)))
    return (weights / weights.sum()).astype(np.float32)


def depth_cue(depth: Array, pyramid: Pyramid) -> Cue:
    """Depth along z, of unknown scale, over the field's window at any size."""
    values = cv2.resize(np.log(depth), (pyramid.window.size,) * 2, interpolation=cv2.INTER_AREA)
    fine = pyramid.grids[FINE]
    values[fine.rows < 0] = np.nan
    values[fine.rows >= 0] -= np.log(fine.rays[:, 2])  # from depth along z to range
    return Cue(pyramid.levels(values), 0.0, *_DEPTH)
