from dataclasses import replace

import numpy as np
import pytest
from estimation.beliefs import (
    CONFIG,
    HERE,
    MODEL,
    NOISE,
    OFF,
    SHARP,
    deg_between,
    derivative,
    fit_at,
    mm_between,
    roll_free,
    seen_at,
    step,
    tracked,
    untracked,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.stats import chi2

from endo_pose_nav.estimation.evidence import UNITS
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.estimation.state import BIAS, OFFSET, SIZE
from endo_pose_nav.geometry.poses import DEG, MM, RAS_FROM_LPS, exp, local_coordinates, retract, rigid, six
from endo_pose_nav.integrity.bounds import bound95

PRIORS = pytest.mark.parametrize("prior", [tracked, roll_free, untracked])
UNKNOWN = Filter.unknown(MODEL, tracked(0.0))
SPREAD = np.sqrt(UNKNOWN.covariance.diagonal())
_ROOT = np.random.default_rng(0).normal(size=(7, 12)) / UNITS[:, None]
SKEWED = _ROOT @ _ROOT.T  # an information with no entry zero


def error_of(belief, truth):
    return np.append(local_coordinates(belief.pose, truth.pose), truth.wall - belief.wall)


def bound_mm(belief):
    return bound95(belief.posterior(0.0)[1][:3, :3]) / MM


def settled(offset=OFF):
    belief = UNKNOWN
    for stamp in np.arange(31) / 30:
        belief = seen_at(belief.predict(tracked(stamp)), retract(HERE, offset))
    return belief


@pytest.mark.parametrize(("size", "tolerance"), [(0, 1e-6), (0.5, 0.06)], ids=["at zero", "first order elsewhere"])
def test_the_poses_jacobian(size, tolerance):
    belief = replace(UNKNOWN, mean=np.random.default_rng(0).normal(UNKNOWN.mean, size * SPREAD))
    numeric = derivative(lambda x: error_of(belief, replace(belief, mean=x)), belief.mean, 1e-4 * SPREAD)
    assert belief.jacobian == pytest.approx(numeric, abs=tolerance)


def test_the_measurements_jacobian():
    fit = fit_at(UNKNOWN.pose, SKEWED)
    numeric = derivative(lambda x: -replace(UNKNOWN, mean=x).measurement(fit).innovation, UNKNOWN.mean, 1e-4 * SPREAD)
    assert UNKNOWN.measurement(fit).jacobian * SPREAD == pytest.approx(numeric * SPREAD, abs=1e-5)


@PRIORS
def test_the_transition_tells_how_the_predicted_pose_depends_on_the_state(prior):
    before = UNKNOWN.predict(prior(0.1))
    after, units = before.predict(prior(0.15)), SPREAD / UNITS[:, None]
    numeric = derivative(
        lambda x: error_of(after, replace(before, mean=x).predict(prior(0.15))), before.mean, 1e-6 * SPREAD
    )
    assert after.jacobian @ after.transition * units == pytest.approx(numeric * units, abs=1e-3)


@PRIORS
def test_the_filter_is_consistent_with_runs_drawn_from_its_own_model(prior):
    """The truth is a filter with no covariance, so what a prediction adds to that is the process noise."""

    def drawn(belief):
        noise = rng.multivariate_normal(np.zeros(SIZE), belief.covariance / np.outer(SPREAD, SPREAD), method="eigh")
        return replace(belief, mean=belief.mean + SPREAD * noise, covariance=np.zeros((SIZE, SIZE)))

    fixed = {f"estimator.correction.{end}_deformation": 1 for end in ("least", "most")}
    model = ProcessModel(CONFIG.changed(fixed | {"tracker.error_mm": 3, "tracker.error_deg": 2}), NOISE)
    rng, runs, velocity, nees, nis = np.random.default_rng(0), 40, step(0.5, 0, 6, 3, -2, 8), [], []
    root = UNITS[:, None] * sqrtm(NOISE.of(fit_at(HERE, SKEWED))[1] / np.outer(UNITS, UNITS))
    for _ in range(runs):
        truth = drawn(belief := Filter.unknown(model, tracked(0.0, HERE, velocity)))
        for n in range(1, 25):
            motion = (tracked if n < 8 else prior)(n / 15, retract(HERE, velocity * n / 15), velocity)
            truth, belief = drawn(truth.predict(motion)), belief.predict(motion)
            if n <= 20:  # and then it is blind
                error = root @ (truth.mean[BIAS] + np.sqrt(1 - NOISE.bias_share) * rng.normal(size=7))
                measurement = belief.measurement(fit_at(retract(truth.pose, error), SKEWED, wall=truth.wall + error[6]))
                nis.append(belief.nis(measurement))
                belief = belief.update(measurement)
            if n % 4 == 0:
                error = error_of(belief, truth)
                nees.append(error @ np.linalg.solve(belief.marginal, error))
    low, high = np.divide(chi2.interval(0.999, 7 * runs), runs)
    over_runs = np.reshape(nees, (runs, -1)).mean(axis=0)
    assert ((low < over_runs) & (over_runs < high)).all(), over_runs
    assert np.mean(nis) == pytest.approx(7, rel=0.1)


@given(
    st.integers(0, 2**32),
    st.lists(
        st.tuples(st.sampled_from([-1, 0, 1e-6, 0.03, 1, 1000]), st.sampled_from([tracked, roll_free, untracked])),
        min_size=1,
        max_size=12,
    ),
)
def test_the_filter_stays_finite_and_positive(seed, steps):
    rng, pose, belief = np.random.default_rng(seed), HERE, UNKNOWN
    for interval, prior in steps:
        pose, root = retract(pose, rng.normal(size=6) * OFF), rng.normal(size=(7, rng.integers(8))) * 1e3
        belief = belief.predict(prior(belief.stamp + interval, pose, 10 * rng.normal(size=6) * OFF))
        belief = seen_at(belief, retract(pose, rng.normal(size=6) * OFF), root @ root.T)
        assert np.isfinite(belief.mean).all()
        assert np.linalg.eigvalsh(belief.covariance / np.outer(SPREAD, SPREAD)).min() > -1e-9
        assert np.linalg.eigvalsh(belief.marginal / np.outer(UNITS, UNITS)).min() > 0


def test_staring_at_one_view_earns_little_confidence():
    belief, truth, information = UNKNOWN, retract(HERE, OFF), np.diag(np.append(six(MM, DEG), 0.3 * MM) ** -2)
    for stamp in np.arange(100) / 30:
        belief = seen_at(belief.predict(tracked(stamp)), truth, information)
    assert mm_between(belief.pose, truth) < 0.3
    assert np.sqrt(belief.marginal[2, 2]) > 0.6 * MM  # independent frames would give 0.1 mm


def test_an_outlier_moves_the_pose_less_than_a_nearer_fit_would():
    belief = settled().predict(tracked(1.03))
    near, far = (mm_between(seen_at(belief, retract(belief.pose, step(x))).pose, belief.pose) for x in (0.5, 20))
    assert far < near


@pytest.mark.parametrize("breaths_a_minute", [9, 15, 24])
def test_the_breath_is_learnt_and_goes_on_through_a_red_out(breaths_a_minute):
    belief, errors = Filter.unknown(MODEL, tracked(0.0, np.eye(4))), []
    for stamp in np.arange(600) / 15:
        breath = np.array([3, -4, 8]) * MM * np.sin(np.pi * breaths_a_minute / 60 * stamp) ** 4
        belief = belief.predict(tracked(stamp, rigid(np.eye(3), breath)))
        if stamp < 25 or stamp % 5 > 1.5:
            belief = seen_at(belief, np.eye(4))
        else:
            errors.append(mm_between(belief.pose, np.eye(4)))
    assert belief.breaths_a_minute == pytest.approx(breaths_a_minute, rel=0.15)
    assert np.mean(errors) < 1.2  # of a stroke of 9.4 mm


def test_the_hand_eye_angle_is_told_from_the_registration_once_the_scope_has_rolled():
    turn, mount, belief = exp(OFF[3:]), exp(OFF[:2:-1]), Filter.unknown(MODEL, tracked(0.0, np.eye(4)))
    for stamp in np.arange(120) / 30:
        pose = rigid(exp([0, 0, 0.5 * stamp]), np.zeros(3))
        truth, belief = rigid(turn @ pose[:3, :3] @ mount, np.zeros(3)), belief.predict(tracked(stamp, pose))
        belief = seen_at(belief, truth) if stamp < 3 else belief
    assert deg_between(belief.pose, truth) < 0.7


@pytest.mark.parametrize("leap", [step(x=10), step(z=-15), step(yaw=25)], ids=["sideways", "back", "turn"])
def test_a_leap_of_the_tracker_widens_the_bound_until_the_video_has_told_which_was_right(leap):
    before, truth = settled(), retract(HERE, OFF)
    belief = before.predict(tracked(1.03, retract(HERE, leap)))
    assert belief.jumped == belief.stamp
    assert mm_between(belief.pose, truth) < bound_mm(belief)
    assert deg_between(belief.pose, truth) < bound95(belief.marginal[3:6, 3:6]) / DEG
    for stamp in 1.03 + np.arange(1, 4) / 30:
        belief = seen_at(belief.predict(tracked(stamp, retract(HERE, leap))), truth)
    assert mm_between(belief.pose, truth) < 0.5
    assert deg_between(belief.pose, truth) < 1.5


@pytest.mark.parametrize("rate_hz", [15, 120])
@pytest.mark.parametrize(("velocity", "is_jump"), [(step(z=30, roll=60), False), (step(x=60), True)])
def test_a_jump_is_a_speed_that_no_scope_reaches_at_any_frame_rate(rate_hz, velocity, is_jump):
    belief = settled()
    for time in np.arange(1, rate_hz // 5 + 1) / rate_hz:
        belief = belief.predict(tracked(1 + time, retract(HERE, velocity * time), velocity))
    assert (belief.jumped > 0, bound_mm(belief) > 12) == (is_jump, is_jump)


def test_a_gap_in_the_tracker_is_dead_reckoned_and_its_end_is_no_jump():
    def pose(stamp):
        return retract(HERE, velocity * stamp)

    velocity = step(z=10, roll=20)
    belief = Filter.unknown(MODEL, tracked(0.0, HERE, velocity))
    for stamp in np.arange(31) / 30:
        belief = seen_at(belief.predict(tracked(stamp, pose(stamp), velocity)), pose(stamp))
    blind = belief.predict(untracked(1.1))
    assert mm_between(blind.pose, pose(1.1)) < 0.25 < 0.9 < mm_between(blind.pose, pose(1))
    later = blind.predict(untracked(2.0))
    assert bound_mm(belief) < bound_mm(blind) < bound_mm(later) / 5
    back = later.predict(tracked(2.03, pose(2.03), velocity))
    assert back.jumped < 0
    assert mm_between(back.pose, pose(2.03)) < 0.3
    assert bound_mm(back) < bound_mm(later) / 3


def test_an_unknown_roll_is_split_into_components_all_round():
    assert [each is UNKNOWN for each in UNKNOWN.components()] == [True]
    components = Filter.unknown(MODEL, roll_free(0.0)).components()
    angles = sorted(deg_between(HERE, each.pose) for each in components)
    assert angles == pytest.approx([0, 45, 45, 90, 90, 135, 135, 180], abs=0.01)
    assert max(each.covariance[OFFSET, OFFSET][3:, 3:].trace() for each in components) < (25 * DEG) ** 2


def test_a_flipped_filter_follows_the_tracker_with_x_and_y_flipped():
    moved = retract(HERE, step(z=0.2))
    flipped = Filter.unknown(MODEL, tracked(0.0), is_flipped=True).predict(tracked(0.03, moved))
    assert flipped.pose == pytest.approx(RAS_FROM_LPS @ moved)


def test_the_published_covariance_holds_the_floor_and_the_lags_doubt():
    belief, velocity = settled(), step(z=20)
    assert (
        replace(belief, floor=six(2 * MM, 3 * DEG) ** 2).posterior(0.0)[1].diagonal() >= six(2 * MM, 3 * DEG) ** 2
    ).all()
    moving = belief.predict(tracked(1.01, HERE, velocity))
    assert moving.posterior(0.05**2)[1] - moving.posterior(0.0)[1] == pytest.approx(np.diag(step(z=1) ** 2), abs=1e-12)


def test_only_a_correction_as_small_as_its_own_error_is_shrunk():
    small, large = (seen_at(UNKNOWN, retract(HERE, step(x)), SHARP / 10) for x in (0.3, 5))
    assert mm_between(small.posterior(0.0)[0], HERE) < mm_between(small.pose, HERE) / 2
    assert mm_between(large.posterior(0.0)[0], large.pose) < 0.01
