"""Factors: each kind of evidence about the pose, behind one method that linearizes it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import LIGHT_SETBACK
from endo_pose_nav.airway.scene import Hits
from endo_pose_nav.config.parameters import AlignerParameters
from endo_pose_nav.frontend import residuals
from endo_pose_nav.frontend.agreement import agreement
from endo_pose_nav.frontend.pyramid import FINE, Pyramid
from endo_pose_nav.geometry.poses import MM, Array

BLACK, CLIPPED = 6.0, 246  # 8-bit levels. The first is added before a logarithm, so that noise in the dark stays small
_BRIGHT = 200
# The mean and the spread of a, b and c in `DenseFactor`.
_SHADING = residuals.light_prior([-0.7, 0.05, 0.35], [0.3, 0.15, 0.2])
_DEPTH = residuals.light_prior([1.0, 0.0, 0.0], [0.25, 0.15, 0.15])


class Linearization(NamedTuple):
    """A factor's normal equations for the seven unknowns of each of k fits."""

    information: Array  # (k, 7, 7)
    information_vectors: Array  # (k, 7)
    misfits: Array  # (k,) as in `Fit`


class Factor(Protocol):
    """Evidence about the pose in one frame."""

    @property
    def light_prior(self) -> residuals.LightPrior:
        """The prior of its own unknowns."""

    def linearize(self, level: int, hits: Hits, walls: Array, lights: Array) -> Linearization:
        """At k poses, from which one of the pyramid's grids has those hits. It updates its own `lights` (k, 7)."""


@dataclass(frozen=True)
class DenseFactor:
    """Logarithms on each grid, NaN where invalid, which are taken to follow

    a log(range + setback) + b log(range + setback)^2 + c log(|cos| + DIFFUSE) + a gain and a vignette.

    The coefficients, or lights, are solved with the pose and then marginalized out.
    """

    pyramid: Pyramid
    values: list[Array]
    setback: float
    light_prior: residuals.LightPrior
    weight: float  # of its samples
    parameters: AlignerParameters

    def linearize(self, level: int, hits: Hits, walls: Array, lights: Array) -> Linearization:
        """See `Factor`."""
        grid, p = self.pyramid.grids[level], self.parameters
        samples = p.samples * self.weight * (len(grid.rows) / self.pyramid.window.size) ** 0.6
        equations = residuals.normal_equations(
            *hits, *grid, self.values[level], self.setback, *self.light_prior,
            samples, p.wall_roughness_mm * MM, p.outlier_scale, walls, lights,
        )  # fmt: skip
        return Linearization(*equations)

    def agreements(self, hits: Hits, lights: Array) -> Array:
        """For each of k poses with those hits on the fine grid."""
        (rows, rays, _), values = self.pyramid.grids[FINE], self.values[FINE]
        each = zip(*hits, lights, strict=True)
        return np.array([agreement(r, n, rows, rays, values, self.setback, light) for r, n, light in each])


def shading_factor(
    cells: Array, pyramid: Pyramid, occluded: Callable[[Array, Array], Array], parameters: AlignerParameters
) -> DenseFactor:
    """The brightness of a frame's cells (n, n, 3). Its weight is the share of the field that is not `occluded`."""
    cells = np.ascontiguousarray(cells.transpose(2, 0, 1))
    inside = pyramid.grids[FINE].rows >= 0
    logs = np.log(cells + np.float32(BLACK))
    hidden = occluded(logs, inside)
    valid = inside & ~_restore_clipped(logs, cells, inside) & ~hidden
    values = np.where(valid, np.einsum("c,cyx->yx", _plainest_mix(logs, valid), logs), np.float32(np.nan))
    weight = 1 - hidden.sum() / inside.sum()
    return DenseFactor(pyramid, pyramid.levels(values), LIGHT_SETBACK, _SHADING, weight, parameters)


def depth_factor(
    depth: Array, pyramid: Pyramid, shading: DenseFactor | None, parameters: AlignerParameters
) -> DenseFactor:
    """Depth along z, of unknown scale, over the field's window at any size. It is left out where the shading is."""
    values = cv2.resize(np.log(depth), (pyramid.window.size,) * 2, interpolation=cv2.INTER_AREA)
    fine = pyramid.grids[FINE]
    values[fine.rows < 0] = np.nan
    values[fine.rows >= 0] -= np.log(fine.rays[:, 2])  # from depth along z to range
    if shading:
        values[np.isnan(shading.values[FINE])] = np.nan
    weight = parameters.depth_weight if shading else 1.0
    return DenseFactor(pyramid, pyramid.levels(values), 0.0, _DEPTH, weight, parameters)


def _restore_clipped(logs: Array, cells: Array, inside: Array) -> Array:
    """Continue each blown-out channel from the next darker one. Returns where even the darkest is blown out."""
    clipped = (cells >= CLIPPED) & inside
    order = np.argsort(np.count_nonzero(clipped, axis=(1, 2)))
    for darker, brighter in pairwise(order):
        if clipped[brighter].any():
            ratios = (logs[brighter] - logs[darker])[inside & ~clipped[brighter] & (cells[brighter] > _BRIGHT)]
            least = logs[brighter].max() - logs[darker][clipped[brighter]].min()
            ratio = np.median(ratios) if len(ratios) > 5 else least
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
