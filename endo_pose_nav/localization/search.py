"""Finding where a frame fits when the tracker may be centimetres off."""

import math

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import DEG, MM, Array, separation
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.fits import Fit, Fits
from endo_pose_nav.localization.grids import COARSE, MEDIUM

EVIDENCE = 20.0  # log odds that one view gives for each unit of log misfit
_REACH = 3.5  # standard deviations
_MOST_STARTS = 32
_SPACING = 3.5 * MM
_SAME = np.array([1.5 * MM] * 3 + [6 * DEG] * 3)


def search(
    aligner: Aligner, firsts: list[Array], prior: Array, wall: float, covariance: Array, polish: int
) -> list[Fit]:
    """The few best distinct fits, best first. Each round looks more closely at fewer of them.

    They start from `firsts`, and with the orientation of the first of those at places in the lumen around it.
    They end with `polish` steps on the fine grid.
    """
    fits = aligner.start(_starts(aligner.scene, firsts, covariance), prior, wall, covariance)
    for survivors in (14, 6):
        aligner.improve(fits, COARSE, 2)
        fits = _best(fits, survivors)
    aligner.improve(fits, MEDIUM, 1)
    for survivors in (4, 3):
        aligner.settle(fits, MEDIUM)
        fits = _best(fits, survivors)
    for _ in range(polish):
        aligner.settle(fits)
    return sorted(fits.each(), key=lambda fit: cost(fit.misfit, fit.surprise))


def cost(misfit: float, surprise: float) -> float:
    """How unlikely a fit is, as a negative logarithm."""
    return EVIDENCE * math.log(misfit) + surprise / 2


def alike(a: Array, b: Array) -> bool:
    """Whether two poses are the same answer."""
    return separation(a, b, _SAME) < 1


def _starts(scene: Scene, firsts: list[Array], covariance: Array) -> Array:
    points, _ = scene.stations
    offsets = (points - firsts[0][:3, 3]) @ firsts[0][:3, :3]
    distances = np.einsum("ni,ni->n", offsets @ np.linalg.inv(covariance[:3, :3]), offsets)
    near = np.flatnonzero(distances < _REACH**2)
    left, starts = points[near[np.argsort(distances[near])]], list(firsts)
    while len(left) and len(starts) < _MOST_STARTS:
        starts.append(firsts[0].copy())
        starts[-1][:3, 3] = left[0]
        left = left[np.linalg.norm(left - left[0], axis=1) > _SPACING]
    return np.array(starts)


def _best(fits: Fits, most: int) -> Fits:
    kept: list[int] = []
    for row in np.argsort(list(map(cost, fits.misfits, fits.surprises))):
        if len(kept) < most and not any(alike(fits.poses[row], fits.poses[other]) for other in kept):
            kept.append(int(row))
    return fits.select(kept)
