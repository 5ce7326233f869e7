"""The RTS smoother: the filter runs again on the fits of the places that proved right, and is smoothed backwards."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.hypotheses import Hypothesis
from endo_pose_nav.estimation.priors import Motion
from endo_pose_nav.geometry.poses import Array


class Pass(NamedTuple):
    """The forward pass at one frame."""

    predicted: Filter
    updated: Filter


def forwards(start: Filter, motions: Sequence[Motion], fits: Sequence[Hypothesis | None]) -> list[Pass]:
    """For each frame's motion, with the hypothesis whose fit it is to take, if any."""
    belief, passes = start, []
    for motion, hypothesis, share in zip(motions, fits, _relocalized(fits), strict=True):
        belief = belief.predict(motion)
        belief = predicted = belief.loosened(share) if share else belief
        if hypothesis:
            fit, noise = hypothesis.fit, belief.model.parameters.aligner.frame_noise
            predicted = min(belief.components(), key=lambda component: component.turn_to(fit.pose))
            predicted = replace(predicted, transition=belief.transition)
            measurement = predicted.measurement(fit).discounted(hypothesis.worth.clear_inlier, noise)
            belief = predicted.update(measurement, hypothesis.filter.floor)
        passes.append(Pass(predicted, belief))
    return passes


def backwards(passes: Sequence[Pass]) -> list[Filter]:
    """Rauch, Tung and Striebel's recursion."""
    smoothed = [each.updated for each in passes]
    for n in reversed(range(len(passes) - 1)):
        own, predicted, later = passes[n].updated, passes[n + 1].predicted, smoothed[n + 1]
        gain = np.linalg.solve(predicted.covariance, predicted.transition @ own.covariance).T
        mean = own.mean + gain @ (later.mean - predicted.mean)
        covariance = own.covariance + gain @ (later.covariance - predicted.covariance) @ gain.T
        floor = own.floor if own.floor.any() else later.floor
        smoothed[n] = replace(own, mean=mean, covariance=covariance, floor=floor)
    return smoothed


def _relocalized(fits: Sequence[Hypothesis | None]) -> Array:
    """For each frame, its share of a change of place, which may have happened anywhere between two fits."""
    shares, seen = np.zeros(len(fits)), [(row, h) for row, h in enumerate(fits) if h]
    for (begin, before), (end, after) in pairwise(seen):
        if before.name != after.name:
            shares[begin + 1 : end + 1] = 1 / (end - begin)
    return shares
