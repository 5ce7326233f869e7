"""Carrying the pose through a gap in the tracker, on the video alone."""

from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes, step_between
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.estimate import Estimate
from endo_pose_nav.localization.grids import MEDIUM
from endo_pose_nav.localization.hypotheses import Hypothesis
from endo_pose_nav.localization.viewer import Sight

_SPEED = np.array([15 * MM] * 3 + [40 * DEG] * 3 + [0.0])  # a second: how fast a scope is driven
_FASTEST = 2.0  # times that
_OBSTRUCTED = 1.3  # times the recent misfit
_WALL_VARIANCE = np.diag([0.0] * 6 + [(0.05 * MM) ** 2])


@dataclass(frozen=True)
class Bridge:
    """The latest pose known, and the frame from which PRISM's motion leads on to the next."""

    began: float
    stamp: float
    pose: Array
    inherited: Array  # (6, 6) covariance along the pose's axes when the tracker fell silent
    wall: float
    misfit: float  # of a fit that can be trusted
    added: Array  # (6, 6) covariance gained since
    sight: Sight | None  # the frame at `stamp`
    carried: Array | None = None  # where PRISM puts a later frame that the aligner could not place

    @classmethod
    def after(cls, estimate: Estimate, leader: Hypothesis, sight: Sight | None) -> "Bridge | None":
        """The bridge from an estimate that had the tracker, if that has a pose."""
        if estimate.pose is None or estimate.covariance is None:
            return None
        to_ct = both_axes(estimate.pose)
        inherited, wall = to_ct.T @ estimate.covariance @ to_ct, leader.correction.wall
        stamp, added = estimate.stamp, np.zeros((6, 6))
        return cls(stamp, stamp, estimate.pose, inherited, wall, leader.usual_misfit, added, sight)

    def covariance(self, stamp: float) -> Array:
        """Of `pose` as the camera's pose at that time."""
        return self.inherited + self._prior(stamp)[:6, :6]

    def crossed(self, sight: Sight, aligner: Aligner, guess: Array | None) -> "Bridge":
        """One frame further on. `guess` is PRISM's pose for it, which the aligner then refines if it can."""
        stamp = sight.frame.stamp
        prior = self._prior(stamp) + np.diag((_SPEED / 30) ** 2)
        if guess is not None and (step_between(self.pose, guess) ** 2 > _FASTEST**2 * prior.diagonal()[:6]).any():
            guess = None
        start = self.pose if guess is None else guess
        fits = aligner.start(start[None], start, self.wall, prior)
        aligner.improve(fits, MEDIUM, 1)
        aligner.settle(fits, MEDIUM)
        aligner.settle(fits)
        (fit,) = fits.each()
        if not fit.explains or fit.misfit > _OBSTRUCTED * self.misfit:
            return replace(self, carried=guess) if fit.explains and guess is not None else self
        added = np.linalg.inv(fit.information + fits.prior_information[0])[:6, :6]
        misfit = (3 * self.misfit + fit.misfit) / 4
        return replace(self, stamp=stamp, pose=fit.pose, added=added, misfit=misfit, sight=sight, carried=None)

    def _prior(self, stamp: float) -> Array:
        return np.pad(self.added, (0, 1)) + np.diag((_SPEED * (stamp - self.stamp)) ** 2) + _WALL_VARIANCE
