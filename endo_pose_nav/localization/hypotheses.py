"""Rival answers to where the camera is, each with its own filter, until later frames settle between them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, moved, step_between
from endo_pose_nav.localization import search
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.correction import Correction
from endo_pose_nav.localization.fits import Fit
from endo_pose_nav.localization.grids import MEDIUM

_MOST = 3
_HOPELESS = 7.0  # log odds against the leader
_JUMP = 5.0  # log odds against a leader of long standing being suddenly wrong
_NEW_VIEW = 2.0, 3 * MM  # after this many seconds, or this much travel, a frame counts as fresh evidence
_ELSEWHERE = 3 * MM  # a fit this far away is another place
MURKY = 0.03  # a frame of less clarity neither confirms a pose nor brings a rival
_ADAPT = 0.012, 0.05  # how fast the usual misfit rises: always, and more while the view changes gradually
_SLIP = 1.2  # times the proven misfit
_WIDEST_MARGIN = 0.3  # in log misfit: the most that one search can vouch for
_BEATEN = 0.05  # in log misfit
_SLACK = np.diag(np.array([1 * MM] * 3 + [3 * DEG] * 3 + [0.15 * MM]) ** 2)  # lets a fit disagree with the filter


@dataclass(frozen=True)
class Hypothesis:
    """One answer, with the evidence for and against it."""

    correction: Correction
    fit: Fit  # the latest
    usual_misfit: float
    sharpness: float  # running mean of the fits'
    penalty: float = 0.0  # log odds against it, beside the leader
    standing: float = 0.0  # how many independent views it has explained
    margin: float = 0.0  # running mean of how much worse the best other place fits, in log misfit
    proven_misfit: float = math.inf  # the best that it has usually done since a search last judged it
    strain: float = 0.0  # running mean of the squared Mahalanobis distance of its fits from its predictions
    former_clarity: float = 1.0  # of the fit before the latest
    residue: Array = field(default_factory=lambda: np.zeros(6))  # the step from its pose to its latest fit

    @property
    def clarity(self) -> float:
        """How much the latest fit counts for."""
        return _clarity(self.fit, self.usual_misfit)

    @property
    def has_slipped(self) -> bool:
        """Whether it fits so much worse than it did that a search should judge it again."""
        return self.clarity > MURKY and self.fit.misfit > _SLIP * self.proven_misfit

    def expected(self, tracked: Array) -> Array:
        """Where the next fit should land."""
        return moved(self.correction.apply(tracked), self.residue)

    def after(self, tracked: Array, fit: Fit, novelty: float) -> "Hypothesis":
        """With one more fit taken in, which is worth `novelty` independent views."""
        penalty = self.penalty + novelty * search.cost(fit.misfit, 0)
        seen = replace(self, fit=fit, penalty=penalty, former_clarity=self.clarity, residue=np.zeros(6))
        if not fit.explains:
            return replace(seen, usual_misfit=_towards(self.usual_misfit, 1.0, 0.002))
        adapt = 0.1 if fit.misfit < self.usual_misfit else _ADAPT[0] + _ADAPT[1] * seen.clarity
        usual = _towards(self.usual_misfit, fit.misfit, adapt)
        sharpness = _towards(self.sharpness, fit.sharpness, 0.25)
        correction, distance = self.correction.updated(tracked, fit._replace(sharpness=sharpness), seen.clarity)
        distance = min(distance, 30)  # one wild fit must not sink it
        return replace(
            seen,
            correction=correction,
            usual_misfit=usual,
            proven_misfit=min(self.proven_misfit, usual),
            sharpness=sharpness,
            penalty=seen.penalty + 0.075 * distance,
            standing=self.standing + novelty,
            strain=_towards(self.strain, distance, 0.1),
            residue=step_between(correction.apply(tracked), fit.pose),
        )


def follow(hypotheses: list[Hypothesis], aligner: Aligner, tracked: Array, dt: float) -> list[Hypothesis]:
    """Fit the frame from each hypothesis's prediction, and weigh them against each other."""
    poses = [h.correction.apply(tracked) for h in hypotheses]
    fits = aligner.start(
        np.array([h.expected(tracked) for h in hypotheses]),
        np.array(poses),
        np.array([h.correction.wall for h in hypotheses]),
        np.array([h.correction.uncertainty(pose) for h, pose in zip(hypotheses, poses, strict=True)]) + _SLACK,
    )
    for row, hypothesis in enumerate(hypotheses):
        if hypothesis.fit.explains:
            fits.lights[row, 0] = hypothesis.fit.lights[0]
    if dt > 0.2 or not hypotheses[0].fit.explains:
        aligner.improve(fits, MEDIUM, 2)
    aligner.settle(fits)

    each = fits.each()
    novelty = min(dt / _NEW_VIEW[0] + hypotheses[0].correction.travel / _NEW_VIEW[1], 1)
    novelty *= max(_clarity(fit, h.usual_misfit) for h, fit in zip(hypotheses, each, strict=True))
    return _ranked([h.after(tracked, fit, novelty) for h, fit in zip(hypotheses, each, strict=True)], tracked)


