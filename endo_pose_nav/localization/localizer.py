"""The localizer stage: tracker samples and frames in, estimates out."""

import copy
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, rigid
from endo_pose_nav.geometry.timeline import Motion, Timeline
from endo_pose_nav.localization.belief import Belief
from endo_pose_nav.localization.bridge import Bridge
from endo_pose_nav.localization.correction import Correction
from endo_pose_nav.localization.estimate import VIDEO_ALONE, Estimate
from endo_pose_nav.localization.hypotheses import challenge, follow
from endo_pose_nav.localization.jolts import JoltWatch
from endo_pose_nav.localization.lag import LagEstimator
from endo_pose_nav.localization.viewer import BlindError, Frame, Viewer

_TRACKER_SMOOTHING = 0.035  # s
_SEARCH_SURE, _SEARCH_IN_DOUBT, _SEARCH_IN_VAIN = 3.0, 0.5, 1.5  # s between wide searches
_SEARCH_SLIPPED = 0.2
_IN_VAIN = 20  # searches without a confirmed frame


class Localizer:
    """One thread may take the samples while another takes the frames: a sample never waits for the video."""

    def __init__(self, scene: Scene, config: Config, relocalizations: int = 0) -> None:
        self._config = config
        self._wall = Scene(scene.surface.widened(config.airway.wall_offset_mm * MM))
        self._begin(relocalizations)

    def _begin(self, relocalizations: int) -> None:
        self._viewer = Viewer(self._wall, self._config)
        self._tracker = Timeline(0.0 if self._config.single_frame else _TRACKER_SMOOTHING)
        self._belief = Belief(self._wall, self._config, relocalizations=relocalizations)
        self._jolts = JoltWatch(self._config.tracker)
        self._lag = LagEstimator()
        self._bridge: Bridge | None = None
        self._searched = self._aligned_at = -math.inf
        self._searches, self._began = 0, math.inf

    def restarted(self) -> "Localizer":
        """A localizer in the same airway that knows nothing yet. A frame under way finishes in this one."""
        fresh = copy.copy(self)
        fresh._begin(self._belief.relocalizations + 1)
        return fresh

    def warm_up(self) -> None:
        """Localize one virtual view and forget it, so that everything is built and compiled before the video starts."""
        points, radii = self._wall.stations
        if not len(points):
            raise NavError(f"{self._config.airway.path} encloses no lumen that a scope could enter.")
        pose, camera = rigid(np.eye(3), points[radii.argmax()]), Camera(64, 64, 32, 32, 31.5, 31.5)
        rehearsal = self.restarted()
        rehearsal.on_sample(0.0, pose)
        rehearsal.on_frame(Frame(0.0, Renderer(self._wall, camera).render(pose).image, camera))

    def covers(self, stamp: float) -> bool:
        """Whether the tracker has reached the instant of a frame with that stamp."""
        return self._tracker.newest >= stamp + self._belief.lag

    def on_sample(self, stamp: float, ct_from_camera: Array) -> bool:
        """Take the tracker's uncorrected pose, and say whether it is the newest."""
        is_newest, self._began = stamp > self._tracker.newest, min(self._began, stamp)
        self._tracker.add(stamp, ct_from_camera)
        if is_newest and not self._config.single_frame:
            self._jolts.add(stamp, ct_from_camera)
        return is_newest

    def newest(self) -> Estimate:
        """The tracker's newest sample, corrected."""
        belief, stamp = self._current(), self._tracker.newest
        motion = self._tracker.at(stamp)
        return (
            belief.estimate(stamp - belief.lag, motion, self._jolts.latest)
            if motion
            else belief.lost(stamp, "the tracker is erratic")
        )

    def on_frame(self, frame: Frame) -> Estimate:
        """Update the correction from one video frame."""
        if self._config.single_frame:
            self._searched, self._bridge = -math.inf, None
        before = Belief(self._wall, self._config) if self._config.single_frame else self._belief
        motion = self._tracker.at(frame.stamp, before.lag)
        if motion is None:
            return self._without_tracker(frame.stamp, frame)
        belief = before.predicted(frame.stamp, motion.pose)
        if not self._config.align.enabled:
            self._belief = replace(belief, doubt="alignment is switched off")
            return self._proposed(frame, motion)
        try:
            belief = self._aligned(belief, frame, motion.pose, frame.stamp - self._aligned_at)
        except BlindError as blind:
            belief = replace(belief, doubt=str(blind))
        self._belief, self._aligned_at = belief, frame.stamp
        estimate = belief.estimate(frame.stamp, motion, self._jolts.latest)
        self._bridge = Bridge.after(estimate, belief.hypotheses[0]) if belief.hypotheses else None
        as_stamped = self._tracker.at(frame.stamp) if belief.lag else None  # the uncorrected pose includes the lag
        return replace(estimate, tracked=as_stamped.pose) if as_stamped else estimate

    def without_frame(self, stamp: float) -> Estimate:
        """The estimate at an instant for which there is no usable frame."""
        belief = self._current()
        motion = self._tracker.at(stamp, belief.lag)
        if motion is None:
            return self._without_tracker(stamp, None)
        return replace(belief, doubt="the frame is unusable").estimate(stamp, motion, self._jolts.latest)

    def lost(self, stamp: float, reason: str) -> Estimate:
        """An estimate without a pose, for when nothing comes in."""
        return self._belief.lost(stamp, reason)

    def _current(self) -> Belief:
        """Before the first frame, the video's age counts from the tracker's first sample."""
        belief = self._belief
        return replace(belief, seen=self._began) if belief.seen == -math.inf else belief

    def _aligned(self, belief: Belief, frame: Frame, tracked: Array, dt: float) -> Belief:
        aligner = self._viewer.aligner(frame, tracked)
        hypotheses = follow(list(belief.hypotheses), aligner, tracked, dt) if belief.hypotheses else []
        in_doubt = _SEARCH_IN_VAIN if self._searches > _IN_VAIN else _SEARCH_IN_DOUBT
        interval = in_doubt if belief.doubt else _SEARCH_SURE
        if frame.stamp - self._searched >= (_SEARCH_SLIPPED if hypotheses and hypotheses[0].has_slipped else interval):
            self._searched, self._searches = frame.stamp, self._searches + 1
            firsts = [tracked, *(h.correction.apply(tracked) for h in hypotheses[:1])]
            firsts = firsts[::-1] if self._searches % 2 else firsts  # in turn around the leader and the tracker
            if self._config.cues.daapnet and frame.hints.proposal is not None:
                firsts.append(frame.hints.proposal)
            unknown = Correction.unknown(frame.stamp, tracked, self._config.tracker)
            hypotheses = challenge(hypotheses, unknown, aligner, tracked, firsts, 3 if self._config.single_frame else 1)
        belief = belief.updated(hypotheses, tracked, tuple(cue.name for cue in aligner.cues), dt)
        if belief.doubt or self._config.single_frame:
            return belief
        self._searches %= 2
        self._lag.add(frame.stamp, hypotheses[0].fit.pose, self._tracker)
        return replace(belief, lag=self._lag.lag, lag_variance=self._lag.variance)

    def _proposed(self, frame: Frame, motion: Motion) -> Estimate:
        estimate = self._belief.estimate(frame.stamp, motion, self._jolts.latest)
        if estimate.pose is None or frame.hints.proposal is None or not self._config.cues.daapnet:
            return estimate
        return replace(estimate, pose=frame.hints.proposal, cues=("daapnet",))

    def _without_tracker(self, stamp: float, frame: Frame | None) -> Estimate:
        belief, bridge, limit = self._belief, self._bridge, self._config.limits.tracker_age_s
        if frame:
            self._belief = replace(belief, seen=stamp, doubt="the tracker is silent or too late for the video")
        if bridge is None or stamp - bridge.began > limit:
            return belief.lost(stamp, "no tracker pose at the video's stamps")
        if frame:
            with suppress(BlindError):
                self._bridge = bridge = bridge.crossed(stamp, self._viewer.aligner(frame, None))
        return belief.graded(stamp, bridge.pose, bridge.covariance(stamp), VIDEO_ALONE, None)
