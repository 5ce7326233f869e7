import math
from dataclasses import replace

import numpy as np
import pytest
from estimation.beliefs import (
    BAD,
    CLEAR,
    CONFIG,
    EVIDENCE,
    GOOD,
    HERE,
    OBSTRUCTED,
    OFF,
    among,
    fit_at,
    mm_between,
    place,
    step,
    tracked,
)

from endo_pose_nav.estimation.hypotheses import Hypotheses
from endo_pose_nav.geometry.poses import retract

P = CONFIG.estimator.hypotheses
NOW = tracked(0.0)
BLANK = Hypotheses.unknown(CONFIG.estimator, EVIDENCE)


def rival(n, probability, stamp=0.0, **more):
    return place(NOW, OFF + step(x=6 * n), probability, name=(stamp, n), **more)


def weights(hypotheses):
    """Of the places and then of the unfound one, which must sum to one."""
    every = np.exp([*(h.log_weight for h in hypotheses.places), hypotheses.log_unfound])
    assert every.sum() == pytest.approx(1)
    return every


def watched(hypotheses, misfits, seconds, rate_hz=10, view=CLEAR):
    """With the scope at rest, and each place fitting where it is with the misfit of its rank."""
    start = hypotheses.places[0].filter.stamp
    for time in np.arange(1, round(seconds * rate_hz) + 1) / rate_hz:
        hypotheses = hypotheses.predict(tracked(start + time), 1 / rate_hz)
        fits = [fit_at(h.filter.pose, misfit=misfits[h.name[1]]) for h in hypotheses.places]
        hypotheses = hypotheses.update(fits, view, 1 / rate_hz)
        weights(hypotheses)
    return hypotheses


def test_before_any_frame_the_place_is_unfound_and_the_airway_may_be_wrong():
    assert weights(BLANK) == [1]
    assert BLANK.probability(BLANK.log_unfound) == pytest.approx(1 - P.wrong_prior)
    assert BLANK.confirmed(0.0) is None


def test_the_first_search_is_bayess_rule_for_the_places_and_for_the_airway():
    merged = BLANK.merge([rival(0, 3.0), rival(1, 6.0)], searched=0.9)
    assert [h.name[1] for h in merged.places] == [1, 0]
    assert weights(merged) == pytest.approx(np.array([6, 3, 0.1]) / 9.1)
    assert math.exp(merged.log_none - BLANK.log_none) == pytest.approx(1 / 9.1)


def test_a_later_search_shares_out_the_unfound_weight_and_says_nothing_of_the_airway():
    before = among(rival(0, 0.8), none=0.02)
    merged = before.merge([rival(1, 2.0, stamp=1.0)], searched=0.5)
    assert weights(merged) == pytest.approx(np.array([0.8, 0.2 * 2, 0.2 * 0.5]) / 1.3)
    assert merged.log_none == before.log_none


def test_a_place_that_is_found_again_keeps_its_filter_and_is_not_counted_twice():
    elder = rival(0, 0.5)
    twins = [place(NOW, OFF + step(x=0.1 * n), 4.0, name=(1.0, n)) for n in (1, 2)]
    merged = among(elder).merge(twins, searched=0.5)
    assert [(h.name, h.filter is elder.filter) for h in merged.places] == [(elder.name, True)]
    assert weights(merged) == pytest.approx(np.array([2, 0.25]) / 2.25)


def test_places_that_are_too_many_or_too_light_go_back_among_the_unfound():
    many = BLANK.merge([rival(n, 1.0) for n in range(P.most + 2)], searched=0.9)
    assert weights(many) == pytest.approx(np.array([1] * P.most + [2.1]) / (P.most + 2.1))
    assert len(BLANK.merge([rival(0, 1.0), rival(1, 1e-7)], searched=0.9).places) == 1


def test_without_frames_a_place_fades_at_the_hazards_rate():
    later = among(rival(0, 0.99)).predict(tracked(20.0), 20.0)
    assert weights(later)[0] == pytest.approx(0.99 * math.exp(-20 * P.hazard_per_s))
    assert not later.is_sure(later.places[0])


@pytest.mark.parametrize("rate_hz", [5, 60])
def test_evidence_accrues_by_the_view_and_not_by_the_frame(rate_hz):
    still = place(NOW, step(), 0.4, name=(0.0, 1))  # a correction would in part be taken for a breath, which travels
    first, second = watched(among(still, rival(0, 0.4)), [-1, -2], 1, rate_hz).places
    assert first.name[1] == 1
    assert first.log_weight - second.log_weight == pytest.approx(1 / P.view_s, rel=0.02)


def test_a_place_is_confirmed_once_its_rival_fits_worse():
    tied = watched(among(rival(0, 0.4), rival(1, 0.4)), [GOOD, GOOD], 2)
    assert tied.confirmed(2.0) is None
    assert weights(tied)[:2] == pytest.approx([0.5, 0.5], abs=0.01)
    decided = watched(tied, [BAD, GOOD], 2)
    assert [h.name for h in decided.places] == [decided.confirmed(4.0).name] == [(0.0, 1)]
    assert decided.confirmed(4.1) is None  # a frame that it was not fitted to


def test_the_best_of_bad_places_loses_to_none_of_these_but_not_for_good():
    doubted = watched(among(rival(0, 0.99), none=P.wrong_prior), [BAD], 10)
    assert doubted.probability(doubted.places[0].log_weight) + doubted.probability(doubted.log_unfound) < 0.01
    longer = watched(doubted, [BAD], 10)
    assert longer.log_none == pytest.approx(doubted.log_none, abs=1)
    found_again = longer.merge([place(tracked(20.0), name=(20.0, 0))], searched=0.5)
    assert watched(found_again, [GOOD], 10).confirmed(30.0)


def test_an_obstructed_view_neither_moves_the_weights_nor_confirms():
    before = among(rival(0, 0.999), none=0.001)
    for misfit in (GOOD, BAD):
        after = watched(before, [misfit], 1, view=OBSTRUCTED)
        assert weights(after) == pytest.approx(weights(before.predict(tracked(1.0), 1.0)), abs=1e-6)
        assert after.log_none == pytest.approx(before.log_none)
        assert after.confirmed(1.0) is None


def test_a_flipped_place_is_never_sure_and_counts_against_the_airway():
    before = among(rival(0, 0.999, is_flipped=True), none=0.001)
    assert before.confirmed(0.0) is None
    assert watched(before, [GOOD], 1).log_none > before.log_none + 1


def test_a_fit_that_is_likely_an_outlier_hardly_moves_its_filter():
    before = watched(among(rival(0, 0.99)), [GOOD], 1).predict(tracked(1.1), 0.1)
    aside = retract(HERE, OFF + step(y=0.5))
    good, bad = (before.update([fit_at(aside, misfit=misfit)], CLEAR, 0.1).places[0] for misfit in (GOOD, BAD))
    assert mm_between(bad.filter.pose, before.places[0].filter.pose) < 0.01
    assert mm_between(good.filter.pose, before.places[0].filter.pose) > 0.1
    assert retract(bad.filter.pose, bad.residual) == pytest.approx(aside)


def test_the_anchor_is_predicted_with_its_place_or_alone():
    leader = rival(0, 0.99)
    shared = among(leader, anchor=leader.filter).predict(tracked(0.5), 0.5)
    assert shared.anchor is shared.places[0].filter
    assert replace(shared, places=()).predict(tracked(1.0), 0.5).anchor.stamp == 1.0
