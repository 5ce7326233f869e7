import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from endo_pose_nav.integrity.bounds import Alternative, bound95, dominant
from endo_pose_nav.integrity.reasons import Code

RISK = 0.03
OWN = np.diag([0.3, 0.3, 0.6, 0.5, 0.5, 1.0]) ** 2


def other(probability, spread, shift=0.0, turn=0.0):
    """A normal component of a mixture, about the published pose."""
    return probability, np.array([0, 0.6 * shift, 0.8 * shift, 0, 0, turn]), np.eye(6) * spread**2


def alternative(probability, mean, covariance):
    return Alternative(probability, covariance + np.outer(mean, mean), Code.AMBIGUOUS)


@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 1, 0.01), (5, 0.3, 0.3), (3, 2, 1)])
def test_the_bound_holds_95_percent(spread):
    errors, turn = np.random.default_rng(0).normal(0, spread, (100_000, 3)), Rotation.random(random_state=0).as_matrix()
    bound = bound95(turn @ np.diag(spread) ** 2.0 @ turn.T)
    assert np.mean(np.linalg.norm(errors, axis=1) < bound) == pytest.approx(0.95, abs=0.01)


MIXTURES = {
    **{f"a rival of {p}": [other(p, 0.4, shift=12)] for p in (0.04, 0.06, 0.08, 0.2, 0.5)},
    **{f"nowhere with {p}": [other(p, 9)] for p in (0.04, 0.1, 0.3, 0.6, 0.99)},
    "a near rival": [other(0.4, 0.4, shift=2)],
    "a likely rival before an unlikely nowhere": [other(0.02, 9), other(0.3, 0.4, shift=5)],
    "three that count only together": [other(0.025, 0.4, shift) for shift in (10, 11, 12)],
    "rivals and nowhere": [other(0.1, 9), other(0.2, 0.4, shift=20), other(0.2, 1, shift=6)],
    "a rival that is only rolled": [other(0.4, 0.2, turn=45)],
    "a rolled rival beside a shifted one": [other(0.3, 0.2, turn=45), other(0.1, 0.2, shift=2)],
}


@pytest.mark.parametrize("name", MIXTURES)
def test_the_widened_bound_holds_for_the_mixture_and_is_not_far_too_wide(name):
    rng, others = np.random.default_rng(0), MIXTURES[name]
    components = [(1 - sum(p for p, _, _ in others), np.zeros(6), OWN), *others]
    errors = np.concatenate([rng.multivariate_normal(mean, cov, round(40_000 * p)) for p, mean, cov in components])
    covariance = dominant([alternative(*each) for each in others], RISK).widen(OWN)
    for part in (slice(0, 3), slice(3, 6)):
        sizes, bound = np.linalg.norm(errors[:, part], axis=1), bound95(covariance[part, part])
        assert np.mean(sizes < bound) > 0.94
        assert bound < 2 * np.quantile(sizes, 1 - RISK)


def test_alternatives_that_sum_to_less_than_the_risk_are_left_out():
    assert dominant([], RISK) is None
    assert dominant([alternative(*other(0.014, 9)), alternative(*other(0.014, 0.4, shift=30))], RISK) is None


def test_an_alternative_never_narrows_a_bound():
    for narrow in (other(0.5, 0.1), other(0.5, 0.1, shift=5), other(0.5, 0.1, turn=20)):
        covariance = dominant([alternative(*narrow)], RISK).widen(OWN)
        for part in (slice(0, 3), slice(3, 6)):
            assert bound95(covariance[part, part]) >= bound95(OWN[part, part])
