"""Finding where a frame fits when the prior may be centimetres off."""

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.parameters import EstimatorParameters
from endo_pose_nav.frontend import agreement
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.fits import Fit, Fits
from endo_pose_nav.frontend.pyramid import COARSE, MEDIUM
from endo_pose_nav.geometry.poses import MM, Array, retract, separation

_REACH = 4.2  # standard deviations
_KEPT = 3  # fits
_RELIEF = agreement.NAMES.index("fine relief")


def search(
    aligner: Aligner, hints: list[Array], prior: tuple[Array, float, Array], parameters: EstimatorParameters,
    shell: int = 0, polish: int = 1,
) -> list[Fit]:  # fmt: skip
    """The few best distinct fits, best first. Each round looks more closely at fewer of them.

    The prior is a pose, a wall offset and their covariance. The fits start from that pose, from the hints, and with its
    orientation at places in the lumen around it: the nearest in shell 0, the next nearest in shell 1, and so on.
    They end with `polish` steps on the fine grid. More than one adds starts along the winner's tube, and at the prior.
    """
    count, spacing = parameters.search.starts, parameters.aligner.reach_mm * MM
    stations = _stations(aligner.scene, prior[0], prior[2], spacing, (shell + 1) * count)[shell * count :]
    fits = aligner.start(np.array([prior[0], *hints, *stations]), *prior)
    for survivors in (count // 2, 2 * _KEPT):
        aligner.improve(fits, COARSE, 2)
        fits = _best(fits, max(survivors, 1), parameters)
    aligner.improve(fits, MEDIUM, 1)
    for survivors in (_KEPT + 1, _KEPT):
        aligner.settle(fits, MEDIUM)
        fits = _best(fits, survivors, parameters)
    if polish > 1:  # coarse grids cannot tell one ring of a tube from the next
        step = np.append(fits.axes[0] * 2 * parameters.aligner.probe * fits.ranges[0], np.zeros(3))
        along = [retract(fits.poses[0], n * step) for n in (-3, -2, -1, 1, 2, 3)]
        fits = aligner.start(np.array([*fits.poses, *along, prior[0]]), *prior)
        aligner.improve(fits, MEDIUM, 2)
        fits.poses[-1] = prior[0]  # which may be right already
        fits = _best(fits, len(fits), parameters)
    for left in reversed(range(polish)):
        aligner.settle(fits)
        fits = _best(fits, _KEPT + left, parameters)
    return fits.each()


def _stations(scene: Scene, centre: Array, covariance: Array, spacing: float, most: int) -> list[Array]:
    """Poses along the middle of the lumen with the centre's orientation, nearest first."""
    points, _ = scene.stations
    offsets = (points - centre[:3, 3]) @ centre[:3, :3]
    distances = np.einsum("ni,ni->n", offsets @ np.linalg.inv(covariance[:3, :3]), offsets)
    near = np.flatnonzero(distances < _REACH**2)
    left, poses = points[near[np.argsort(distances[near])]], list[Array]()
    while len(left) and len(poses) < most:
        poses.append(centre.copy())
        poses[-1][:3, 3] = left[0]
        left = left[np.linalg.norm(left - left[0], axis=1) > spacing]
    return poses


def _best(fits: Fits, most: int, parameters: EstimatorParameters) -> Fits:
    kept: list[int] = []
    same, relief = parameters.hypotheses.same, fits.agreements[:, _RELIEF]  # which is zero before the fine grid
    for row in np.argsort(parameters.aligner.probe_samples * (fits.misfits - relief) + fits.mahalanobis):
        if len(kept) < most and all(separation(fits.poses[row], fits.poses[other], same) > 1 for other in kept):
            kept.append(int(row))
    return fits.select(kept)
