"""Estimates that use the future too: the filter runs again on the fits that proved right, and is smoothed backwards."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.belief import Belief
from endo_pose_nav.estimation.clarity import CLEAR
from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.estimation.hypotheses import Hypothesis
from endo_pose_nav.estimation.relocalizer import PATIENT_TURNS
from endo_pose_nav.frontend.occlusion import OPEN
from endo_pose_nav.geometry.pose_buffer import Motion, PoseBuffer
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.integrity.estimate import Estimate

_SMOOTHING = 0.025  # s: the tracker's poses have been smoothed once already


class Moment(NamedTuple):
    """A frame's causal estimate, and the belief that it came from."""

    estimate: Estimate
    belief: Belief


class _Step(NamedTuple):
    row: int
    motion: Motion
    predicted: Correction
    updated: Correction
    witness: Hypothesis | None


class RtsSmoother:
    """Takes a run stretch by stretch, so that its length does not matter."""

    def __init__(self) -> None:
        self._last: _Step | None = None

    def revised(self, moments: Sequence[Moment], count: int) -> list[Estimate]:
        """Better estimates for the first `count` moments. The others are their future, and begin the next call."""
        estimates = [moment.estimate for moment in moments[:count]]
        witnesses = _witnesses(moments)
        if not any(witnesses):
            self._last = None
            return estimates
        steps = self._forwards(moments, witnesses)
        self._last = next((step for step in reversed(steps) if step.row < count), self._last)
        vouched = max(row for row, witness in enumerate(witnesses) if witness)
        for step, correction in zip(steps, _backwards(steps), strict=True):
            if step.row < min(count, vouched + 1):
                estimates[step.row] = _estimate(moments[step.row], step, correction, moments[-1].belief)
        return estimates

    def _forwards(self, moments: Sequence[Moment], witnesses: list[Hypothesis | None]) -> list[_Step]:
        tracker, config, lag = PoseBuffer(_SMOOTHING, math.inf), moments[0].belief.config, moments[-1].belief.lag
        for estimate, _ in moments:
            if estimate.tracked is not None:
                tracker.add(estimate.stamp, estimate.tracked)
        steps: list[_Step] = []
        correction = self._last.updated if self._last else moments[-1].belief.unknown(moments[0].estimate.stamp)
        for row, (moment, witness, upset) in enumerate(zip(moments, witnesses, _upsets(witnesses), strict=True)):
            stamp = moment.estimate.stamp
            if moment.estimate.tracked is None or (motion := tracker.at(stamp, lag)) is None:
                continue
            correction = predicted = correction.predicted(stamp, motion)
            if upset:
                correction = predicted = predicted.loosened(upset * config.tracker.error_mm * MM, upset * PATIENT_TURNS)
            if witness:
                correction = predicted = predicted.over_rolls(motion.pose, witness.fit.pose)[0]
                correction, _ = predicted.updated(motion.pose, witness.fit, witness.clarity)
            steps.append(_Step(row, motion, predicted, correction, witness))
        return steps


def _witnesses(moments: Sequence[Moment]) -> list[Hypothesis | None]:
    """For each frame, the hypothesis that was confirmed then or next, if it had a fit to that frame."""
    witnesses, name = [], None
    for estimate, belief in reversed(moments):
        if belief.confirmed == estimate.stamp:
            name = belief.hypotheses[0].name
        fitted = belief.hypotheses if belief.fitted == estimate.stamp else ()
        witnesses.append(next((h for h in fitted if h.name == name and h.clarity), None))
    return witnesses[::-1]


def _upsets(witnesses: list[Hypothesis | None]) -> Array:
    """For each frame, its share of a change of place: that may have happened anywhere between two witnesses."""
    shares, seen = np.zeros(len(witnesses)), [(row, h) for row, h in enumerate(witnesses) if h]
    for (begin, before), (end, after) in pairwise(seen):
        if before.correction.upset != after.correction.upset:
            shares[begin + 1 : end + 1] = (end - begin) ** -0.5
    return shares


def _backwards(steps: list[_Step]) -> list[Correction]:
    """Rauch, Tung and Striebel's smoother."""
    smoothed = [step.updated for step in steps]
    for n in reversed(range(len(steps) - 1)):
        own, predicted, later = steps[n].updated, steps[n + 1].predicted, smoothed[n + 1]
        gain = np.linalg.solve(predicted.covariance, predicted.transition @ own.covariance).T
        covariance = own.covariance + gain @ (later.covariance - predicted.covariance) @ gain.T
        smoothed[n] = replace(own, mean=own.mean + gain @ (later.mean - predicted.mean), covariance=covariance)
    return smoothed


def _estimate(moment: Moment, step: _Step, correction: Correction, final: Belief) -> Estimate:
    (estimate, belief), witness = moment, step.witness
    confirms = witness and witness.clarity >= CLEAR and belief.open >= OPEN and not witness.doubt
    doubt = "" if confirms else estimate.reason
    pose, covariance = replace(final, hypotheses=()).corrected(correction, step.motion)
    confirmed = belief.confirmed if doubt else estimate.stamp
    belief = replace(belief, lag=final.lag, confirmed=confirmed)
    return belief.graded(estimate.stamp, pose, covariance, doubt, estimate.tracked)
