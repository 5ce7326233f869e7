import numpy as np
from estimation.beliefs import CONFIG, MODEL, mm_between, seen_at, tracked

from endo_pose_nav.estimation.correction_map import CorrectionMap
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.geometry.poses import MM, rigid


def poses(depth):
    """The true one and the tracker's, so many millimetres into a lung whose shape has changed."""
    bent = np.array([4 * np.sin(depth / 25), 3 * np.cos(depth / 20), depth])
    return rigid(np.eye(3), [0, 0, depth * MM]), rigid(np.eye(3), bent * MM)


def advanced():
    """The map and the filter after 80 mm in 10 s."""
    records, belief = CorrectionMap(CONFIG.estimator), Filter.unknown(MODEL, tracked(0.0, poses(0)[1]))
    for stamp in np.arange(151) / 15:
        truth, pose = poses(8 * stamp)
        records.remember(belief := seen_at(belief.predict(tracked(stamp, pose)), truth))
    return records, belief


def withdrawn_blind(records, belief):
    """The mean error over the second half of the way back."""
    errors = []
    for time in np.arange(1, 151) / 15:
        truth, pose = poses(80 - 8 * time)
        belief = records.recall(belief.predict(tracked(10 + time, pose)))
        errors.append(mm_between(belief.pose, truth))
    return np.mean(errors[75:])


def test_the_correction_is_recalled_on_a_blind_way_back():
    records, belief = advanced()
    assert withdrawn_blind(records, belief) < 0.7 < 3 < withdrawn_blind(CorrectionMap(CONFIG.estimator), belief)


def test_a_jump_outdates_the_records():
    records, belief = advanced()
    assert withdrawn_blind(records, belief.loosened()) > 3
    records.remember(belief.loosened())
    assert withdrawn_blind(records, belief.loosened()) > 3


def test_a_record_is_taken_in_once_and_not_while_it_is_fresh():
    records, belief = advanced()
    assert records.recall(belief) is belief
    later = belief.predict(tracked(30.0, poses(80)[1]))
    recalled = records.recall(later)
    assert recalled.marginal.trace() < later.marginal.trace()
    assert records.recall(recalled) is recalled


def test_a_scope_that_hovers_between_two_records_takes_each_in_once():
    (records, belief), taken = advanced(), 0
    for n in range(20):
        predicted = belief.predict(tracked(30.0 + n, poses(70 + 4 * (n % 2))[1]))
        taken += (belief := records.recall(predicted)) is not predicted
    assert 2 <= taken <= 4
