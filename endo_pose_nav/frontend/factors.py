"""Evidence about the pose, brought into the one form that the aligner compares with the airway."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import LIGHT_SETBACK
from endo_pose_nav.frontend.occlusion import OcclusionMask
from endo_pose_nav.frontend.pyramid import FINE, Pyramid
from endo_pose_nav.geometry.poses import Array

_BRIGHT, _CLIPPED = 200, 246
BLACK = 6.0  # added before the logarithm, so that noise in the dark counts for little
_SHADING = np.array([-0.7, 0.05, 0.35]), np.array([0.3, 0.15, 0.2])
_DEPTH = np.array([1.0, 0.0, 0.0]), np.array([0.25, 0.15, 0.15])
_BESIDE_SHADING, _ALONE = 0.2, 0.7  # the trust in depth: a network's errors are alike over wide parts


class BlindError(Exception):
    """The frame says nothing about the pose. The message says why."""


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
    open: float = 1.0  # the share of the field that nothing hides


def shading_cue(stamp: float, cells: Array, pyramid: Pyramid, palette: OcclusionMask) -> Cue:
    """The brightness of a frame's cells (n, n, 3), where they show the wall."""
    cells = np.ascontiguousarray(cells.transpose(2, 0, 1))
    inside = pyramid.grids[FINE].rows >= 0
    logs = np.log(cells + np.float32(BLACK))
    hidden = palette.hidden(stamp, logs, inside)
    valid = inside & ~_restore_clipped(logs, cells, inside)
    if valid.sum() <= 0.2 * inside.sum():
        raise BlindError("the picture is blown out")
    valid &= ~hidden
    values = np.where(valid, np.einsum("c,cyx->yx", _plainest_mix(logs, valid), logs), np.float32(np.nan))
    return Cue(pyramid.levels(values), LIGHT_SETBACK, *_SHADING, open=1 - hidden.sum() / inside.sum())


def _restore_clipped(logs: Array, cells: Array, inside: Array) -> Array:
    """Continue each blown-out channel from the next darker one. Returns where even the darkest is blown out."""
    clipped = (cells >= _CLIPPED) & inside
    order = np.argsort(np.count_nonzero(clipped, axis=(1, 2)))
    for darker, brighter in pairwise(order):
        if clipped[brighter].any():
            ratios = (logs[brighter] - logs[darker])[inside & ~clipped[brighter] & (cells[brighter] > _BRIGHT)]
            ratio = (
                np.median(ratios) if len(ratios) > 5 else logs[brighter].max() - logs[darker][clipped[brighter]].min()
            )
            np.maximum(logs[brighter], logs[darker] + ratio, out=logs[brighter], where=clipped[brighter])
    return clipped[order[0]]


def _plainest_mix(logs: Array, valid: Array) -> Array:
    """Weights for the colour channels that sum to one and leave the least fine detail.

    Shading is common to all channels and so stays. Vessels, stains and noise are not, and mostly cancel.
    """
    steps = ((logs[:, ::2, 1:] - logs[:, ::2, :-1]) * (valid[::2, 1:] & valid[::2, :-1])).reshape(len(logs), -1)
    scatter = (steps / (np.sqrt((steps**2).sum(axis=0)) + 0.01)) @ steps.T  # edges must not outvote texture
    weights = np.linalg.solve(scatter + (0.02 * scatter.trace() + 1e-6) * np.eye(len(logs)), np.ones(len(logs)))
    return (weights / weights.sum()).astype(np.float32)


def depth_cue(depth: Array, pyramid: Pyramid, shading: Cue | None) -> Cue:
    """Depth along z, of unknown scale, over the field's window at any size. It is left out where the shading is."""
    values = cv2.resize(np.log(depth), (pyramid.window.size,) * 2, interpolation=cv2.INTER_AREA)
    fine = pyramid.grids[FINE]
    values[fine.rows < 0] = np.nan
    values[fine.rows >= 0] -= np.log(fine.rays[:, 2])  # from depth along z to range
    if shading:
        values[np.isnan(shading.values[FINE])] = np.nan
    return Cue(pyramid.levels(values), 0.0, *_DEPTH, _BESIDE_SHADING if shading else _ALONE)
