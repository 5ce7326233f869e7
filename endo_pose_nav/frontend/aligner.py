"""Dense alignment of a frame to the airway, from many starts at once."""

from collections.abc import Sequence

import numpy as np

from endo_pose_nav.airway.scene import Hits, Scene
from endo_pose_nav.frontend import agreement
from endo_pose_nav.frontend.factors import DenseFactor, Factor
from endo_pose_nav.frontend.fits import Fits, times
from endo_pose_nav.frontend.pyramid import FINE, MEDIUM
from endo_pose_nav.frontend.residuals import FAR
from endo_pose_nav.geometry.poses import DEG, MM, Array, six

_PROBE_PRIOR = np.diag(np.append(six(10 * MM, 1 * DEG), 0.1 * MM) ** -2)  # keeps the probe from turning


class Aligner:
    """Gauss-Newton on the sum of one frame's factors.

    The leading factor alone says how well a pose fits, so that frames with and without the others can be compared, and
    a network that sees an airway in anything cannot vouch for a pose. The others join on the fine grid.
    """

    def __init__(self, scene: Scene, leading: DenseFactor, others: Sequence[Factor] = ()) -> None:
        self.scene, self.leading, self.parameters = scene, leading, leading.parameters
        self.factors: list[Factor] = [leading, *others]
        self.longest_step = six(self.parameters.reach_mm * MM, self.parameters.reach_deg * DEG)

    def start(self, poses: Array, prior_poses: Array, prior_walls: Array | float, prior_covariances: Array) -> Fits:
        """Fits that begin at `poses` (k, 4, 4), held to one prior or to one each."""
        k = len(poses)
        walls = np.full(k, prior_walls)
        return Fits(
            poses=poses.copy(),
            walls=walls.copy(),
            information=np.zeros((k, 7, 7)),
            information_vectors=np.zeros((k, 7)),
            misfits=np.zeros(k),
            curvatures=np.zeros(k),
            axes=np.zeros((k, 3)),
            mahalanobis=np.zeros(k),
            lights=np.array([[factor.light_prior.mean for factor in self.factors]] * k),
            ranges=np.zeros(k),
            agreements=np.zeros((k, len(agreement.NAMES))),
            prior_poses=np.full((k, 4, 4), prior_poses),
            prior_walls=walls,
            prior_information=np.full((k, 7, 7), np.linalg.inv(prior_covariances)),
        )

    def improve(self, fits: Fits, level: int, steps: int) -> None:
        """Take Gauss-Newton steps on one grid."""
        for _ in range(steps):
            self._keep_inside(fits)
            self._linearize(fits, level)
            fits.step(self.longest_step, self.parameters.overshoot)

    def settle(self, fits: Fits, level: int = FINE) -> None:
        """Take one step that also works along a tube, and leave an information that is fit for a filter.

        Along a tube the derivatives mislead: the CT's own roughness, which the video does not share, poses as
        information, and the fit sticks or creeps backwards. The misfit itself does not. So along the weakest direction
        a parabola through the misfits here and to either side takes the derivatives' place.
        """
        self._keep_inside(fits)
        hits, p = self._linearize(fits, level), self.parameters
        ranges = np.sort(hits.ranges[:, ::16])
        fits.ranges = ranges[:, ranges.shape[1] // 2].clip(p.wall_margin_mm * MM, FAR).astype(float)
        if level == FINE:
            fits.agreements = self.leading.agreements(hits, fits.lights[:, 0])
        covariance = np.linalg.inv(fits.information + _PROBE_PRIOR)
        variances, axes = np.linalg.eigh(covariance[:, :3, :3])
        axis = np.zeros((len(fits), 7))
        axis[:, :3] = axes[:, :, -1]
        weakest = times(covariance, axis) / variances[:, -1:]  # all seven unknowns, for a unit step along the axis

        sides, probe = (1, -1) if level == MEDIUM else (1, -1, 0), p.probe * fits.ranges[:, None]
        probes = fits.select(list(range(len(fits))) * len(sides))
        probes.retract(np.concatenate([side * probe * weakest for side in sides]))
        self._linearize(probes, MEDIUM)
        ahead, behind, here = np.append(probes.misfits, fits.misfits).reshape(-1, len(fits), 1)[:3]
        slope, bend = (ahead - behind) / 2, ahead + behind - 2 * here
        stiffness = np.maximum(np.maximum(bend, np.abs(slope)), p.aliasing / 2)  # on a flank, go one probe
        flat = p.aliasing / np.exp(here)  # the less else is unexplained, the more the aliasing moves the log misfit

        along = times(fits.information, weakest)
        old = along / ((along * weakest).sum(axis=1, keepdims=True) + 1e-9)
        samples = p.probe_samples * self.leading.weight
        new = axis * samples * stiffness**3 / (stiffness**2 + flat**2) / probe**2
        asked = (fits.information_vectors * weakest).sum(axis=1, keepdims=True)
        fits.information_vectors -= old * asked + new * probe * slope / stiffness
        fits.information += new[:, :, None] * axis[:, None, :] - old[:, :, None] * along[:, None, :]
        fits.curvatures, fits.axes = bend[:, 0], axis[:, :3]
        fits.step(self.longest_step)

    def _keep_inside(self, fits: Fits) -> None:
        fits.poses[:, :3, 3] = self.scene.pushed_inside(fits.poses[:, :3, 3], self.parameters.wall_margin_mm * MM)

    def _linearize(self, fits: Fits, level: int) -> Hits:
        hits = self.scene.cast(fits.poses, self.leading.pyramid.grids[level].rays)
        factors = self.factors if level == FINE else self.factors[:1]
        first, *others = (f.linearize(level, hits, fits.walls, fits.lights[:, n]) for n, f in enumerate(factors))
        fits.information, fits.information_vectors, fits.misfits = first
        for other in others:
            fits.information += other.information
            fits.information_vectors += other.information_vectors
        return hits
