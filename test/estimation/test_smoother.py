from dataclasses import replace

import numpy as np
import pytest
from estimation.beliefs import HERE, MODEL, OFF, fit_at, mm_between, place, step, tracked
from scipy.linalg import block_diag

from endo_pose_nav.estimation import smoother
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.state import SIZE
from endo_pose_nav.geometry.poses import retract

START = Filter.unknown(MODEL, tracked(0.0))
FOUND = place(tracked(0.0))


def smoothed(offsets, names=None):
    """At 10 Hz with the tracker at rest, given each frame's fit as an offset from it, or None."""
    names = names or [FOUND.name] * len(offsets)
    fits = [
        None if offset is None else replace(FOUND, name=name, fit=fit_at(retract(HERE, offset)))
        for offset, name in zip(offsets, names, strict=True)
    ]
    passes = smoother.forwards(START, [tracked(n / 10) for n in range(len(fits))], fits)
    return passes, smoother.backwards(passes)


def test_the_recursion_equals_conditioning_the_first_state_on_all_fits_at_once():
    offsets = [None, OFF / 20, None, OFF / 18, OFF / 21]
    passes, beliefs = smoothed(offsets)
    mean, covariance = np.tile(passes[0].predicted.mean, 2), np.tile(passes[0].predicted.covariance, (2, 2))
    for (predicted, _), offset in zip(passes[1:], offsets[1:], strict=True):
        transition = block_diag(np.eye(SIZE), predicted.transition)  # of the first state beside the present one
        mean[SIZE:], covariance = predicted.mean, transition @ covariance @ transition.T
        covariance[SIZE:, SIZE:] = predicted.covariance
        if offset is not None:
            measurement = predicted.measurement(fit_at(retract(HERE, offset)))
            jacobian, innovation, noise = measurement.discounted(
                FOUND.worth.inlier, MODEL.parameters.aligner.frame_noise
            )
            jacobian = np.hstack([np.zeros_like(jacobian), jacobian])
            gain = covariance @ jacobian.T @ np.linalg.inv(jacobian @ covariance @ jacobian.T + noise)
            mean, covariance = mean + gain @ innovation, covariance - gain @ jacobian @ covariance
    spread = np.sqrt(START.covariance.diagonal())
    units = np.outer(spread, spread)
    assert beliefs[0].mean / spread == pytest.approx(mean[:SIZE] / spread, abs=1e-6)
    assert beliefs[0].covariance / units == pytest.approx(covariance[:SIZE, :SIZE] / units, abs=1e-6)


def test_frames_before_the_first_fit_get_its_correction_and_its_floor():
    passes, beliefs = smoothed([None] * 5 + [OFF] * 20)
    assert (
        mm_between(beliefs[0].pose, retract(HERE, OFF))
        < 0.3
        < 6
        < mm_between(passes[0].updated.pose, retract(HERE, OFF))
    )
    assert beliefs[0].floor == pytest.approx(FOUND.filter.floor)


def test_a_change_of_place_may_lie_anywhere_between_two_fits_and_leaves_both_sides_alone():
    other = OFF + step(x=10)
    _, beliefs = smoothed([OFF] * 10 + [None] * 9 + [other] * 10, [(0.0, 0)] * 19 + [(1.9, 0)] * 10)
    assert mm_between(beliefs[9].pose, retract(HERE, OFF)) < 0.3
    assert mm_between(beliefs[19].pose, retract(HERE, other)) < 0.3
    assert mm_between(beliefs[14].pose, beliefs[9].pose) == pytest.approx(5, abs=0.5)
    assert np.sqrt(beliefs[14].marginal[0, 0]) > 10 * np.sqrt(beliefs[9].marginal[0, 0])
