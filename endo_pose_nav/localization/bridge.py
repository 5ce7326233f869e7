"""Carrying the pose through a gap in the tracker, on the video alone."""

from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.estimate import Estimate
from endo_pose_nav.localization.grids import MEDIUM
from endo_pose_nav.localization.hypotheses import Hypothesis

_SPEED = np.array([15 * MM] * 3 + [40 * DEG] * 3 + [0.0])  # a second: how fast a scope is driven
_OBSTRUCTED = 1.3  # times the recent misfit
_WALL_VARIANCE = np.diag([0.0] * 6 + [(0.05 * MM) ** 2])


@dataclass(frozen=True)
class Bridge:
    """The latest pose known, from which the next frame's fit starts."""

    began: float
    stamp: float
    pose: Array
    inherited: Array  # (6, 6) covariance along the pose's axes when the tracker fell silent
    wall: float
    misfit: float  # of a fit that can be trusted
    added: Array  # (6, 6) covariance gained since

    @classmethod
    def after(cls, estimate: Estimate, leader: Hypothesis) -> "Bridge | None":
        """The bridge from an estimate that had the tracker, if that has a pose."""
        if estimate.pose is None or estimate.covariance is None:
            return None
        to_ct = both_axes(estimate.pose)
        inherited, wall = to_ct.T @ estimate.covariance @ to_ct, leader.correction.wall
        return cls(
            estimate.stamp, estimate.stamp, estimate.pose, inherited, wall, leader.usual_misfit, np.zeros((6, 6))
        )

    def covariance(self, stamp: float) -> Array:
        """Of `pose` as the camera's pose at that time."""
        return self.inherited + self._prior(stamp)[:6, :6]

    def crossed(self, stamp: float, aligner: Aligner) -> "Bridge":
        """One frame further on; unchanged if that frame does not fit."""
        prior = self._prior(stamp) + np.diag((_SPEED / 30) ** 2)
        fits = aligner.start(self.pose[None], self.pose, self.wall, prior)
        aligner.improve(fits, MEDIUM, 1)
        aligner.settle(fits, MEDIUM)
        aligner.settle(fits)
        (fit,) = fits.each()
        if not fit.explains or fit.misfit > _OBSTRUCTED * self.misfit:
            return self
        added = np.linalg.inv(fit.information + fits.prior_information[0])[:6, :6]
        return replace(self, stamp=stamp, pose=fit.pose, added=added, misfit=(3 * self.misfit + fit.misfit) / 4)

    def _prior(self, stamp: float) -> Array:
        return np.pad(self.added, (0, 1)) + np.diag((_SPEED * (stamp - self.stamp)) ** 2) + _WALL_VARIANCE
