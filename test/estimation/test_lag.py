import numpy as np
import pytest
from estimation.beliefs import CONFIG, OFF

from endo_pose_nav.estimation.lag import LagEstimator
from endo_pose_nav.estimation.priors import tracker_with_dead_reckoning
from endo_pose_nav.geometry.poses import DEG, MM, exp, retract, rigid, six

SPREAD, MOST = CONFIG.estimator.lag.spread_s, CONFIG.estimator.lag.most_s


def estimated(lag, expected=0.0, swing=0.2, seconds=20):
    """From a scope that swings by so many radians, with a tracker that is off by a constant."""

    def pose(time):
        return rigid(exp(swing * np.sin(np.array([1.3, 1.9, 0.7]) * time)), np.zeros(3))

    rng, config = np.random.default_rng(0), CONFIG.changed({"tracker.lag_s": expected})
    tracker, estimator = tracker_with_dead_reckoning(config).tracker, LagEstimator(config)
    for stamp in np.arange(30 * seconds) / 30:
        tracker.add(stamp, retract(pose(stamp - lag), OFF + rng.normal(0, six(0.15 * MM, 0.2 * DEG))), np.eye(4))
        estimator.add(stamp, pose(stamp), tracker)
    return estimator


@pytest.mark.parametrize(("lag", "expected"), [(-0.17, 0), (0, 0), (0.12, 0), (0.45, 0.4)])
def test_the_lag_is_estimated_within_its_own_spread(lag, expected):
    estimator = estimated(lag, expected)
    assert estimator.lag == pytest.approx(lag, abs=min(0.012, 3 * np.sqrt(estimator.variance)))
    assert estimator.variance < (SPREAD / 4) ** 2


def test_a_scope_at_rest_says_nothing_of_the_lag():
    estimator = estimated(0.1, expected=0.03, swing=0, seconds=10)
    assert estimator.lag == pytest.approx(0.03, abs=0.015)
    assert estimator.variance > (0.8 * SPREAD) ** 2


def test_the_lag_stays_within_its_limit():
    assert estimated(MOST + 0.1).lag == pytest.approx(MOST)
