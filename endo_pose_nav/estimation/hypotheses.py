"""Rival answers to where the camera is, each with its own filter, until later frames settle between them."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from endo_pose_nav.estimation.clarity import CLEAR, Usual
from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.frontend import search
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.pyramid import FINE, MEDIUM
from endo_pose_nav.geometry.pose_buffer import Motion
from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates, retract

PROVEN = 0.05  # the margin from which a place counts as found
_STRAINED = 8.0
_LEAST_SHARPNESS = 0.02
_MOST = 3
_HOPELESS = 7.0  # log odds against the leader
_NEW_VIEW = 2.0, 3 * MM  # after this many seconds, or this much travel, a frame counts as fresh evidence
_SLIP = 0.16  # of mismatch
_UNSEEN = 4.0  # s of murky frames in which a margin fades
_GUESSED = 0.03  # s past the tracker's last sample, from which a fit starts too far off for one step
_SLACK = np.diag(np.array([1 * MM] * 3 + [3 * DEG] * 3 + [0.15 * MM]) ** 2)  # lets a fit disagree with the filter


@dataclass(frozen=True)
class Hypothesis:
    """One answer, with the evidence for and against it."""

    name: tuple[float, int]  # when it was found, and its rank then
    correction: Correction
    fit: Fit  # the latest, with the running mean of the fits' sharpness
    clarity: float  # how much that fit counted for
    penalty: float = 0.0  # log odds against it, beside the leader
    standing: float = 0.0  # how many independent views it has explained
    margin: float = 0.0  # running mean of how much worse the best other place fits, in mismatch
    improves: bool = False  # whether it fits far better than the former pose, in that pose's own branch
    proven_mismatch: float = 0.0  # the best that it has done since a search last judged it
    strain: float = 0.0  # running mean of the squared Mahalanobis distance of its fits from its predictions
    former_clarity: float = 1.0  # of the fit before the latest
    residue: Array = field(default_factory=lambda: np.zeros(6))  # the step from its pose to its latest fit

    @property
    def is_proven(self) -> bool:
        """Whether it fits clearly better than any other place."""
        return self.margin >= PROVEN

    @property
    def has_slipped(self) -> bool:
        """Whether it fits so much worse than it did that a search should judge it again."""
        return self.clarity >= CLEAR and self.fit.mismatch > self.proven_mismatch + _SLIP

    @property
    def doubt(self) -> str:
        """Why its latest fit does not confirm it, even if it is the right place."""
        if not self.clarity or max(self.clarity, self.former_clarity) < CLEAR:  # two frames, so as not to flicker
            return "the view is blurred or obstructed, or fits worse than before"
        if self.fit.sharpness < _LEAST_SHARPNESS:
            return "the view does not fix the position along the airway"
        return "the video and the tracker move differently" if self.strain > _STRAINED else ""

    def expected(self, tracked: Array) -> Array:
        """Where the next fit should land."""
        return retract(self.correction.apply(tracked), self.residue)

    def after(self, tracked: Array, fit: Fit, clarity: float, novelty: float, dt: float) -> "Hypothesis":
        """With one more fit taken in, which is worth `novelty` independent views."""
        fit = fit._replace(sharpness=towards(self.fit.sharpness, fit.sharpness, 0.25 * bool(clarity)))
        penalty, margin = self.penalty + novelty * search.EVIDENCE * fit.mismatch, self.margin
        if clarity < CLEAR:
            margin *= math.exp(-min(dt, 0.1) / _UNSEEN)
        seen = replace(self, fit=fit, clarity=clarity, former_clarity=self.clarity, penalty=penalty, margin=margin)
        if not clarity:
            return replace(
                seen, residue=0.7 * fit.explains * local_coordinates(self.correction.apply(tracked), fit.pose)
            )
        correction = self.correction
        if self.strain > _STRAINED and clarity > 2 * CLEAR:  # clear frames keep disagreeing, so the patient has moved
            correction = correction.loosened(math.hypot(*self.residue[:3]) / 3, math.hypot(*self.residue[3:]) / 5)
            margin *= 0.8  # or this is a wrong place, which slides along with any video
        correction, distance = correction.updated(tracked, fit, clarity)
        distance = min(distance, 30)  # one wild fit must not sink it
        return replace(
            seen,
            correction=correction,
            margin=margin,
            proven_mismatch=min(self.proven_mismatch, towards(self.proven_mismatch, fit.mismatch, 0.1)),
            penalty=penalty + 0.075 * distance,
            standing=self.standing + novelty,
            strain=towards(self.strain, distance, 0.1),
            residue=local_coordinates(correction.apply(tracked), fit.pose),
        )


def follow(hypotheses: list[Hypothesis], aligner: Aligner, motion: Motion, usual: Usual, dt: float) -> list[Hypothesis]:
    """Fit the frame from each hypothesis's prediction, and weigh them against each other."""
    tracked = motion.pose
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
    if dt > 0.2 or hypotheses[0].clarity < CLEAR:
        aligner.improve(fits, MEDIUM, 2)
    elif motion.beyond > _GUESSED:
        aligner.improve(fits, FINE, 1)
    aligner.settle(fits)

    each = fits.each()
    clarities = list(map(usual.clarity, each))
    novelty = min(dt / _NEW_VIEW[0] + hypotheses[0].correction.travel / _NEW_VIEW[1], 1)
    novelty *= max(clarities) * aligner.cues[0].open ** 2
    followed = zip(hypotheses, each, clarities, strict=True)
    return ranked([h.after(tracked, fit, clarity, novelty, dt) for h, fit, clarity in followed], tracked)


def ranked(hypotheses: list[Hypothesis], tracked: Array) -> list[Hypothesis]:
    """The likely ones, likeliest first. Of two that have met, the one proven for longer goes on."""
    if len(hypotheses) == 1:
        return [replace(hypotheses[0], penalty=0.0)]
    kept: list[Hypothesis] = []
    for new in sorted(hypotheses, key=lambda h: (-h.standing * h.is_proven, h.penalty)):
        twin = next((n for n, h in enumerate(kept) if search.alike(new.expected(tracked), h.expected(tracked))), None)
        if twin is None:
            kept.append(new)
        elif new.penalty < kept[twin].penalty:
            kept[twin] = replace(kept[twin], penalty=new.penalty)
    kept.sort(key=lambda h: h.penalty)
    least = kept[0].penalty if kept else 0.0
    return [replace(h, penalty=h.penalty - least) for h in kept[:_MOST] if h.penalty - least < _HOPELESS]


def towards(old: float, new: float, share: float) -> float:
    """A running mean's next value."""
    return float(old + share * (new - old))
