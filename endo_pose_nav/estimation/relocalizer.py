"""Searching widely now and then: it brings new hypotheses, and says by how much the old ones win."""

import math
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.estimation.belief import Belief
from endo_pose_nav.estimation.clarity import CLEAR, Usual
from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.estimation.flips import FlipWatch
from endo_pose_nav.estimation.hypotheses import PROVEN, Hypothesis, ranked, towards
from endo_pose_nav.frontend import search
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.frontend import Sight
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.frontend.pyramid import FINE
from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates

_SURE, _IN_DOUBT, _IN_VAIN, _SLIPPED, _AT_FIRST = 3.0, 0.5, 1.5, 0.25, 0.2  # s between searches
_BLIND, _CLEARED = 0.6, 0.15  # s: after so long without a view, a search is due as soon as there is one
_FIRST, _VAIN = 4, 20  # searches without a confirmed frame
_LOST, _OPEN = range(2, _VAIN), (2, 5, 10, _VAIN)  # which of them are wide: with no fit, and with no winner
_NEAR, _FEW, _MANY = 6, 28, 80  # starts
_PASSES = 2  # of DaAPNet
PATIENT_TURNS = 2.5 * DEG
_JUMP = 5.0  # log odds against a leader of long standing being suddenly wrong
_ELSEWHERE = 3 * MM  # a fit this far away is another place
_WIDEST_MARGIN = 0.3  # in mismatch: the most that one search can vouch for
_POOR = 0.7, 0.3  # above this misfit a lead counts for less, by so much for each unit
_WORTH_A_MOVE = 0.25  # in mismatch, before a place is proven
_FLANK = 3.5  # the rise of the mismatch to another place along the tube, in sharpnesses
_BEATEN = 0.05  # in mismatch


@dataclass(frozen=True)
class Case:
    """One frame to be searched, with all that was believed of it. Nothing in it changes."""

    belief: Belief  # before the frame
    hypotheses: list[Hypothesis]  # that have just followed it
    sight: Sight
    aligner: Aligner
    tracked: Array


class Challenger:
    """Decides when to search, and around what."""

    def __init__(self, advisor: NetworkFrontend, aside: Executor | None) -> None:
        """A search takes as long as several frames. Given somewhere `aside` to run it, they need not wait."""
        self._advisor, self._aside = advisor, aside
        self._searched, self._failures = -math.inf, 0
        self.flips = FlipWatch()
        self._pending: tuple[Case, Future[list[Hypothesis]]] | None = None

    def challenged(self, case: Case) -> list[Hypothesis]:
        """The case's hypotheses, after a search if one is due and is not run aside."""
        stamp = case.sight.frame.stamp
        self._failures *= bool(case.belief.doubt)
        if self._pending or stamp - self._searched < self._interval(case.belief, case.hypotheses):
            return case.hypotheses
        self._searched, self._failures = stamp, self._failures + 1
        if self._aside is None:
            return self._verdict(case, self._failures)
        self._pending = case, self._aside.submit(self._verdict, case, self._failures)
        return case.hypotheses

    @property
    def is_searching(self) -> bool:
        """Whether a verdict is still to come."""
        return self._pending is not None

    def informed(self, belief: Belief) -> Belief:
        """With the verdict of a search that has ended aside. The next frame ranks its rivals."""
        if not self._pending or not self._pending[1].done():
            return belief
        (case, future), self._pending = self._pending, None
        verdict, known = {h.name: h for h in future.result()}, {h.name for h in case.hypotheses}
        lead = _JUMP if case.hypotheses else 0.0
        if case.hypotheses and case.hypotheses[0].name in verdict:
            lead = verdict[case.hypotheses[0].name].penalty
        kept = [
            replace(h, margin=new.margin, improves=new.improves, proven_mismatch=new.proven_mismatch)
            if (new := verdict.get(h.name))
            else h
            for h in belief.hypotheses
        ]
        rivals = [replace(h, penalty=h.penalty - lead) for h in verdict.values() if h.name not in known]
        usual = belief.usual or (Usual.of(rivals[0].fit) if rivals else None)
        return replace(belief, hypotheses=(*kept, *rivals), usual=usual)

    def _verdict(self, case: Case, failures: int) -> list[Hypothesis]:
        belief, hypotheses, aligner, tracked = case.belief, case.hypotheses, case.aligner, case.tracked
        # What a once proven correction knows of the breath and the rotation outlasts a change of place.
        prior, held = belief.unknown(case.sight.frame.stamp), belief.held and belief.held.correction
        if held and (failures % 4 or not belief.doubt):
            prior = held.loosened(belief.config.tracker.error_mm * MM, PATIENT_TURNS)
        priors = prior.over_rolls(tracked, hypotheses[0].fit.pose if hypotheses else tracked)
        starts, polish = _effort(case, failures)
        found = self._found(case, priors, starts, polish)

        usual = belief.usual or Usual.of(found[0][1])
        rivals = _rivals(case, found, usual, priors[0])
        fits = [fit for _, fit in found] + [h.fit for h in hypotheses]
        if belief.spindle is None and not belief.config.single_frame:
            self.flips.add(aligner, tracked, belief.unknown(prior.stamp), min(fits, key=lambda fit: fit.mismatch))
        former = held.apply(tracked) if held else tracked
        unmoved = aligner.start(former[None], former, prior.wall, priors[0].uncertainty(priors[0].apply(tracked)))
        aligner.improve(unmoved, FINE, 1)
        stay = unmoved.each()[0]._replace(pose=former)
        judged = [(h, _judged(h, fits, usual, aligner.scene, stay)) for h in ranked(hypotheses + rivals, tracked)]
        # A search nearby can take away from a margin, but cannot vouch for more.
        return [replace(new, margin=min(new.margin, old.margin)) if starts == _NEAR else new for old, new in judged]

    def _found(self, case: Case, priors: list[Correction], starts: int, polish: int) -> list[tuple[Correction, Fit]]:
        """The best fits, each with its prior. The first prior's also start from the leader and from DaAPNet."""
        centres = [prior.apply(case.tracked) for prior in priors]
        hints = [h.fit.pose for h in case.hypotheses[:1]]
        if (_is_open(case) or len(case.hypotheses) != 1) and (
            proposal := self._advisor.proposal(case.sight, (hints or centres)[0], _PASSES)
        ):
            hints.append(proposal.pose)
        found = []
        for n, (prior, centre) in enumerate(zip(priors, centres, strict=True)):
            firsts, effort = ([centre], (_FEW, 1)) if n else ([centre, *hints], (starts, polish))
            fits = search.search(case.aligner, firsts, centre, prior.wall, prior.uncertainty(centre), *effort)
            found += [(prior, fit) for fit in fits]
        return sorted(found, key=lambda pair: search.cost(pair[1]))[:5]

    def _interval(self, belief: Belief, hypotheses: list[Hypothesis]) -> float:
        if self._failures > _VAIN:
            return _IN_VAIN
        if belief.confirmed == -math.inf and self._failures < _FIRST:
            return _AT_FIRST
        if hypotheses:
            leader = hypotheses[0]
            if leader.former_clarity < CLEAR <= leader.clarity and belief.seen > belief.confirmed + _BLIND:
                return _CLEARED
            if leader.has_slipped:
                return _SLIPPED
        return _IN_DOUBT if belief.doubt else _SURE


