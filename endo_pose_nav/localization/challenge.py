"""Searching widely now and then: it brings new hypotheses, and says by how much the old ones win."""

import math
from dataclasses import replace

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.geometry.poses import DEG, MM, Array, step_between
from endo_pose_nav.localization import search
from endo_pose_nav.localization.advisor import Advisor
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.belief import Belief
from endo_pose_nav.localization.clarity import CLEAR, Usual
from endo_pose_nav.localization.correction import Correction
from endo_pose_nav.localization.fits import Fit
from endo_pose_nav.localization.grids import FINE
from endo_pose_nav.localization.hypotheses import PROVEN, Hypothesis, ranked, towards
from endo_pose_nav.localization.viewer import Sight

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


class Challenger:
    """Decides when to search, and around what."""

    def __init__(self, config: Config, advisor: Advisor) -> None:
        self._config, self._advisor = config, advisor
        self._searched, self._failures = -math.inf, 0

    def challenged(
        self, belief: Belief, hypotheses: list[Hypothesis], sight: Sight, aligner: Aligner, tracked: Array
    ) -> list[Hypothesis]:
        """The hypotheses that have just followed this frame from `belief`, after a search if one is due."""
        stamp = sight.frame.stamp
        self._failures *= bool(belief.doubt)
        if stamp - self._searched < self._interval(belief, hypotheses):
            return hypotheses
        self._searched, self._failures = stamp, self._failures + 1

        # What a once proven correction knows of the breath and the rotation outlasts a change of place.
        prior, held = Correction.unknown(stamp, self._config.tracker), belief.held and belief.held.correction
        if held and (self._failures % 4 or not belief.doubt):
            prior = held.loosened(self._config.tracker.error_mm * MM, PATIENT_TURNS)
        centre, former = prior.apply(tracked), held.apply(tracked) if held else tracked
        firsts = [centre, *(h.fit.pose for h in hypotheses[:1])]
        is_open = bool(belief.doubt) and not (hypotheses and hypotheses[0].is_proven)
        if (is_open or len(hypotheses) != 1) and (proposal := self._advisor.proposal(sight, firsts[-1], _PASSES)):
            firsts.append(proposal.pose)
        covariance, slipped = prior.uncertainty(centre), bool(hypotheses) and hypotheses[0].has_slipped
        starts, polish = _NEAR if slipped and not belief.doubt else _FEW, 2 if belief.doubt or slipped else 1
        if self._config.single_frame:
            starts, polish = _FEW, 3
        elif not hypotheses or self._failures in (_LOST if not hypotheses[0].clarity else _OPEN if is_open else ()):
            starts, polish = _MANY, 2 if hypotheses else 3
        fits = search.search(aligner, firsts, centre, prior.wall, covariance, starts, polish)

        usual = belief.usual or Usual.of(fits[0])
        penalties = [search.cost(fit, max(fit.surprise, 1) if held else None) for fit in fits]
        if hypotheses:
            leader = hypotheses[0]
            step = step_between(centre, leader.correction.apply(tracked))
            own = search.cost(leader.fit, 1 if held else float(step @ np.linalg.solve(covariance[:6, :6], step)))
            least = 0.5 if leader.is_proven else -1.0  # one frame does not unseat a proven leader
            penalties = [max(min(leader.standing, _JUMP) + penalty - own, least) for penalty in penalties]
        rivals = [
            Hypothesis((stamp, n), prior.updated(tracked, fit)[0], fit, clarity, penalty, proven_mismatch=fit.mismatch)
            for n, (fit, penalty) in enumerate(zip(fits, penalties, strict=True))
            if (clarity := usual.clarity(fit)) >= CLEAR
        ]
        fits += [h.fit for h in hypotheses]
        unmoved = aligner.start(former[None], former, prior.wall, covariance)
        aligner.improve(unmoved, FINE, 1)
        stay = unmoved.each()[0]._replace(pose=former)
        judged = [(h, _judged(h, fits, usual, aligner.scene, stay)) for h in ranked(hypotheses + rivals, tracked)]
        # A search nearby can take away from a margin, but cannot vouch for more.
        return [replace(new, margin=min(new.margin, old.margin)) if starts == _NEAR else new for old, new in judged]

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
