import numpy as np
import pytest
from estimation.beliefs import CONFIG

from endo_pose_nav.frontend.occlusion import OcclusionMask

P = CONFIG.estimator.video
FIELD = np.ones((56, 56), bool)
PINK, BLUE, GREY = [0.3, 0, -0.1], [-0.3, 0, 0.4], [0, 0, 0]  # in logarithms


def logs(wall=PINK, hidden=np.s_[:0], by=GREY):
    """A wall that darkens from left to right, with something before it."""
    colours = np.tile(np.array(wall, float), (56, 56, 1))
    colours[hidden] = by
    noise = np.random.default_rng(0).normal(0, 0.01, (3, 56, 56))
    return (colours.transpose(2, 0, 1) + np.linspace(5, 3.5, 56) + noise).astype(np.float32)


def learnt(wall=PINK):
    """A mask that has seen that wall up to the stamp 1."""
    mask = OcclusionMask(P)
    for stamp in np.arange(11) / 10:
        assert not mask.hidden(stamp, logs(wall), FIELD).any()
        mask.learn(stamp)
    return mask


@pytest.mark.parametrize("wall", [PINK, BLUE])
def test_a_tool_is_masked_whatever_the_walls_colour(wall):
    mask = learnt(wall)
    hidden = mask.hidden(1.03, logs(wall, np.s_[36:, 20:40]), FIELD)
    assert hidden[38:, 22:38].all()
    assert not hidden[:32].any()
    assert mask.strange == pytest.approx(hidden.mean())


def test_a_thin_vessel_is_not_masked():
    assert not learnt().hidden(1.03, logs(hidden=np.s_[:, 30:32], by=[0.4, -0.3, -0.3]), FIELD).any()


def test_a_new_white_balance_is_tried_unmasked_and_learnt_only_if_it_fits():
    for has_fitted in (True, False):
        mask = learnt()
        assert not mask.hidden(1.03, logs(BLUE), FIELD).any()
        assert mask.strange > 0.95
        if has_fitted:
            mask.learn(1.03)
        mask.hidden(1.06, logs(BLUE), FIELD)
        assert (mask.strange < 0.05) == has_fitted
