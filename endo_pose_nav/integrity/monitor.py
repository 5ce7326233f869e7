"""The integrity monitor: the one place where a state, a reason and a bound are decided."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.hypotheses import Hypotheses, Hypothesis, Name
from endo_pose_nav.estimation.priors import FreeMotion, Motion
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes, retract, separation
from endo_pose_nav.integrity.bounds import Alternative, Widening, bound95, dominant
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM, Estimate, State
from endo_pose_nav.integrity.reasons import Code, Reason

_OF_THE_FIT = Code.NO_MATCH, Code.OBSTRUCTED, Code.AMBIGUOUS, Code.UNCERTAIN  # which a jump explains better


class Inputs(NamedTuple):
    """What the other stages have to say of a frame."""

    fault: Code | None = None  # why it cannot confirm a pose, whatever the fit
    is_repeat: bool = False  # of the frame before, whose verdict then stands
    lag: float = 0.0
    lag_variance: float = 0.0
    cues: tuple[str, ...] = ()
    proposed: Array | None = None  # (6,) DaAPNet's step from the prior's pose, if that is to be published as it is


@dataclass(frozen=True)
class Assessment:
    """The verdict on the latest frame, which holds for every tracker sample until the next. It never changes."""

    seen: float = -math.inf  # that frame's stamp
    inputs: Inputs = Inputs()  # noqa: RUF009 - a tuple
    doubt: Code | None = Code.NO_VIDEO  # why the frame does not confirm the pose
    confirmed: float = -math.inf  # the stamp of the latest one that did
    published: Filter | None = None  # None stands for the uncorrected prior
    name: Name | None = None  # of the hypothesis that it comes from
    alternative: Widening | None = None
    relocalizations: int = 0

    def notes(self, stamp: float) -> tuple[float, float, int, tuple[str, ...]]:
        """An estimate's last four fields."""
        return max(stamp - self.confirmed, 0.0), self.inputs.lag, self.relocalizations, self.inputs.cues


