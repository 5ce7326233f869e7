import numpy as np
import pytest
from estimation.beliefs import CONFIG, HAND_EYE, HERE, MODEL, derivative, step, tracked
from scipy.linalg import expm

from endo_pose_nav.estimation import breathing, process, state
from endo_pose_nav.estimation.state import BIAS, BREATH, OFFSET, SHIFT, SIZE, TURN, VELOCITY
from endo_pose_nav.geometry.poses import DEG, MM, exp
from endo_pose_nav.geometry.roll import roll_projector

MEAN, COVARIANCE = state.unknown(tracked(0.0), CONFIG, MODEL.noise.bias_share)
SPREAD = np.sqrt(COVARIANCE.diagonal())
WAY, FORWARD = np.array([0.3, -0.2, 0.9]) * MM, HERE[:3, 2].copy()
FREE = {"tracker": np.zeros((6, 6)), "roll-free": roll_projector(HAND_EYE), "constant velocity": np.eye(6)}


def drifted(mean, dt, way=WAY):
    return process.drifted(mean, COVARIANCE, dt, way, FORWARD, 1.0, MODEL.drift, MODEL.breathing)


def dead_reckoned(mean, dt, free, follows=True):
    """The step that the prior's pose takes is counted into the offset, where the transition has it."""
    mean, transition, noise, motion = mean.copy(), np.eye(SIZE), np.zeros((SIZE, SIZE)), tracked(0.0)
    taken = process.dead_reckoned(mean, transition, noise, dt, follows, free, step(z=5), motion.variance, MODEL.passing)
    mean[OFFSET] += taken
    return mean, transition, noise


def assert_is_jacobian(jacobian, function, x, spread):
    """In units of the state's spread, so that no entry is too small to count."""
    scale = spread / spread[:, None]
    assert jacobian * scale == pytest.approx(derivative(function, x, 1e-4 * spread) * scale, abs=1e-6)


@pytest.mark.parametrize("dt", [0.0, 0.03, 0.8])
def test_the_drifts_jacobian(dt):
    x = np.random.default_rng(0).normal(MEAN, SPREAD / 2)
    assert_is_jacobian(drifted(x, dt)[1], lambda x: drifted(x, dt)[0], x, SPREAD)


@pytest.mark.parametrize("follows", [True, False])
@pytest.mark.parametrize("prior", FREE)
def test_dead_reckonings_jacobian(prior, follows):
    def after(x):
        return dead_reckoned(x, 0.04, FREE[prior], follows)

    x = np.random.default_rng(0).normal(MEAN, SPREAD)
    assert_is_jacobian(after(x)[1], lambda x: after(x)[0], x, SPREAD)


@pytest.mark.parametrize(("second_mm", "rate_factor"), [(0.5, 1), (20, 2)], ids=["plain", "an octave too low"])
def test_the_breaths_jacobian(second_mm, rate_factor):
    def after(x):
        return breathing.predict(x, np.zeros((breathing.SIZE,) * 2), 0.1, 0.0, MODEL.breathing)

    x = np.random.default_rng(0).normal(0, np.repeat([0, 2 * MM, second_mm * MM], [1, 6, 6]))
    x[0] = 10 * breathing.PER_MINUTE
    assert after(x)[0][0] == pytest.approx(rate_factor * x[0], rel=0.02)
    assert_is_jacobian(after(x)[1], lambda x: after(x)[0], x, SPREAD[BREATH])


def test_a_breath_comes_round_after_its_period():
    x, p = np.random.default_rng(0).normal(MEAN, SPREAD / 2), CONFIG.estimator.breathing
    x[BREATH.start], period = MEAN[BREATH.start], 60 / p.rate_per_min
    assert drifted(x, period)[0][BREATH][1:] == pytest.approx(x[BREATH][1:] * np.exp(-period / p.memory_s))


def test_a_turned_registration_shifts_the_camera_as_it_advances():
    x = MEAN.copy()
    x[TURN] = np.array([0.5, -0.3, 0.2]) * DEG
    assert drifted(x, 0.1)[0][SHIFT] == pytest.approx(exp(x[TURN]) @ WAY - WAY, abs=1e-4 * MM)


def test_the_aligners_bias_keeps_its_variance_and_fades_with_travel():
    _, transition, noise = drifted(MEAN, 0.0, FORWARD * MODEL.noise.bias_length_mm * MM)
    assert transition[BIAS, BIAS] == pytest.approx(np.eye(7) / np.e)
    assert process.propagated(transition, COVARIANCE, noise)[BIAS, BIAS] == pytest.approx(COVARIANCE[BIAS, BIAS])


@pytest.mark.parametrize("dt", [0.03, 2.0])
def test_dead_reckoning_integrates_an_ornstein_uhlenbeck_velocity(dt):
    """Van Loan's method gives the exact transition and noise."""
    p = CONFIG.estimator.motion
    _, transition, noise = dead_reckoned(MEAN, dt, np.eye(6))
    rates = np.array([[0, 1], [0, -1 / p.velocity_memory_s]])
    for axis, speed in enumerate(p.speed):
        power = np.diag([0, 2 * speed**2 / p.velocity_memory_s])
        blocks = expm(np.block([[-rates, power], [np.zeros((2, 2)), rates.T]]) * dt)
        pair = np.ix_(*[[OFFSET.start + axis, VELOCITY.start + axis]] * 2)
        assert transition[pair] == pytest.approx(blocks[2:, 2:].T)
        assert noise[pair] == pytest.approx(blocks[2:, 2:].T @ blocks[:2, 2:])
