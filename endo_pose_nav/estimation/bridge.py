"""Carrying the pose through a gap in the tracker, on the video alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.estimation.clarity import CLEAR, Usual
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.frontend import Sight
from endo_pose_nav.frontend.pyramid import MEDIUM
from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes, local_coordinates, retract
from endo_pose_nav.integrity.estimate import Estimate

_SPEED = np.array([15 * MM] * 3 + [40 * DEG] * 3 + [0.0])  # a second: how fast a scope is driven
_FASTEST = 2.0  # times that
_STEADY, _GLIDE = 0.15, 0.6  # s over which the velocity is averaged, and for which it is taken to last
_NONE = np.zeros((6, 6))
_WALL_VARIANCE = np.diag([0.0] * 6 + [(0.05 * MM) ** 2])


@dataclass(frozen=True)
class Bridge:
    """The latest pose known, and the frame from which PRISM's motion leads on to the next."""

    began: float
    stamp: float
    pose: Array
    inherited: Array  # (6, 6) covariance along the pose's axes when the tracker fell silent
    wall: float
    usual: Usual
    velocity: Array  # (6,) along the pose's axes
    added: Array  # (6, 6) covariance gained since
    sight: Sight | None  # the frame at `stamp`
    carried: Array | None = None  # where PRISM puts a later frame that the aligner could not place

    @classmethod
    def after(
        cls, before: "Bridge | None", estimate: Estimate, wall: float, usual: Usual, sight: Sight | None
    ) -> "Bridge | None":
        """The bridge from an estimate that had the tracker, if that has a pose."""
        stamp, pose = estimate.stamp, estimate.pose
        if pose is None or estimate.covariance is None:
            return None
        to_ct = both_axes(pose)
        velocity = before._velocity_to(stamp, pose) if before else np.zeros(6)
        return cls(stamp, stamp, pose, to_ct.T @ estimate.covariance @ to_ct, wall, usual, velocity, _NONE, sight)

    def at(self, stamp: float) -> Array:
        """The camera's pose at a time for which no frame has been placed."""
        if self.carried is not None:
            return self.carried
        return retract(self.pose, self.velocity * _GLIDE * -math.expm1(min(self.stamp - stamp, 0) / _GLIDE))

    def covariance(self, stamp: float) -> Array:
        """Of the pose at that time."""
        return self.inherited + self._prior(stamp)[:6, :6]

    def crossed(self, sight: Sight, aligner: Aligner, guess: Array | None) -> "Bridge":
        """One frame further on. `guess` is PRISM's pose for it, which the aligner then refines if it can."""
        stamp = sight.frame.stamp
        prior = self._prior(stamp) + np.diag((_SPEED / 30) ** 2)
        if guess is not None and (local_coordinates(self.pose, guess) ** 2 > _FASTEST**2 * prior.diagonal()[:6]).any():
            guess = None
        start = self.at(stamp) if guess is None else guess
        fits = aligner.start(start[None], start, self.wall, prior)
        aligner.improve(fits, MEDIUM, 1)
        aligner.settle(fits, MEDIUM)
        aligner.settle(fits)
        (fit,) = fits.each()
        if (clarity := self.usual.clarity(fit)) < CLEAR:
            return replace(self, carried=guess if clarity else None)
        return replace(
            self,
            stamp=stamp,
            pose=fit.pose,
            added=np.linalg.inv(fit.information + fits.prior_information[0])[:6, :6],
            usual=self.usual.after(fit, stamp - self.stamp),
            velocity=self._velocity_to(stamp, fit.pose),
            sight=sight,
            carried=None,
        )

    def _velocity_to(self, stamp: float, pose: Array) -> Array:
        dt = max(stamp - self.stamp, 1e-3)
        seen = np.clip(local_coordinates(self.pose, pose) / dt, -_SPEED[:6], _SPEED[:6])
        return self.velocity + (seen - self.velocity) * min(dt / _STEADY, 1)

    def _prior(self, stamp: float) -> Array:
        return np.pad(self.added, (0, 1)) + np.diag((_SPEED * (stamp - self.stamp)) ** 2) + _WALL_VARIANCE
