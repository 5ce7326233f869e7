"""The localizer stage: tracker samples and frames in, estimates out."""

import copy
import math
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.belief import Belief
from endo_pose_nav.estimation.bridge import Bridge
from endo_pose_nav.estimation.clarity import CLEAR
from endo_pose_nav.estimation.correction_map import CorrectionMap
from endo_pose_nav.estimation.hypotheses import follow
from endo_pose_nav.estimation.lag import LagEstimator
from endo_pose_nav.estimation.relocalizer import Case, Challenger
from endo_pose_nav.estimation.veto import TOLERANCE, Veto
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.factors import BlindError
from endo_pose_nav.frontend.frontend import Frame, Sight, View, Viewer
from endo_pose_nav.frontend.networks import Depth, NetworkFrontend
from endo_pose_nav.frontend.occlusion import OPEN
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.pose_buffer import Motion, PoseBuffer
from endo_pose_nav.geometry.poses import MM, Array, local_coordinates, rigid, separation
from endo_pose_nav.integrity.estimate import VIDEO_ALONE, Estimate
from endo_pose_nav.integrity.tracker_jump import JoltWatch
from endo_pose_nav.networks.inference import Inference
from endo_pose_nav.support.errors import NavError

_TRACKER_SMOOTHING = 0.05  # s
_PASSES_AS_OPINION, _PASSES_AS_ANSWER = 2, 6  # of DaAPNet
_OPINION = 0.5
_OTHER_CLOCK = 10.0  # s


