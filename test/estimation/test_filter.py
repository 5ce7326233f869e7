import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endo_pose_nav.config.settings import TrackerConfig
from endo_pose_nav.estimation.correction_map import CorrectionMap
from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.geometry.pose_buffer import Motion
from endo_pose_nav.geometry.poses import DEG, MM, exp, local_coordinates, retract, rigid

OFF = np.array([1.5 * MM, -1 * MM, 6 * MM, 4 * DEG, -3 * DEG, 5 * DEG])
SHARP = np.diag(np.array([0.2 * MM] * 3 + [0.5 * DEG] * 3 + [0.1 * MM]) ** -2)


def fit_at(pose, information=SHARP):
    return Fit(pose, 0.0, information, np.zeros(7), 0.4, 0.2, np.array([0, 0, 1]), 0.0, np.zeros((1, 7)))


def still(pose):
    return Motion(pose, np.zeros(6), noise=0.3)


def off_mm(correction, tracked, truth):
    return np.linalg.norm(local_coordinates(correction.apply(tracked), truth)[:3]) / MM


@given(st.integers(0, 2**32), st.lists(st.sampled_from([-1, 0, 1e-6, 0.03, 1, 1000]), min_size=1, max_size=20))
def test_the_filter_stays_finite_and_positive(seed, intervals):
    rng, tracked = np.random.default_rng(seed), np.eye(4)
    correction = Correction.unknown(0.0, TrackerConfig())
    for interval in intervals:
        tracked, root = retract(tracked, rng.normal(size=6) * OFF), rng.normal(size=(7, rng.integers(8))) * 1e3
        correction = correction.predicted(correction.stamp + interval, Motion(tracked, 10 * rng.normal(size=6) * OFF))
        correction, _ = correction.updated(tracked, fit_at(retract(tracked, rng.normal(size=6) * OFF), root @ root.T))
        spread = np.sqrt(correction.covariance.diagonal())
        assert np.isfinite(correction.mean).all()
        assert np.linalg.eigvalsh(correction.covariance / np.outer(spread, spread)).min() > 0


def test_staring_at_one_view_earns_little_confidence():
    tracked, truth = np.eye(4), retract(np.eye(4), OFF)
    fit = fit_at(truth, np.diag(np.array([MM] * 3 + [DEG] * 3 + [0.3 * MM]) ** -2))
    correction = Correction.unknown(0.0, TrackerConfig())
    for stamp in np.arange(100) / 30:
        correction, _ = correction.predicted(stamp, still(tracked)).updated(tracked, fit)
    assert off_mm(correction, tracked, truth) < 0.3
    assert np.sqrt(correction.uncertainty(truth)[2, 2]) > 0.7 * MM  # independent frames would give 0.1 mm


@pytest.mark.parametrize("breaths_a_minute", [9, 15, 24])
def test_the_breath_is_learnt_and_goes_on_through_a_red_out(breaths_a_minute):
    def tracked(time):
        return rigid(np.eye(3), np.array([3, -4, 8]) * MM * np.sin(np.pi * breaths_a_minute / 60 * time) ** 4)

    correction, truth, errors = Correction.unknown(0.0, TrackerConfig()), np.eye(4), []
    for stamp in np.arange(1200) / 30:
        correction = correction.predicted(stamp, still(tracked(stamp)))
        if stamp < 25 or stamp % 5 > 1.5:
            correction, _ = correction.updated(tracked(stamp), fit_at(truth))
        else:
            errors.append(off_mm(correction, tracked(stamp), truth))
    assert correction.breaths_a_minute == pytest.approx(breaths_a_minute, rel=0.15)
    assert np.mean(errors) < 1  # of a stroke of 9.4 mm


def test_the_hand_eye_angle_is_told_from_the_registration_once_the_scope_has_rolled():
    turn, mount, correction = exp(OFF[3:]), exp(OFF[:2:-1]), Correction.unknown(0.0, TrackerConfig())
    for stamp in np.arange(120) / 30:
        tracked = rigid(exp([0, 0, 0.5 * stamp]), np.zeros(3))
        truth = rigid(turn @ tracked[:3, :3] @ mount, np.zeros(3))
        correction = correction.predicted(stamp, still(tracked))
        if stamp < 3:
            correction, _ = correction.updated(tracked, fit_at(truth))
    assert np.linalg.norm(local_coordinates(correction.apply(tracked), truth)[3:]) < 0.7 * DEG


def withdrawn_blind(places, upset=False):
    """The worst error on a blind way back out of a lung whose shape has changed."""
    correction, errors = Correction.unknown(0.0, TrackerConfig()), []
    for stamp in np.arange(600) / 30:
        depth = 8 * (10 - abs(stamp - 10))
        truth = rigid(np.eye(3), [0, 0, depth * MM])
        tracked = rigid(np.eye(3), np.array([4 * np.sin(depth / 25), 3 * np.cos(depth / 20), depth]) * MM)
        correction = correction.predicted(stamp, still(tracked))
        if stamp <= 10:
            correction, _ = correction.updated(tracked, fit_at(truth))
            places.remember(correction, truth)
            correction = correction.loosened(MM, DEG) if upset and stamp == 10 else correction
        else:
            correction = places.recalled(correction, tracked)
            errors.append(off_mm(correction, tracked, truth))
    return np.mean(errors[150:])


def test_places_are_remembered_until_the_patient_moves():
    assert withdrawn_blind(CorrectionMap()) < 0.7 < 3 < withdrawn_blind(CorrectionMap(), upset=True)
