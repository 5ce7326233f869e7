"""All that the video has taught so far, and the estimate that follows from it for any tracker sample."""

import math
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.geometry.poses import DEG, MM, Array, both_axes, moved, separation, step_between
from endo_pose_nav.geometry.timeline import Motion
from endo_pose_nav.localization.correction import Correction
from endo_pose_nav.localization.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM, Estimate, State, bound95
from endo_pose_nav.localization.hypotheses import MURKY, Hypothesis
from endo_pose_nav.localization.jolts import Jolt

_JUMP = np.array([2 * MM] * 3 + [5 * DEG] * 3)

# What the leader must show for the video to count as confirming it.
_LEAST_MARGIN = 0.05
_SUSPICION_RATE, _MOST_SUSPICION = 0.02, 0.15  # of margin: for each second without a match, and in all
_LEAST_SHARPNESS = 0.02
_LEAST_CLARITY = 0.15  # in one of the last two frames, so that the state does not flicker with the tracker's noise
_MOST_STRAIN = 8.0


@dataclass(frozen=True)
class Belief:
    """It is never changed, so that one thread may read it while another makes the next."""

    scene: Scene
    config: Config
    hypotheses: tuple[Hypothesis, ...] = ()  # likeliest first
    doubt: str = "no video yet"  # why the latest frame does not confirm the pose
    seen: float = -math.inf  # the latest frame's stamp
    confirmed: float = -math.inf  # that of the latest one without doubt
    suspicion: float = 0.0  # further margin demanded, since a long search in the wrong airway finds a lucky fit
    relocalizations: int = 0
    lag: float = 0.0
    lag_variance: float = 0.0
    cues: tuple[str, ...] = ()
    proposed: Array | None = None  # with alignment off: the step from the tracker's pose to DaAPNet's proposal

    def predicted(self, stamp: float, tracked: Array) -> "Belief":
        """At a new frame, before it has been looked at."""
        hypotheses = tuple(replace(h, correction=h.correction.predicted(stamp, tracked)) for h in self.hypotheses)
        return replace(self, hypotheses=hypotheses, seen=stamp, cues=())

    def updated(self, hypotheses: list[Hypothesis], tracked: Array, cues: tuple[str, ...], dt: float) -> "Belief":
        """Once that frame has been looked at, `dt` after the last one that was."""
        before, after = (hs[0].correction.apply(tracked) if hs else tracked for hs in (self.hypotheses, hypotheses))
        doubt = _doubt(hypotheses[0] if hypotheses else None, self.suspicion)
        unproven = not hypotheses or hypotheses[0].margin < _LEAST_MARGIN
        suspicion = self.suspicion + min(dt, 0.1) * _SUSPICION_RATE * (unproven - (not doubt))
        return replace(
            self,
            hypotheses=tuple(hypotheses),
            doubt=doubt,
            suspicion=min(max(suspicion, 0.0), _MOST_SUSPICION),
            confirmed=self.confirmed if doubt else self.seen,
            relocalizations=self.relocalizations + (separation(before, after, _JUMP) > 1),
            cues=cues,
        )

    def estimate(self, stamp: float, motion: Motion, jolt: Jolt | None) -> Estimate:
        """The corrected pose for the tracker's motion at an instant of the video's clock."""
        tracked, limits = motion.pose, self.config.limits
        if stamp - self.seen > limits.video_age_s:
            return self.lost(stamp, f"no usable video for over {limits.video_age_s:g} s", tracked)
        if not self.hypotheses and (outside := self.scene.distance_outside(tracked[:3, 3]) / MM) > limits.bound_mm:
            why = f"the tracker is {outside:.0f} mm from the airway: check the registration, the units and airway.space"
            return self.lost(stamp, why, tracked)
        pose, covariance = self._corrected(stamp, tracked)
        covariance = covariance + self.lag_variance * np.outer(motion.velocity, motion.velocity)
        doubt = self.doubt
        if not doubt and stamp - self.confirmed > limits.confirmation_age_s:
            doubt = "the video is later than limits.confirmation_age_s allows"
        if jolt and jolt.is_open(stamp, self.confirmed):
            doubt, covariance = "the tracker has jumped", covariance + np.outer(jolt.step, jolt.step) / 2
        return self.graded(stamp, pose, covariance, doubt, tracked)

    def graded(self, stamp: float, pose: Array, covariance: Array, doubt: str, tracked: Array | None) -> Estimate:
        """A pose, with its covariance along its own axes, in the state that it deserves."""
        mm, deg = bound95(covariance[:3, :3]) / MM, bound95(covariance[3:, 3:]) / DEG
        if not (mm <= self.config.limits.bound_mm and np.isfinite(pose).all() and math.isfinite(deg)):
            return self.lost(stamp, f"the bound is over {self.config.limits.bound_mm:g} mm", tracked)
        if not doubt and (mm > TRACKING_BOUND_MM or deg > TRACKING_BOUND_DEG):
            doubt = "the view leaves the pose in doubt"
        to_ct = both_axes(pose)
        return replace(
            self.lost(stamp, doubt, tracked),
            state=State.COASTING if doubt else State.TRACKING,
            pose=pose,
            covariance=to_ct @ covariance @ to_ct.T,
            error_bound_mm=mm,
            error_bound_deg=deg,
        )

    def lost(self, stamp: float, reason: str, tracked: Array | None = None) -> Estimate:
        """An estimate without a pose."""
        age = max(stamp - self.confirmed, 0.0)
        return Estimate(
            stamp, State.LOST, reason, tracked=tracked,
            correction_age=age, lag=self.lag, relocalizations=self.relocalizations, cues=self.cues,
        )  # fmt: skip

    def _corrected(self, stamp: float, tracked: Array) -> tuple[Array, Array]:
        """The leader's pose, with a covariance that also spans its rivals."""
        if not self.hypotheses:
            return tracked if self.proposed is None else moved(tracked, self.proposed), self._unproven(stamp, tracked)
        leader, *rivals = self.hypotheses
        correction = (
            leader.correction.predicted(stamp, tracked) if stamp > leader.correction.stamp else leader.correction
        )
        pose = correction.apply(tracked)
        covariance = correction.uncertainty(pose)[:6, :6]
        total = sum(math.exp(-h.penalty) for h in self.hypotheses)
        for rival in rivals:
            step = step_between(pose, rival.correction.apply(tracked))
            covariance += math.exp(-rival.penalty) / total * np.outer(step, step)
        if leader.margin < _LEAST_MARGIN:  # the best guess there is, but one that vouches for no more than the tracker
            unproven = self._unproven(stamp, tracked)
            covariance = unproven if bound95(unproven[:3, :3]) > bound95(covariance[:3, :3]) else covariance
        return pose, covariance

    def _unproven(self, stamp: float, tracked: Array) -> Array:
        return Correction.unknown(stamp, tracked, self.config.tracker).uncertainty(tracked)[:6, :6]


def _doubt(leader: Hypothesis | None, suspicion: float) -> str:
    if leader is None or not leader.fit.explains:
        return "the video does not match the airway"
    if leader.margin < _LEAST_MARGIN + suspicion:
        return "the video matches no one place in the airway"
    if leader.clarity < MURKY or max(leader.clarity, leader.former_clarity) < _LEAST_CLARITY:
        return "the view is obstructed or fits worse than before"
    if leader.sharpness < _LEAST_SHARPNESS:
        return "the view does not fix the position along the airway"
    if leader.strain > _MOST_STRAIN:
        return "the video and the tracker move differently"
    return ""
