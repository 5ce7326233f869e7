"""All that the video has taught so far, and the estimate that follows from it for any tracker sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.clarity import Usual
from endo_pose_nav.estimation.correction_map import CorrectionMap
from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.estimation.hypotheses import PROVEN, Hypothesis, towards
from endo_pose_nav.frontend.occlusion import OPEN
from endo_pose_nav.geometry.pose_buffer import Motion
from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes, local_coordinates, retract, separation
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM, Estimate, State, bound95
from endo_pose_nav.integrity.tracker_jump import Jolt

_JUMP = np.array([1.2 * MM] * 3 + [4 * DEG] * 3)
_SUSPICION_RATE, _MOST_SUSPICION = 0.02, 0.15  # of margin: for each second without a match, and in all
_UNTRIED = 0.04  # further margin demanded of a place that has explained only one view
_LASTING = 8.0  # views: a lucky fit does not stay ahead for so many
_STRAYING = 25 * MM  # a second: how fast doubt grows while an open view does not fit the pose at all
_SMALL, _SIZE_MEMORY = np.repeat([1 * MM, 3 * DEG], 3), 6.0
_SMALL_COVARIANCE = np.diag(_SMALL**2 / 6)
_UNSEEN = np.diag(np.repeat([0.3 * MM, 0.5 * DEG], 3) ** 2)  # errors that no length of video averages out


@dataclass(frozen=True)
class Belief:
    """It is never changed, so that one thread may read it while another makes the next."""

    scene: Scene
    config: Config
    hypotheses: tuple[Hypothesis, ...] = ()  # likeliest first
    shows_leader: bool = False  # whether the video vouches for the first one, or at least for its branch
    held: Hypothesis | None = None  # the one last confirmed, which is published otherwise; before that, the tracker is
    usual: Usual | None = None
    doubt: str = "no video yet"  # why the latest frame does not confirm the pose
    seen: float = -math.inf  # the latest frame's stamp
    fitted: float = -math.inf  # that of the latest one that the hypotheses were fitted to
    open: float = 1.0  # the share of it that showed the wall
    astray: float = 0.0  # seconds of open views that the leader did not explain, since it was last clear
    confirmed: float = -math.inf  # that of the latest one without doubt
    suspicion: float = 0.0  # further margin demanded, since a long search in the wrong airway finds a lucky fit
    relocalizations: int = 0
    size: float = math.nan  # running mean square of the correction, in units of `_SMALL`
    lag: float = 0.0
    lag_variance: float = 0.0
    cues: tuple[str, ...] = ()
    proposed: Array | None = None  # a step from the pose towards DaAPNet's proposal
    spindle: Array | None = None  # as in `Correction`

    @property
    def shown(self) -> Correction | None:
        """The correction that is published."""
        hypothesis = self.hypotheses[0] if self.shows_leader else self.held
        return hypothesis.correction if hypothesis else None

    def unknown(self, stamp: float) -> Correction:
        """What is known without the video."""
        return Correction.unknown(stamp, self.config.tracker, self.spindle)

    def predicted(self, stamp: float, motion: Motion) -> "Belief":
        """At a new frame, before it has been looked at."""

        def later(hypothesis: Hypothesis) -> Hypothesis:
            return replace(hypothesis, correction=hypothesis.correction.predicted(stamp, motion))

        hypotheses = tuple(map(later, self.hypotheses))
        held = self.held and (_named(hypotheses, self.held) or later(self.held))
        return replace(self, hypotheses=hypotheses, held=held, seen=stamp)

    def blinded(self, why: str) -> "Belief":
        """If that frame says nothing."""
        hypotheses = tuple(replace(h, clarity=0.0) for h in self.hypotheses)
        return replace(self, hypotheses=hypotheses, doubt=why, proposed=None, cues=())

    def recalling(self, places: CorrectionMap, tracked: Array) -> "Belief":
        """With what is remembered of this place."""
        if self.held is None:
            return self
        held = replace(self.held, correction=places.recalled(self.held.correction, tracked))
        return replace(self, held=held, hypotheses=tuple(held if h.name == held.name else h for h in self.hypotheses))

    def updated(self, hypotheses: list[Hypothesis], tracked: Array, open_: float) -> "Belief":
        """Once that frame has been looked at. `open_` of it shows the wall."""
        dt = self.seen - self.fitted
        if not hypotheses:
            return replace(self, doubt="the video does not match the airway")
        leader, usual = hypotheses[0], self.usual or Usual.of(hypotheses[0].fit)
        best = min((h.fit for h in hypotheses), key=lambda fit: fit.mismatch)
        untried = 0 if self.config.single_frame else _UNTRIED * math.exp(-leader.standing)
        found = bool(leader.margin >= PROVEN + self.suspicion * math.exp(-leader.standing / _LASTING) + untried)
        doubt = _doubt(leader, found, open_)
        held = self.held and (_named(hypotheses, self.held) or self.held) if doubt else leader
        shows_leader = found or held is leader or leader.improves or self.config.single_frame
        belief = replace(self, hypotheses=tuple(hypotheses), held=held, shows_leader=shows_leader)
        before, after = (c.apply(tracked) if c else tracked for c in (self.shown, belief.shown))
        jumped = separation(before, after, _JUMP) > 1 and not self.config.single_frame
        size = separation(tracked, after, _SMALL) ** 2
        doubt = doubt or "the pose has just been found anew" * jumped
        suspicion = self.suspicion + min(dt, 0.1) * _SUSPICION_RATE * ((not leader.is_proven) - (not doubt))
        astray = self.astray * (not leader.clarity) + min(dt, 0.1) * (open_ >= OPEN and not leader.fit.explains)
        return replace(
            belief,
            fitted=self.seen,
            open=open_,
            astray=astray,
            usual=usual.after(best, dt) if best.explains and open_ >= OPEN else usual,
            doubt=doubt,
            suspicion=min(max(suspicion, 0.0), _MOST_SUSPICION),
            confirmed=self.confirmed if doubt else self.seen,
            relocalizations=self.relocalizations + jumped,
            size=towards(self.size, size, min(dt / _SIZE_MEMORY, 1)) if self.confirmed > -math.inf else size,
        )

    def estimate(self, stamp: float, motion: Motion, jolt: Jolt | None) -> Estimate:
        """The corrected pose for the tracker's motion at an instant of the video's clock."""
        tracked, limits = motion.pose, self.config.limits
        if stamp - self.seen > limits.video_age_s:
            return self.lost(stamp, f"no usable video for over {limits.video_age_s:g} s", tracked)
        if not self.shown and (outside := self.scene.distance_outside(tracked[:3, 3]) / MM) > limits.bound_mm:
            why = f"the tracker is {outside:.0f} mm from the airway: check the registration and airway.space"
            return self.lost(stamp, why, tracked)
        pose, covariance = self._published(stamp, motion)
        pose, doubt = pose if self.proposed is None else retract(pose, self.proposed), self.doubt
        if not doubt and stamp - self.confirmed > limits.confirmation_age_s:
            doubt = "the video is later than limits.confirmation_age_s allows"
        if jolt and jolt.is_open(stamp, self.confirmed):
            doubt, covariance = "the tracker has jumped", covariance + np.outer(jolt.step, jolt.step) / 3
        return self.graded(stamp, pose, covariance, doubt, tracked)

    def graded(self, stamp: float, pose: Array, covariance: Array, doubt: str, tracked: Array | None) -> Estimate:
        """A pose, with its covariance along its own axes, in the state that it deserves."""
        mm, deg = bound95(covariance[:3, :3]) / MM, bound95(covariance[3:, 3:]) / DEG
        if not (mm <= self.config.limits.bound_mm and np.isfinite(pose).all() and math.isfinite(deg)):
            why = f"the bound is over {self.config.limits.bound_mm:g} mm"
            return self.lost(stamp, f"{why}: {doubt}" if doubt else why, tracked)
        if not doubt and (mm > TRACKING_BOUND_MM or deg > TRACKING_BOUND_DEG):
            doubt = "the view leaves the pose in doubt"
        if not doubt and not self.scene.are_clear(pose[None, :3, 3], max(self.config.airway.wall_offset_mm, 0) * MM):
            doubt = "the pose lies outside the lumen"
        to_ct = both_axes(pose)
        state = State.COASTING if doubt else State.TRACKING
        return Estimate(stamp, state, doubt, pose, to_ct @ covariance @ to_ct.T, tracked, mm, deg, *self._notes(stamp))

    def lost(self, stamp: float, reason: str, tracked: Array | None = None) -> Estimate:
        """An estimate without a pose."""
        return Estimate(stamp, State.LOST, reason, None, None, tracked, math.inf, math.inf, *self._notes(stamp))

    def _notes(self, stamp: float) -> tuple[float, float, int, tuple[str, ...]]:
        return max(stamp - self.confirmed, 0.0), self.lag, self.relocalizations, self.cues

    def corrected(self, correction: Correction, motion: Motion) -> tuple[Array, Array]:
        """The pose that a correction gives, with a covariance that also spans the other hypotheses."""
        tracked = motion.pose
        pose = correction.apply(tracked)
        covariance = correction.uncertainty(pose)[:6, :6] + _UNSEEN
        covariance += self.lag_variance * motion.velocity * motion.velocity[:, None]
        total = sum(math.exp(-h.penalty) for h in self.hypotheses)
        for other in self.hypotheses[self.shows_leader :]:
            step = local_coordinates(pose, other.correction.apply(tracked))
            covariance += math.exp(-other.penalty) / total * np.outer(step, step)
        if self.spindle is not None:
            return pose, covariance
        # A correction that has always been as small as its own error is mostly that error: the tracker is right.
        likely = _SMALL_COVARIANCE * (0.15 + self.size + self.size**2)
        return retract(
            pose, covariance @ np.linalg.solve(covariance + likely, local_coordinates(pose, tracked))
        ), covariance

    def _published(self, stamp: float, motion: Motion) -> tuple[Array, Array]:
        tracked, shown = motion.pose, self.shown
        if shown is None:
            return tracked, self._unproven(stamp, tracked)
        pose, covariance = self.corrected(shown.predicted(stamp, motion) if stamp > shown.stamp else shown, motion)
        if (
            self.astray or not self.hypotheses[0].is_proven
        ):  # the best guess, but it vouches for no more than the tracker
            unproven = self._unproven(stamp, tracked)
            if self.hypotheses[0].is_proven:
                unproven *= min(self.astray * _STRAYING / (self.config.tracker.error_mm * MM), 1) ** 2
            covariance = unproven if bound95(unproven[:3, :3]) > bound95(covariance[:3, :3]) else covariance
        return pose, covariance

    def _unproven(self, stamp: float, tracked: Array) -> Array:
        return self.unknown(stamp).uncertainty(tracked)[:6, :6]


def _named(hypotheses: Sequence[Hypothesis], like: Hypothesis) -> Hypothesis | None:
    return next((h for h in hypotheses if h.name == like.name), None)


def _doubt(leader: Hypothesis, found: bool, open_: float) -> str:
    if open_ < OPEN:
        return "mucus or a tool hides much of the view"
    if not leader.fit.explains:
        return "the video does not match the airway"
    return leader.doubt if found else "the video does not match one place better than others"
