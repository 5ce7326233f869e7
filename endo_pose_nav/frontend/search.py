"""Finding where a frame fits when the tracker may be centimetres off."""

import math

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.fits import Fit, Fits
from endo_pose_nav.frontend.pyramid import COARSE, MEDIUM
from endo_pose_nav.geometry.poses import DEG, MM, Array, retract, separation

EVIDENCE = 20.0  # log odds that one view gives for each unit of mismatch
_PEAK, _RIGHT = 1.5, 0.03
_REACH = 4.2  # standard deviations
_SPACING = 3.5 * MM
_ALONG = np.array([-7.5, -5, -2.5, 2.5, 5, 7.5]) * MM
_SAME = np.array([1.5 * MM] * 3 + [6 * DEG] * 3)


def search(
    aligner: Aligner, firsts: list[Array], prior: Array, wall: float, covariance: Array, starts: int, polish: int
) -> list[Fit]:
    """The few best distinct fits, best first. Each round looks more closely at fewer of them.

    They start from `firsts`, and with the orientation of the first of those at places in the lumen around it, `starts`
    in all. They end with `polish` steps on the fine grid. More than one adds starts along the winner's tube,
    and at the prior.
    """
    fits = aligner.start(_starts(aligner.scene, firsts, covariance, starts), prior, wall, covariance)
    for survivors in (14, 6):
        aligner.improve(fits, COARSE, 2)
        fits = _best(fits, survivors)
    aligner.improve(fits, MEDIUM, 1)
    for survivors in (4, 3):
        aligner.settle(fits, MEDIUM)
        fits = _best(fits, survivors)
    if polish > 1:  # coarse grids cannot tell one ring of a tube from the next
        along = [retract(fits.poses[0], np.append(fits.axes[0] * step, np.zeros(3))) for step in _ALONG]
        fits = aligner.start(np.array([*fits.poses, *along, prior]), prior, wall, covariance)
        aligner.improve(fits, MEDIUM, 2)
        fits.poses[-1] = prior  # which may be right already
    for left in reversed(range(polish)):
        aligner.settle(fits)
        fits = _best(fits, 3 + left)
    return fits.each()


def cost(fit: Fit, surprise: float | None = None) -> float:
    """How unlikely a fit is, as a negative logarithm, with its own distance from the prior or with another.

    The prior has a peak: where a pose is nearly right in five directions, it is likely to be so in the sixth.
    """
    surprise = fit.surprise if surprise is None else surprise
    return EVIDENCE * fit.mismatch + surprise / 2 + _PEAK * math.log(min(surprise + _RIGHT, 1))


def alike(a: Array, b: Array) -> bool:
    """Whether two poses are the same answer."""
    return separation(a, b, _SAME) < 1


def _starts(scene: Scene, firsts: list[Array], covariance: Array, most: int) -> Array:
    points, _ = scene.stations
    offsets = (points - firsts[0][:3, 3]) @ firsts[0][:3, :3]
    distances = np.einsum("ni,ni->n", offsets @ np.linalg.inv(covariance[:3, :3]), offsets)
    near = np.flatnonzero(distances < _REACH**2)
    left, starts = points[near[np.argsort(distances[near])]], list(firsts)
    while len(left) and len(starts) < most:
        starts.append(firsts[0].copy())
        starts[-1][:3, 3] = left[0]
        left = left[np.linalg.norm(left - left[0], axis=1) > _SPACING]
    return np.array(starts)


def _best(fits: Fits, most: int) -> Fits:
    kept: list[int] = []
    for row in np.argsort(list(map(cost, fits.each()))):
        if len(kept) < most and not any(alike(fits.poses[row], fits.poses[other]) for other in kept):
            kept.append(int(row))
    return fits.select(kept)