def _is_open(case: Case) -> bool:
    """Whether no place has won."""
    return bool(case.belief.doubt) and not (case.hypotheses and case.hypotheses[0].is_proven)


def _effort(case: Case, failures: int) -> tuple[int, int]:
    """The number of starts, and of polishing steps."""
    if case.belief.config.single_frame:
        return _FEW, 3
    if not case.hypotheses:
        return _MANY, 3
    leader, doubt = case.hypotheses[0], case.belief.doubt
    if failures in (_LOST if not leader.clarity else _OPEN if _is_open(case) else ()):
        return _MANY, 2
    return _NEAR if leader.has_slipped and not doubt else _FEW, 2 if doubt or leader.has_slipped else 1


def _rivals(case: Case, found: list[tuple[Correction, Fit]], usual: Usual, nearest: Correction) -> list[Hypothesis]:
    """A hypothesis for each clear fit, with its odds against the leader, whose prior is `nearest`."""
    tracked, held = case.tracked, case.belief.held
    penalties = [search.cost(fit, max(fit.surprise, 1) if held else None) for _, fit in found]
    if case.hypotheses:
        leader, centre = case.hypotheses[0], nearest.apply(tracked)
        step = local_coordinates(centre, leader.correction.apply(tracked))
        surprise = 1 if held else float(step @ np.linalg.solve(nearest.uncertainty(centre)[:6, :6], step))
        own = search.cost(leader.fit, surprise)
        least = 0.5 if leader.is_proven else -1.0  # one frame does not unseat a proven leader
        penalties = [max(min(leader.standing, _JUMP) + penalty - own, least) for penalty in penalties]
    stamp = case.sight.frame.stamp
    return [
        Hypothesis((stamp, n), prior.updated(tracked, fit)[0], fit, clarity, penalty, proven_mismatch=fit.mismatch)
        for n, ((prior, fit), penalty) in enumerate(zip(found, penalties, strict=True))
        if (clarity := usual.clarity(fit)) >= CLEAR
    ]


def _judged(hypothesis: Hypothesis, fits: list[Fit], usual: Usual, scene: Scene, stay: Fit) -> Hypothesis:
    """In another patient's airway every tube fits a little; only the right place fits much better than the rest.

    `stay` is the fit of the pose that would be published if no hypothesis were.
    """
    own = hypothesis.fit
    here = own.pose[:3, 3]
    others = [fit for fit in fits if math.dist(fit.pose[:3, 3], here) > _ELSEWHERE]
    margins = [fit.mismatch - own.mismatch for fit in others]
    if any(margin < -_BEATEN and usual.clarity(fit) >= CLEAR for fit, margin in zip(others, margins, strict=True)):
        # An old lead counts for nothing beside a place that plainly fits better now.
        return replace(hypothesis, margin=min(hypothesis.margin, 0.0), improves=False, proven_mismatch=own.mismatch)
    if hypothesis.clarity < CLEAR:
        return hypothesis
    close = [fit.pose[:3, 3] for fit, margin in zip(others, margins, strict=True) if margin < PROVEN]
    in_sight = scene.sees(here, np.array([*scene.pushed_inside(stay.pose[None, :3, 3], MM), *close])).all()
    margin = min(*margins, -math.log(own.misfit), _WIDEST_MARGIN) - _POOR[1] * max(own.misfit - _POOR[0], 0)
    margin = min(margin, max(hypothesis.margin, _FLANK * own.sharpness))  # a flat fit cannot beat its neighbours
    margin = towards(hypothesis.margin, margin, 0.5 * hypothesis.clarity)
    improves = bool(in_sight and (hypothesis.improves or stay.mismatch > own.mismatch + _WORTH_A_MOVE))
    return replace(hypothesis, margin=margin, improves=improves, proven_mismatch=own.mismatch)
