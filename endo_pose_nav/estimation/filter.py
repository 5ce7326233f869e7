"""An extended Kalman filter on the correction that takes the prior's camera pose to the true one."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from endo_pose_nav.estimation import breathing, process, state
from endo_pose_nav.estimation.evidence import UNITS
from endo_pose_nav.estimation.priors import Motion
from endo_pose_nav.estimation.state import BIAS, BREATH, MOUNT, OFFSET, POSITION, SHIFT, SIZE, SLOPE, TURN, WALL
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates, retract, turned

OUTLIER = 14.07  # the 95% quantile of a chi-square with 7 degrees of freedom
_ROLL_SPREAD = np.pi / 8  # of each of eight components round the circle
_NO_NOISE = np.zeros((7, 7))
_CONSTANT = np.zeros((7, SIZE))  # the part of the Jacobian that is the same at every pose
_CONSTANT[3:6, MOUNT], _CONSTANT[:6, OFFSET], _CONSTANT[6, WALL] = np.eye(3), np.eye(6), 1


class Measurement(NamedTuple):
    """A linear measurement of the state."""

    jacobian: Array
    innovation: Array
    noise: Array  # its covariance

    def discounted(self, inlier: float, frame_noise: float) -> "Measurement":
        """With a followed fit's further noise, which grows as it becomes less likely to be an inlier."""
        return self._replace(noise=self.noise + frame_noise * np.eye(len(self.noise)) / max(inlier, 1e-3) ** 2)