def challenge(
    hypotheses: list[Hypothesis],
    unknown: Correction,
    aligner: Aligner,
    tracked: Array,
    firsts: list[Array],
    polish: int,
) -> list[Hypothesis]:
    """Search widely, admit the places that fit about as well as the leader, and note by how much it wins."""
    covariance = unknown.uncertainty(tracked)
    fits = search.search(
        aligner, firsts, tracked, hypotheses[0].correction.wall if hypotheses else 0.0, covariance, polish
    )
    penalties = [search.cost(fit.misfit, fit.surprise) for fit in fits]
    usual = math.inf
    if hypotheses:
        leader = hypotheses[0]
        step = step_between(tracked, leader.correction.apply(tracked))
        own = search.cost(leader.fit.misfit, float(step @ np.linalg.solve(covariance[:6, :6], step)))
        penalties = [max(min(leader.standing, _JUMP) + penalty - own, 0.5) for penalty in penalties]  # no coup at once
        usual = leader.usual_misfit
    rivals = [
        Hypothesis(unknown.updated(tracked, fit)[0], fit, min(usual, fit.misfit), fit.sharpness, penalty)
        for fit, penalty in zip(fits, penalties, strict=True)
        if _clarity(fit, usual) > MURKY
    ]
    return [_judged(h, fits + [other.fit for other in hypotheses]) for h in _ranked(hypotheses + rivals, tracked)]


def _judged(hypothesis: Hypothesis, fits: list[Fit]) -> Hypothesis:
    """In another patient's airway every tube fits a little; only the right place fits much better than the rest."""
    own = hypothesis.fit
    others = [fit.misfit for fit in fits if math.dist(fit.pose[:3, 3], own.pose[:3, 3]) > _ELSEWHERE]
    margin = min(math.log(min(others, default=1.0) / own.misfit), _WIDEST_MARGIN)
    if hypothesis.clarity <= MURKY:
        return hypothesis
    if margin < -_BEATEN:  # an old lead counts for nothing beside a place that plainly fits better now
        return replace(hypothesis, margin=min(hypothesis.margin, 0.0), proven_misfit=own.misfit)
    return replace(
        hypothesis, margin=_towards(hypothesis.margin, margin, 0.5 * hypothesis.clarity), proven_misfit=own.misfit
    )


def _ranked(hypotheses: list[Hypothesis], tracked: Array) -> list[Hypothesis]:
    """The likely ones, likeliest first. Of two that have met, the one of longer standing goes on."""
    kept: list[Hypothesis] = []
    for new in sorted(hypotheses, key=lambda h: (-h.standing, h.penalty)):
        twin = next((n for n, h in enumerate(kept) if search.alike(new.expected(tracked), h.expected(tracked))), None)
        if twin is None:
            kept.append(new)
        elif new.penalty < kept[twin].penalty:
            kept[twin] = replace(kept[twin], penalty=new.penalty)
    kept.sort(key=lambda h: h.penalty)
    least = kept[0].penalty if kept else 0.0
    return [replace(h, penalty=h.penalty - least) for h in kept[:_MOST] if h.penalty - least < _HOPELESS]


def _clarity(fit: Fit, usual_misfit: float) -> float:
    """From 1 down to 0 as a fit gets worse than usual, as it does behind mucus or a tool."""
    return fit.explains / (1 + (max(fit.misfit / usual_misfit - 1.1, 0) / 0.05) ** 2)


def _towards(old: float, new: float, share: float) -> float:
    return float(old + share * (new - old))