class Localizer:
    """One thread may take the samples while another takes the frames: a sample never waits for the video."""

    def __init__(
        self,
        scene: Scene,
        config: Config,
        relocalizations: int = 0,
        ask: Inference | None = None,
        aside: Executor | None = None,
    ) -> None:
        """Without `ask` there are no networks, and it works from the shading alone. Searches run `aside`, if given."""
        self._config, self._ask, self._aside = config, ask, None if config.single_frame else aside
        self.spindle: Array | None = None  # for the caller to set: `sensor_from_camera`, if the sensor has 5 DOF
        self.wall = Scene(scene.surface.widened(config.airway.wall_offset_mm * MM), greedy=scene.greedy)
        self._begin(relocalizations)

    def _begin(self, relocalizations: int) -> None:
        self._viewer = Viewer(self.wall, self._config)
        self.advisor = NetworkFrontend(self.wall, self._config.cues, self._ask)
        self.latest: tuple[Sight | None, Depth | None] = None, None  # the last frame looked at, and its depth
        self._tracker = PoseBuffer(0.0 if self._config.single_frame else _TRACKER_SMOOTHING)
        self.belief = Belief(self.wall, self._config, relocalizations=relocalizations, lag=self._config.tracker.lag_s)
        self._jolts = JoltWatch(self._config.tracker)
        self._lag = LagEstimator(self._config.tracker.lag_s)
        self._began = math.inf
        self._forget_frames()

    def _forget_frames(self) -> None:
        self._veto, self._challenger = Veto(self.advisor), Challenger(self.advisor, self._aside)
        self._places = CorrectionMap()
        self._bridge: Bridge | None = None
        self._depth_at = -math.inf

    def restarted(self) -> "Localizer":
        """A localizer in the same airway that knows nothing yet. A frame under way finishes in this one."""
        fresh = copy.copy(self)
        fresh._begin(self.belief.relocalizations + 1)
        return fresh

    def warm_up(self) -> None:
        """Localize one virtual view and forget it, so that everything is built and compiled before the video starts."""
        points, radii = self.wall.stations
        if not len(points):
            raise NavError(f"{self._config.airway.path} encloses no lumen that a scope could enter.")
        pose, camera = rigid(np.eye(3), points[radii.argmax()]), Camera(64, 64, 32, 32, 31.5, 31.5)
        rehearsal = copy.copy(self)
        rehearsal._ask = rehearsal._aside = None  # the networks may not be there yet
        rehearsal._begin(0)
        rehearsal.on_sample(0.0, pose)
        rehearsal.on_frame(Frame(0.0, Renderer(self.wall, camera).render(pose).image, camera))
        rehearsal.belief.unknown(0.0).predicted(0.1, Motion(pose, np.zeros(6)))

    def covers(self, stamp: float) -> bool:
        """Whether the tracker has reached the instant of a frame with that stamp."""
        return self._tracker.newest >= stamp + self.belief.lag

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
            self._forget_frames()
        before = Belief(self.wall, self._config, lag=self._lag.lag) if self._config.single_frame else self.belief
        before = before if before.spindle is self.spindle else replace(before, spindle=self.spindle)
        motion = self._tracker.at(frame.stamp, before.lag)
        if motion is None:
            return self._without_tracker(frame.stamp, frame)
        belief, sight = self._challenger.informed(before).predicted(frame.stamp, motion), None
        try:
            sight = self._viewer.sight(frame, motion.pose)
            if not sight.is_repeat:
                belief = (self._aligned if self._config.align.enabled else self._proposed)(belief, sight, motion)
        except BlindError as blind:
            belief = belief.blinded(str(blind))
        if belief.doubt:
            belief = belief.recalling(self._places, motion.pose)
        self.belief = belief
        estimate = belief.estimate(frame.stamp, motion, self._jolts.latest)
        if belief.shown and belief.usual:
            self._bridge = Bridge.after(self._bridge, estimate, belief.shown.wall, belief.usual, sight)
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
        return self.belief.lost(stamp, reason)

    def _current(self) -> Belief:
        """Before the first frame, the video's age counts from the tracker's first sample."""
        belief = self.belief
        return replace(belief, seen=self._began, spindle=self.spindle) if belief.seen == -math.inf else belief

    def _aligner(self, sight: View) -> Aligner:
        """Beside the shading, depth comes at its own rate: its errors hardly change from one frame to the next."""
        depth, stamp, period = None, sight.frame.stamp, 0.95 / self._config.networks.depth_rate_hz
        if not self._config.cues.shading or stamp - self._depth_at >= period:
            depth, self._depth_at = self.advisor.depth(sight), stamp
        self.latest = sight, depth
        return self._viewer.aligner(sight, depth and depth.cells)

    def _aligned(self, belief: Belief, sight: View, motion: Motion) -> Belief:
        if self._challenger.is_searching and not belief.hypotheses:
            return belief
        stamp, tracked, aligner = sight.frame.stamp, motion.pose, self._aligner(sight)
        dt, open_ = stamp - belief.fitted, aligner.cues[0].open
        hypotheses = follow(list(belief.hypotheses), aligner, motion, belief.usual, dt) if belief.usual else []
        if open_ >= OPEN:
            hypotheses = self._challenger.challenged(Case(belief, hypotheses, sight, aligner, tracked))
            if self._challenger.is_searching and not hypotheses and belief.doubt == Belief.doubt:
                return replace(belief, doubt="the first search is under way")
            if any(h.clarity > 3 * CLEAR for h in hypotheses):
                self._viewer.palette.learn(stamp)
        cues, before = ("shading",) * self._config.cues.shading + self.advisor.cues, belief
        belief = replace(belief.updated(hypotheses, tracked, open_), cues=cues)
        if objection := self._challenger.flips.objection:
            belief = replace(belief, doubt=objection, confirmed=before.confirmed, held=None, shows_leader=False)
            belief = replace(belief, relocalizations=before.relocalizations + bool(before.shown))
        elif not belief.doubt and (objection := self._veto.objection(sight, hypotheses[0], before.confirmed)):
            belief = replace(belief, doubt=objection, confirmed=before.confirmed, held=before.held)
        if self._config.single_frame:
            return self._averaged(belief, sight, tracked)
        if belief.doubt:
            return belief
        self._places.remember(hypotheses[0].correction, hypotheses[0].fit.pose)
        self._lag.add(stamp, hypotheses[0].fit.pose, self._tracker, self.spindle)
        return replace(belief, lag=self._lag.lag, lag_variance=self._lag.variance)

    def _averaged(self, belief: Belief, sight: View, tracked: Array) -> Belief:
        """With no other frames to average over, DaAPNet gives a second opinion, whose errors are largely its own."""
        pose = belief.shown.apply(tracked) if belief.shown else None
        if pose is None or not (proposal := self.advisor.proposal(sight, pose, _PASSES_AS_OPINION)):
            return belief
        is_near = separation(pose, proposal.pose, TOLERANCE) < 1
        return replace(belief, proposed=_OPINION * local_coordinates(pose, proposal.pose)) if is_near else belief

    def _proposed(self, belief: Belief, sight: View, motion: Motion) -> Belief:
        self.latest, proposal = (sight, None), self.advisor.proposal(sight, motion.pose, _PASSES_AS_ANSWER)
        step = proposal and local_coordinates(motion.pose, proposal.pose)
        return replace(belief, doubt="alignment is switched off", proposed=step, cues=("daapnet",) if proposal else ())

    def _without_tracker(self, stamp: float, frame: Frame | None) -> Estimate:
        belief, bridge, limit = self.belief, self._bridge, self._config.limits.tracker_age_s
        if frame:
            self.belief = replace(belief, seen=stamp, doubt="the tracker is silent or too late for the video")
        if bridge is None or stamp - bridge.began > limit:
            why, gap = "no tracker pose at the video's stamps", abs(self._tracker.newest - stamp)
            if belief.fitted == -math.inf and _OTHER_CLOCK < gap < math.inf:
                why += f", which are {gap:.3g} s from the tracker's: stamp both on one clock"
            return belief.lost(stamp, why)
        if frame:
            with suppress(BlindError):
                sight = self._viewer.sight(frame, None)
                guess = self.advisor.stepped(bridge.sight, bridge.pose, sight) if bridge.sight else None
                self._bridge = bridge = bridge.crossed(sight, self._aligner(sight), guess)
        return belief.graded(stamp, bridge.at(stamp), bridge.covariance(stamp), VIDEO_ALONE, None)