@dataclass(frozen=True)
class Filter:
    """The belief at one instant. It never changes, so that one thread may read it while another makes the next."""

    model: process.ProcessModel
    motion: Motion  # the prior's, at this filter's own value of all that the prior does not measure
    mean: Array
    covariance: Array
    transition: Array | None = None  # of the latest prediction
    place: Array | None = None  # the camera's position, slowly followed, so that noise does not count as travel
    travel: float = 0.0  # in the latest prediction
    deformation: float = 1.0  # how much this lung differs from its CT, as a factor on the variances of the drift
    excess: Array = field(default_factory=lambda: np.zeros(6))  # as in `process.jumped`
    jumped: float = -math.inf  # when the correction last may have
    floor: Array = field(default_factory=lambda: np.zeros(6))  # the least variances of the pose, as the fits give them
    is_flipped: bool = False  # whether it takes the airway to be in RAS where it is set as LPS, or the reverse

    @classmethod
    def unknown(cls, model: process.ProcessModel, motion: Motion, *, is_flipped: bool = False) -> "Filter":
        """No correction."""
        mean, covariance = state.unknown(motion, model.config, model.noise.bias_share)
        return cls(model, motion.flipped() if is_flipped else motion, mean, covariance, is_flipped=is_flipped)

    @property
    def stamp(self) -> float:
        """On the video's clock."""
        return self.motion.stamp

    @property
    def wall(self) -> float:
        """How much wider the living airway is than the wall that the aligner casts against."""
        return float(self.mean[WALL])

    @property
    def breaths_a_minute(self) -> float:
        """The estimated rate."""
        return float(self.mean[BREATH.start]) / breathing.PER_MINUTE

    @cached_property
    def pose(self) -> Array:
        """The corrected `ct_from_camera`."""
        pose = turned(self.motion.pose, self.mean[TURN], self.mean[MOUNT])
        pose[:3, 3] += POSITION @ self.mean
        return retract(pose, self.mean[OFFSET])

    @cached_property
    def jacobian(self) -> Array:
        """How the pose, along its own axes, and the wall's offset change with the state."""
        jacobian, camera_from_ct = _CONSTANT.copy(), self.pose[:3, :3].T
        jacobian[:3] += camera_from_ct @ POSITION
        jacobian[3:6, TURN] = camera_from_ct
        return jacobian

    @cached_property
    def marginal(self) -> Array:
        """The covariance (7, 7) of those seven."""
        return process.propagated(self.jacobian, self.covariance, _NO_NOISE)

    def posterior(self, lag_variance: float) -> tuple[Array, Array]:
        """The pose to publish, and its covariance along its own axes with all that the filter leaves out."""
        motion, own, same = self.motion, self.marginal[:6, :6], self.model.parameters.hypotheses.same
        covariance = own + np.diag(at_least(own.diagonal(), self.floor))
        covariance += lag_variance * motion.velocity * motion.velocity[:, None]
        to_prior = local_coordinates(self.pose, motion.pose)
        if (size := np.square(to_prior / same).sum()) > 6 or motion.free.any():
            return self.pose.copy(), covariance
        # James and Stein's shrinkage: a correction as small as its own error is mostly that error.
        likely = np.diag(same**2 / 6 * (size + size**4))
        return retract(self.pose, covariance @ np.linalg.solve(covariance + likely, to_prior)), covariance

    def turn_to(self, pose: Array) -> float:
        """The squared angle from the prior's pose to that one, in the tracker's standard deviations."""
        angle = math.hypot(*local_coordinates(self.motion.pose, pose)[3:]) / DEG
        return (angle / self.model.config.tracker.error_deg) ** 2

    def overlaps(self, other: "Filter") -> bool:
        """Whether two beliefs are one answer: nearly the same pose, or within two of their standard deviations."""
        step, same = local_coordinates(self.pose, other.pose), self.model.parameters.hypotheses.same
        spread = np.diag(same**2) + 4 * (self.marginal + other.marginal)[:6, :6]
        return self.is_flipped == other.is_flipped and bool(step @ np.linalg.solve(spread, step) < 1)

    def predict(self, motion: Motion) -> "Filter":
        """The belief at another motion of the same or of another prior."""
        motion = motion.flipped() if self.is_flipped else motion
        model, before, elapsed = self.model, self.motion, motion.stamp - self.stamp
        p, dt, follows = model.parameters, float(max(elapsed, 0)), type(motion) is type(before)
        here = motion.nearest(before.pose).pose[:3, 3] + POSITION @ self.mean
        place = here if self.place is None else self.place
        way = (here - place) * -math.expm1(-dt / p.motion.settling_s)
        forward, free = before.pose[:3, 2].copy(), motion.free
        mean, transition, noise = process.drifted(
            self.mean, self.covariance, dt, way, forward, self.deformation, model.drift, model.breathing
        )
        step = process.dead_reckoned(
            mean, transition, noise, dt, follows, free, motion.velocity, motion.variance, model.passing
        )
        reckoned = retract(before.pose, step) if step.any() else before.pose
        motion = motion.nearest(reckoned)
        measured = local_coordinates(reckoned, motion.pose) * follows
        reach = model.fastest * max(abs(elapsed), 1e-3)
        excess = process.jumped(noise, self.excess, measured, mean - self.mean, motion.pose, reach)
        has_jumped = math.hypot(*(excess / p.hypotheses.same).tolist()) > 1
        return Filter(
            model, motion, mean, process.propagated(transition, self.covariance, noise), transition, place + way,
            math.hypot(*way.tolist()), self.deformation, excess, motion.stamp if has_jumped else self.jumped,
            self.floor, self.is_flipped,
        )  # fmt: skip

    def measurement(self, fit: Fit, spread: float = 1.0) -> Measurement:
        """A fit, in units of its own standard deviations, which are `spread` times the noise model's.

        Frames taken at one place share their error, so BIAS carries it: staring at a wall earns no confidence.
        """
        step, covariance = self.model.noise.of(fit)
        variances, axes = np.linalg.eigh(covariance / np.outer(UNITS, UNITS))
        whiten = (axes / np.sqrt(variances)) @ axes.T / (spread * UNITS)
        error = np.append(local_coordinates(self.pose, fit.pose), fit.wall - self.wall) + step
        jacobian = whiten @ self.jacobian
        jacobian[:, BIAS] = np.eye(7)
        return Measurement(jacobian, whiten @ error - self.mean[BIAS], (1 - self.model.noise.bias_share) * np.eye(7))

    def nis(self, measurement: Measurement) -> float:
        """The normalized innovation squared."""
        jacobian, innovation, noise = measurement
        return float(innovation @ np.linalg.solve(process.propagated(jacobian, self.covariance, noise), innovation))

    def update(self, measurement: Measurement, floor: Array | None = None) -> "Filter":
        """The belief after a measurement, which may bring another floor. An outlier moves it little."""
        jacobian, innovation, noise = measurement
        coupling = jacobian @ self.covariance
        expected = coupling @ jacobian.T + noise
        solved = np.linalg.solve(expected, np.column_stack([innovation, coupling]))
        widening = max(float(innovation @ solved[:, 0]) / OUTLIER, 1)
        gain = solved[:, 1:].T / widening
        change = gain @ coupling
        mean, p = self.mean + gain @ innovation, self.model.parameters.correction
        seen = min(p.least_deformation + float(mean[SLOPE] @ mean[SLOPE]) / p.slope**2, p.most_deformation)
        deformation = self.deformation + (seen - self.deformation) * min(self.travel / (p.slope_length_mm * MM), 1)
        place = self.place if widening == 1 else None  # a step of the estimate is no travel
        covariance, floor = self.covariance - (change + change.T) / 2, self.floor if floor is None else floor
        return replace(self, mean=mean, covariance=covariance, deformation=deformation, place=place, floor=floor)

    def loosened(self, share: float = 1.0) -> "Filter":
        """The belief if the registration may just have been lost. What it knows of the breath and the rig stays."""
        tracker, added = self.model.config.tracker, np.zeros(SIZE)
        added[SHIFT], added[TURN] = (tracker.error_mm * MM) ** 2, (tracker.error_deg * DEG / 2) ** 2
        return replace(self, covariance=self.covariance + np.diag(share * added), place=None, jumped=self.stamp)

    def components(self) -> list["Filter"]:
        """Beliefs that are narrow enough to search from: this one, or else one for each eighth of an unknown roll."""
        variances, axes = np.linalg.eigh(self.covariance[OFFSET, OFFSET][3:, 3:])
        if variances[-1] <= _ROLL_SPREAD**2:
            return [self]
        gain = self.covariance[:, OFFSET][:, 3:] @ axes[:, -1] / variances[-1]
        covariance = self.covariance - np.outer(gain, gain) * (variances[-1] - _ROLL_SPREAD**2)
        angles = 2 * _ROLL_SPREAD * np.array([0, 1, -1, 2, -2, 3, -3, 4])
        likely = angles[angles**2 < 9 * variances[-1]]
        given = self.motion.flipped() if self.is_flipped else self.motion  # as `predict` takes it
        return [replace(self, mean=self.mean + gain * a, covariance=covariance).predict(given) for a in likely]


def at_least(variances: Any, floor: Any) -> Any:
    """What to add to variances so that they never fall below the floor, and hardly change far above it."""
    return floor**2 / (floor + variances)
