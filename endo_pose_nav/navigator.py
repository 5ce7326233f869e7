"""The whole path from messages to estimates. `replay` and the localizer node both drive this one class."""

import copy
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.errors import BadMessageError
from endo_pose_nav.geometry.frames import MissingTransformError
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.localization.belief import Belief
from endo_pose_nav.localization.estimate import Estimate, State
from endo_pose_nav.localization.inputs import CameraInput, TrackerInput
from endo_pose_nav.localization.localizer import Localizer
from endo_pose_nav.localization.stamps import StampGuard
from endo_pose_nav.localization.viewer import Frame
from endo_pose_nav.networks.questions import Ask
from endo_pose_nav.recording.messages import stamp_of

CAUSAL_PATIENCE = 0.068  # s: with a driver's 30 ms, a frame then uses nothing from over 100 ms after its stamp
_MOST_WAITING = 32  # frames
_QUIET = 5.0  # s between warnings about one input
_log = logging.getLogger(__name__)


class Result(NamedTuple):
    """What came of one image message."""

    estimate: Estimate
    frame: Frame | None  # None if it could not be read
    belief: Belief | None = None  # that the estimate came from


class Navigator:
    """Takes messages of rclpy or of `rosbags`, each with its time of arrival on a steady clock.

    `process` may run in a thread of its own; the messages come in on one other thread.
    """

    def __init__(
        self,
        scene: Scene,
        config: Config,
        *,
        ask: Ask | None = None,
        patience: float = CAUSAL_PATIENCE,
        relocalizations: int = 0,
    ) -> None:
        """`ask` reaches the networks. A frame waits `patience` for a tracker that is late but not silent."""
        self.scene, self.config, self._patience = scene, config, patience
        self.localizer = Localizer(scene, config, relocalizations, ask)
        self._calibration = CameraInput(config)
        self._begin()

    def _begin(self) -> None:
        self.counts: Counter[str] = Counter()  # of messages, by role
        self.skipped: Counter[str] = Counter()
        self.complaints: dict[str, str] = {}  # the latest reason for skipping
        self.ct_from_tracker: Array | None = None
        self._camera, self._tracker = copy.copy(self._calibration), TrackerInput(self.config)
        self._guards = {"image": StampGuard(), "tracker": StampGuard()}
        self._waiting: deque[tuple[float, Any]] = deque(maxlen=_MOST_WAITING)
        self._no_transform, self._sampled = "", -math.inf
        self._warned: dict[str, float] = {}

    @property
    def frames_lost(self) -> int:
        """How many frames never arrived, to judge by the stamps of those that did."""
        return self._guards["image"].missed

    def warm_up(self) -> None:
        """Do now what would delay the first frame."""
        self.localizer.warm_up()

    def restart(self) -> None:
        """Forget every message received."""
        self._begin()
        self.reset()

    def lost(self, stamp: float, reason: str) -> Estimate:
        """An estimate without a pose, for when nothing comes in."""
        return self.localizer.lost(stamp, reason)

    def reset(self) -> None:
        """Forget the correction, and start again from the tracker alone."""
        self.localizer = self.localizer.restarted()

    def receive(self, role: str, message: Any, received: float) -> bool:
        """Take a message in one of the roles of `recording.topics`. True if it brought a newer tracker sample."""
        if role in ("tf", "tf_static"):
            return self._on_tf(message, received, static=role == "tf_static")
        self.counts[role] += 1
        with self.skipping(role):
            if role == "tracker":
                return self._on_sample(stamp_of(message), self._tracker.on_pose(message), received)
            if role == "image":
                self._on_image(message, received)
            else:
                self._camera.on_camera_info(message)
        return False

    def newest(self) -> Estimate:
        """The tracker's newest sample, corrected. It does not wait for the video."""
        return self.localizer.newest()

    def due(self, now: float) -> Iterator[Any]:
        """The images that the tracker has reached, or that have waited long enough for it."""
        while self._waiting:
            received, message = self._waiting[0]
            ready = self._camera.camera and self.localizer.covers(stamp_of(message))
            patience = self._patience if now - self._sampled < CAUSAL_PATIENCE else CAUSAL_PATIENCE
            if not ready and 0 <= now - received < patience:
                return
            yield self._waiting.popleft()[1]

    def process(self, message: Any) -> Result:
        """Decode an image that is due, and correct the pose from it."""
        frame, localizer = None, self.localizer
        if self._camera.camera:
            with self.skipping("image"):
                frame = self._camera.frame(message)
        estimate = localizer.on_frame(frame) if frame else localizer.without_frame(stamp_of(message))
        if estimate.state is not State.TRACKING and (missing := self.missing()):
            estimate = replace(estimate, reason=missing)
        return Result(estimate, frame, localizer.belief)

    def missing(self) -> str:
        """The first thing needed that has not come, or nothing."""
        topics = self.config.topics
        if self._no_transform:
            return self._no_transform
        if self.ct_from_tracker is None:
            frames = self.config.frames.prefixed()
            why = self.complaints.get("tracker") or self.complaints.get("tf") or self._tracker.tf_summary()
            return f"No tracker pose on {topics.tracker}, nor as tf {frames.tracker} -> {frames.sensor}. {why}"
        if not self.counts["image"]:
            return f"No video on {topics.image} or {topics.image}/compressed."
        if not self._camera.camera:
            why = self.complaints.get("camera_info", "Publish it, or set camera.calibration_file.")
            return f"No calibration on {topics.camera_info}. {why}"
        return ""

    @contextmanager
    def skipping(self, source: str) -> Iterator[None]:
        """Skip and count a message that turns out to be unusable."""
        try:
            yield
        except MissingTransformError as error:
            self.skipped[source] += 1
            self._no_transform = self.complaints[source] = str(error)
        except BadMessageError as error:
            self.skipped[source] += 1
            self.complaints[source] = str(error)
            if time.monotonic() - self._warned.get(source, -math.inf) > _QUIET:
                self._warned[source] = time.monotonic()
                _log.warning("Skipped a message (%s, %d so far). %s", source, self.skipped[source], error)

    def _on_image(self, message: Any, received: float) -> None:
        stamp, before = stamp_of(message), self._guards["image"].newest
        if not self._check_stamp("image", stamp, received) and stamp <= before:
            raise BadMessageError("Its stamp is no later than the one before.")
        self._waiting.append((received, message))

    def _on_tf(self, message: Any, received: float, *, static: bool) -> bool:
        is_new = False
        for link in sorted(message.transforms, key=self._tracker.is_sensor_link):  # the sensor's needs the others
            with self.skipping("tf"):
                if (pose := self._tracker.on_transform(link, static=static)) is not None:
                    self.counts["tracker"] += 1
                    is_new |= self._on_sample(stamp_of(link), pose, received)
        return is_new

    def _on_sample(self, stamp: float, tracker_from_sensor: Array, received: float) -> bool:
        ct_from_tracker = self._tracker.link("ct_from_tracker", stamp)
        ct_from_camera = ct_from_tracker @ tracker_from_sensor @ self._tracker.link("sensor_from_camera", stamp)
        self._check_stamp("tracker", stamp, received)
        self.ct_from_tracker, self._no_transform, self._sampled = ct_from_tracker, "", received
        return self.localizer.on_sample(stamp, ct_from_camera)

    def _check_stamp(self, source: str, stamp: float, received: float) -> bool:
        """Start afresh if the clock has jumped back, as a looped bag's does, and say so."""
        jumped = self._guards[source].has_jumped_back(stamp, received)
        if jumped:
            _log.warning("The stamps (%s) jumped back to %.3f. Starting afresh.", source, stamp)
            self._guards = {name: guard if name == source else StampGuard() for name, guard in self._guards.items()}
            self._waiting.clear()
            self.reset()
        return jumped