class IntegrityMonitor:
    """It keeps no state, so any thread may call it."""

    def __init__(self, wall: Scene, model: ProcessModel) -> None:
        self._wall, self._model, self._limits = wall, model, model.config.limits

    def assess(
        self, before: Assessment, stamp: float, hypotheses: Hypotheses, motion: Motion | None, inputs: Inputs
    ) -> Assessment:
        """Choose what to publish after a frame, and find how far the other hypotheses widen its bound."""
        if motion is None or (isinstance(motion, FreeMotion) and not before.published):
            return replace(before, seen=stamp, doubt=Code.NO_TRACKER)
        previous, p = self._belief(before.published, motion), self._model.parameters.hypotheses
        place = self._choice(hypotheses, before.name, previous.pose)
        published = place.filter if place else hypotheses.anchor if hypotheses.log_none < 0 else None
        published = published or (previous if isinstance(motion, FreeMotion) else None)
        pose = self._belief(published, motion).pose
        alternative = dominant(self._alternatives(hypotheses, place, pose, motion), p.risk)
        has_jumped = before.seen > -math.inf and separation(previous.pose, pose, p.same) > 1
        doubt = inputs.fault or (before.doubt if inputs.is_repeat else _doubt(hypotheses, place, alternative, stamp))
        doubt = doubt or (Code.RELOCALIZED if has_jumped else None)
        confirmed, name = before.confirmed if doubt or inputs.is_repeat else stamp, place.name if place else None
        return Assessment(
            stamp, inputs, doubt, confirmed, published, name, alternative, before.relocalizations + has_jumped
        )

    def estimate(self, a: Assessment, motion: Motion, fault: Code | None = None) -> Estimate:
        """The corrected pose for a motion of the prior, in the state that it deserves."""
        stamp, limits, tracked = motion.stamp, self._limits, None if isinstance(motion, FreeMotion) else motion.pose
        if stamp - a.seen > limits.video_age_s:
            return lost(a, stamp, Reason(Code.NO_VIDEO, f"no usable video for over {limits.video_age_s:g} s"), tracked)
        if tracked is None and not a.published:
            return self.without_prior(a, stamp, stamp)
        if not a.published and (outside := self._wall.distance_outside(motion.pose[:3, 3]) / MM) > limits.bound_mm:
            words = f"the tracker is {outside:.0f} mm from the airway: check the registration and airway.space"
            return lost(a, stamp, Reason(Code.OUTSIDE_AIRWAY, words), tracked)

        belief = self._belief(a.published, motion)
        pose, covariance = belief.posterior(a.inputs.lag_variance)
        pose = pose if a.inputs.proposed is None else retract(pose, a.inputs.proposed)
        covariance = a.alternative.widen(covariance) if a.alternative else covariance
        mm, deg = bound95(covariance[:3, :3]) / MM, bound95(covariance[3:, 3:]) / DEG
        code = Code.NO_TRACKER if tracked is None else fault or a.doubt or self._weakness(a, belief, pose, mm, deg)
        if code in _OF_THE_FIT and belief.excess.any() and belief.jumped == stamp:
            code = Code.TRACKER_JUMP
        if code and not (mm <= limits.bound_mm and np.isfinite(pose).all() and math.isfinite(deg)):
            return lost(a, stamp, Reason(code, f"{code.value}, and the bound is over {limits.bound_mm:g} mm"), tracked)
        state, reason = (State.COASTING, str(Reason(code))) if code else (State.TRACKING, "")
        to_ct = both_axes(pose)
        return Estimate(stamp, state, reason, pose, to_ct @ covariance @ to_ct.T, tracked, mm, deg, *a.notes(stamp))

    def without_prior(self, a: Assessment, stamp: float, newest_sample: float) -> Estimate:
        """The estimate for an instant at which the prior has no pose."""
        if a.confirmed == -math.inf and 2 * self._limits.video_age_s < (gap := abs(newest_sample - stamp)) < math.inf:
            words = f"the video's stamps are {gap:.3g} s from the tracker's: stamp both on one clock"
            return lost(a, stamp, Reason(Code.CLOCK_MISMATCH, words))
        return lost(a, stamp, Reason(Code.NO_TRACKER, "no tracker pose at the video's stamps"))

    def in_hindsight(self, causal: Assessment, belief: Filter, inputs: Inputs, *, is_confirmed: bool) -> Estimate:
        """The estimate for a smoothed belief, given whether the frame has a fit of a place that proved right."""
        doubt = causal.inputs.fault if is_confirmed else causal.doubt
        confirmed = causal.confirmed if doubt else belief.stamp
        assessment = Assessment(belief.stamp, inputs, doubt, confirmed, belief, relocalizations=causal.relocalizations)
        return self.estimate(assessment, belief.motion)

    def _belief(self, published: Filter | None, motion: Motion) -> Filter:
        if published is None:
            return Filter.unknown(self._model, motion)
        return published if published.stamp == motion.stamp else published.predict(motion)

    def _choice(self, hypotheses: Hypotheses, name: Name | None, previous: Array) -> Hypothesis | None:
        """The likeliest place, unless an unconfirmed one would take the pose out of sight of where it was."""
        for place in hypotheses.places:
            if place.filter.is_flipped or hypotheses.log_none > 0 or place.log_weight < hypotheses.log_unfound:
                return None
            if place.name == name or hypotheses.is_sure(place):
                return place
            if self._wall.sees(place.filter.pose[:3, 3], self._wall.pushed_inside(previous[None, :3, 3], MM)).all():
                return place
        return None

    def _alternatives(self, h: Hypotheses, place: Hypothesis | None, pose: Array, motion: Motion) -> list[Alternative]:
        """All but the published place. A flipped airway leaves as little to go by as a wrong one."""
        places = [(h.probability(each.log_weight), each) for each in h.places if not each.filter.is_flipped]
        found = [Alternative.of(p, each.filter, pose, Code.AMBIGUOUS) for p, each in places if each is not place]
        unfound = h.probability(h.log_unfound)
        wrong = max(1 - unfound - sum(p for p, _ in places), 0)
        if wrong + unfound + sum(each.probability for each in found) <= h.parameters.hypotheses.risk:
            return []
        nowhere = Filter.unknown(self._model, motion.nearest(pose))
        diffuse = (wrong, nowhere), (unfound, h.anchor.loosened() if h.anchor else nowhere)
        return found + [Alternative.of(p, belief, pose, Code.NO_MATCH) for p, belief in diffuse]

    def _weakness(self, a: Assessment, belief: Filter, pose: Array, mm: float, deg: float) -> Code | None:
        """Why a pose that the latest frame has confirmed is not `tracking` all the same, if so."""
        if belief.stamp - a.confirmed > self._limits.confirmation_age_s:
            return Code.LATE_VIDEO
        if not (mm <= TRACKING_BOUND_MM and deg <= TRACKING_BOUND_DEG):
            return Code.AMBIGUOUS if a.alternative else Code.UNCERTAIN
        margin = max(self._model.config.airway.wall_offset_mm, 0) * MM
        return None if self._wall.are_clear(pose[None, :3, 3], margin) else Code.OUTSIDE_LUMEN


def _doubt(hypotheses: Hypotheses, place: Hypothesis | None, alternative: Widening | None, stamp: float) -> Code | None:
    """Why a frame with no fault of its own does not confirm the published place, if so."""
    leader = hypotheses.places[0] if hypotheses.places else None
    if leader and leader.filter.is_flipped and leader.log_weight > math.log1p(-hypotheses.parameters.hypotheses.risk):
        return Code.AIRWAY_FLIPPED
    if leader is None or hypotheses.log_none > 0:
        return Code.NO_MATCH
    if not leader.is_inlier:
        return Code.OBSTRUCTED if leader.worth.obstructed > 0.5 else Code.NO_MATCH
    if place is not leader or (alternative and alternative.position.code is Code.NO_MATCH):
        return Code.AMBIGUOUS
    return None if leader.fitted == stamp else Code.RELOCALIZED


def lost(assessment: Assessment, stamp: float, reason: Reason, tracked: Array | None = None) -> Estimate:
    """An estimate without a pose."""
    return Estimate(stamp, State.LOST, str(reason), None, None, tracked, math.inf, math.inf, *assessment.notes(stamp))


def explained(estimate: Estimate, cause: Reason | None) -> Estimate:
    """The estimate, with a fault of the inputs for its reason if it needs one: that is what the user must mend."""
    return replace(estimate, reason=str(cause)) if cause and estimate.state is not State.TRACKING else estimate
