from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from estimation.beliefs import (
    BAD,
    CONFIG,
    EVIDENCE,
    GOOD,
    HERE,
    MODEL,
    OFF,
    among,
    fit_at,
    mm_between,
    place,
    step,
    tracked,
    untracked,
)

from endo_pose_nav.estimation import relocalizer
from endo_pose_nav.estimation.hypotheses import Hypotheses
from endo_pose_nav.frontend.networks import NetworkFrontend, Proposal
from endo_pose_nav.geometry.poses import RAS_FROM_LPS, retract

P = CONFIG.estimator.search
BLANK = Hypotheses.unknown(CONFIG.estimator, EVIDENCE)


class Bench:
    """A relocalizer whose searches end at one offset from their centre with one misfit, and are noted."""

    def __init__(self, thread):
        self.offset, self.misfit, self.searches = OFF, GOOD, []
        self.networks = NetworkFrontend(None, CONFIG.cues, None)
        self.relocalizer = relocalizer.Relocalizer(MODEL, self.networks, thread)

    def search(self, _aligner, hints, prior, _parameters, shell, _polish):
        self.searches.append(SimpleNamespace(hints=hints, centre=prior[0], shell=shell))
        return [fit_at(retract(prior[0], self.offset), misfit=self.misfit)]

    def frame(self, hypotheses, motion):
        """The result that joins it, if any. The lumen is everywhere."""
        view = SimpleNamespace(frame=SimpleNamespace(stamp=motion.stamp), field=None)
        aligner = SimpleNamespace(scene=SimpleNamespace(distance_outside=lambda _: -1))
        self.relocalizer.submit(SimpleNamespace(view=view, aligner=aligner, open=1, strange=0), hypotheses, motion)
        return self.relocalizer.poll(motion.stamp)

    def result(self, hypotheses):
        """Of a search at the stamp 0."""
        return self.frame(hypotheses, tracked(0.0)) or self.relocalizer.poll(np.inf)


@pytest.fixture
def bench(monkeypatch):
    with ThreadPoolExecutor(1) as thread:
        monkeypatch.setattr(relocalizer, "search", (bench := Bench(thread)).search)
        yield bench


def test_the_first_search_joins_its_own_frame_and_ends_once_a_place_stands_out(bench):
    found, searched, _ = bench.frame(BLANK, tracked(0.0))
    assert (len(bench.searches), searched) == (1, pytest.approx(P.detection))
    assert found[0].log_weight == pytest.approx(np.log(P.detection) - GOOD)
    assert BLANK.merge(found, searched).confirmed(0.0)


def test_while_nothing_fits_the_flipped_tracker_and_wider_shells_are_searched_too(bench):
    bench.misfit = BAD
    merged = BLANK.merge(*bench.result(BLANK)[:2])
    assert [mm_between(each.centre, RAS_FROM_LPS @ HERE) < 1e-6 for each in bench.searches].count(True) == 1
    assert max(each.shell for each in bench.searches) > 0
    assert merged.log_none > BLANK.log_none


@pytest.mark.parametrize(("misfit", "interval"), [(GOOD, P.interval_s), (BAD, P.doubt_interval_s)])
def test_later_searches_come_at_their_interval_and_join_a_frame_set_by_the_stamps(bench, misfit, interval):
    joined = {}
    for stamp in np.arange(0, 2.9 * interval, interval / 64):
        leader = place(tracked(stamp), probability=0.999, misfit=misfit)
        if result := bench.frame(among(leader, anchor=leader.filter), tracked(stamp)):
            joined[result.found[0].fitted] = stamp
    assert np.diff(list(joined)).mean() == pytest.approx(interval, rel=0.03)
    assert all(-1e-9 < at - searched - P.latency_s < interval / 60 for searched, at in joined.items())


def test_a_blind_spell_brings_the_next_search_forward(bench):
    searched = []
    for stamp in np.arange(0, 0.9 * P.interval_s, 0.05):
        leader = place(tracked(stamp), probability=0.999, misfit=GOOD)
        if not 0.5 < stamp < 1.49 and (result := bench.frame(among(leader, anchor=leader.filter), tracked(stamp))):
            searched.append(result.found[0].fitted)
    assert searched == pytest.approx([0, 1.5])


@pytest.mark.parametrize(("own", "takes_over"), [(GOOD, False), (-1.0, True)])
def test_a_new_place_gains_as_far_as_it_fits_better_than_the_present_one(bench, own, takes_over):
    bench.offset, before = step(z=-10), among(place(tracked(0.0), probability=0.9, name=(-1.0, 0), misfit=own))
    merged = before.merge(*bench.result(before)[:2])
    assert (merged.places[0].name != (-1.0, 0), len(merged.places)) == (takes_over, 2)


def test_the_leaders_fit_and_daapnets_proposal_are_hints(bench):
    leader, proposed = place(tracked(0.0), probability=0.999), retract(HERE, step(roll=90))
    bench.networks.proposal = lambda *_: Proposal(proposed, None, None, None)
    bench.result(among(leader, anchor=leader.filter))
    assert np.array_equal(bench.searches[0].hints, [leader.fit.pose, proposed])


def test_a_gap_in_the_tracker_is_searched_only_about_the_anchor(bench):
    assert bench.frame(BLANK, untracked(0.1)) is None
    anchor = place(tracked(0.0)).filter.predict(untracked(0.1))
    assert bench.frame(among(anchor=anchor), untracked(0.1))
    assert [mm_between(each.centre, anchor.pose) for each in bench.searches] == [pytest.approx(0, abs=1e-6)]
