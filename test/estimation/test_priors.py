import numpy as np
import pytest
from estimation.beliefs import CONFIG, HAND_EYE, HERE, deg_between, derivative, mm_between, roll_free, step

from endo_pose_nav.estimation.priors import FreeMotion, Motion, RollFreeMotion, tracker_with_dead_reckoning
from endo_pose_nav.geometry.poses import DEG, MM, inverse, local_coordinates, retract, six

VELOCITY = step(1, -2, 8, 5, -10, 15)
NOISE = six(CONFIG.tracker.noise_mm * MM, CONFIG.tracker.noise_deg * DEG)


def true_pose(stamp):
    return retract(HERE, VELOCITY * stamp)


def rolled(pose, angle):
    """About the sensor's axis."""
    return retract(pose @ inverse(HAND_EYE), np.array([0, 0, 0, 0, 0, angle])) @ HAND_EYE


def prior_of(sample, config=CONFIG, seconds=1):
    prior = tracker_with_dead_reckoning(config)
    for stamp in np.arange(40 * seconds + 1) / 40:
        prior.tracker.add(stamp, sample(stamp), HAND_EYE)
    return prior


@pytest.mark.parametrize("lag", [0.0, 0.11, -0.07])
def test_the_trackers_motion_is_the_pose_a_lag_later_and_its_derivative(lag):
    motion, pose = prior_of(true_pose).at(0.51, lag), true_pose(0.51 + lag)
    numeric = derivative(lambda t: local_coordinates(pose, true_pose(t[0])), np.array([0.51 + lag]), [1e-5])[:, 0]
    assert (type(motion), motion.stamp, motion.is_extrapolated) == (Motion, 0.51, False)
    assert mm_between(motion.pose, pose) + deg_between(motion.pose, pose) < 0.01
    assert motion.velocity / six(MM, DEG) == pytest.approx(numeric / six(MM, DEG), abs=0.1)


@pytest.mark.parametrize("stamp", [0.5, 1.0, 1.06], ids=["between samples", "at the newest", "beyond it"])
def test_the_trackers_variance_covers_its_error(stamp):
    rng, squares = np.random.default_rng(0), []
    for _ in range(20):
        motion = prior_of(lambda t: retract(true_pose(t), rng.normal(0, NOISE))).at(stamp)
        squares.append(local_coordinates(motion.pose, true_pose(stamp)) ** 2 / motion.variance)
    assert 0.05 < np.mean(squares) < 1
    assert motion.is_extrapolated == (stamp > 1)


@pytest.mark.parametrize("spike", [step(x=25), step(yaw=30)], ids=["shift", "turn"])
@pytest.mark.parametrize("stamp", [0.5, 0.55, 0.6])
def test_the_variance_covers_a_spike_that_the_smoothing_spreads(spike, stamp):
    motion = prior_of(lambda t: retract(true_pose(t), spike * (t == 0.5))).at(stamp)
    assert (local_coordinates(motion.pose, true_pose(stamp)) ** 2 < 2.5**2 * motion.variance).all()


def test_constant_velocity_stands_in_for_the_tracker_for_a_while():
    prior, age = prior_of(true_pose), CONFIG.limits.tracker_age_s
    assert [type(prior.at(1 + late)) for late in (0, 0.3, age - 0.01)] == [Motion, FreeMotion, FreeMotion]
    assert prior.at(1 + age + 0.01) is None
    assert tracker_with_dead_reckoning(CONFIG).at(0.0) is None


def test_the_samples_of_single_frames_are_not_averaged():
    def sample(stamp):
        return retract(HERE, step(x=5 * (stamp == 0.5)))

    alone, smoothed = (prior_of(sample, CONFIG.changed({"single_frame": each})).at(0.5) for each in (True, False))
    assert mm_between(smoothed.pose, HERE) < 2 < 3.5 < mm_between(alone.pose, HERE)


def test_whatever_roll_a_5_dof_sensor_reports_is_ignored():
    rng, config = np.random.default_rng(0), CONFIG.changed({"tracker.measures_roll": False})
    motion = prior_of(lambda t: rolled(true_pose(t), rng.uniform(-np.pi, np.pi)), config).at(0.5)
    nearest = motion.nearest(true_pose(0.5))
    assert type(motion) is RollFreeMotion
    assert mm_between(nearest.pose, true_pose(0.5)) + deg_between(nearest.pose, true_pose(0.5)) < 0.02
    left = (np.eye(6) - motion.free) @ (nearest.velocity - prior_of(true_pose).at(0.5).velocity)
    assert left / six(MM, DEG) == pytest.approx(np.zeros(6), abs=0.3)


def test_the_free_direction_of_a_5_dof_sensor_is_the_rolls_derivative():
    free = roll_free(0.0).free
    by_roll = derivative(lambda angle: local_coordinates(HERE, rolled(HERE, angle[0])), np.zeros(1), [1e-5])[:, 0]
    assert free @ by_roll == pytest.approx(by_roll, abs=1e-8)
    assert free @ free == pytest.approx(free)
    assert np.linalg.matrix_rank(free) == 1
