"""From the drivers' messages to tracker samples and frames, with the count of all that was wrong on the way."""

import logging
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.frames import MissingTransformError
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.io.bags import Bag
from endo_pose_nav.io.inputs import CameraInput, TrackerInput
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.stamps import StampGuard
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.support.errors import BadMessageError

CAUSAL_PATIENCE = 0.068  # s: with a driver's 30 ms, a frame then uses nothing from over 100 ms after its stamp
_MOST_WAITING = 32  # frames
_AHEAD = 12  # messages
_BYTES_AHEAD = 100_000_000
_QUIET = 5.0  # s between warnings about one input
_log = logging.getLogger(__name__)


class Synchronizer:
    """Takes messages of rclpy or of `rosbags`, each with its time of arrival on a steady clock.

    A subclass says what becomes of the samples. The messages come in on one thread, and the images that are due may be
    decoded in another.
    """

    def __init__(self, config: Config, patience: float = CAUSAL_PATIENCE, *, full_size: bool = False) -> None:
        """A frame waits `patience` for a tracker that is late but not silent."""
        self.config, self._patience = config, patience
        self.counts: Counter[str] = Counter()  # of messages, by role
        self.skipped: Counter[str] = Counter()
        self.complaints: dict[str, str] = {}  # the latest reason for skipping
        self.camera, self.tracker = CameraInput(config, full_size=full_size), TrackerInput(config)
        self._guards = {"image": StampGuard(), "tracker": StampGuard()}
        self._waiting: deque[tuple[float, Any]] = deque(maxlen=_MOST_WAITING)
        self._no_transform, self._sampled = "", -math.inf
        self.hint = ""  # for the end of each reason that `missing` gives
        self.sample_message: Any = None  # the latest, whose stamp is exact
        self._warned: dict[str, float] = {}

    def on_sample(self, stamp: float, tracker_from_sensor: Array) -> None:
        """Take a sample."""
        raise NotImplementedError

    def on_clock_jump(self) -> None:
        """The stamps have jumped back, as a looped bag's do."""
        raise NotImplementedError

    def covers(self, stamp: float) -> bool:
        """Whether a frame with that stamp need wait no longer for the tracker."""
        return True

    def fed(self, bag: Bag) -> Iterator[Any]:
        """Take a bag's messages as they arrived. Each image is given out before any that came too late for it."""
        roles = {topic: role for role, topic in input_topics(bag, self.config).items()}
        for role, received, message in self._read(bag, roles):
            yield from self.due(received)
            with self.skipping(role):
                if isinstance(message, BadMessageError):
                    raise message
                self.receive(role, message, received)
        yield from self.due(math.inf)

    def _read(self, bag: Bag, roles: dict[str, str]) -> Iterator[tuple[str, float, Any]]:
        """Each message, or the fault in its place. Another core decodes the next few images meanwhile."""
        ahead: deque[tuple[str, float, Any]] = deque()
        with ThreadPoolExecutor(1, "decoding") as decoder:
            for record in bag.records(roles):
                role = roles[record.topic]
                try:
                    message = self.camera.ahead(record.message(), decoder) if role == "image" else record.message()
                except BadMessageError as error:
                    message = error
                ahead.append((role, record.received, message))
                while len(ahead) > min(_AHEAD, _BYTES_AHEAD // (len(record.data) + 1)):
                    yield ahead.popleft()
            yield from ahead

    @property
    def frames_lost(self) -> int:
        """How many frames never arrived, to judge by the stamps of those that did."""
        return self._guards["image"].missed

    def receive(self, role: str, message: Any, received: float) -> None:
        """Take a message in one of the roles of `io.topics`."""
        if role in ("tf", "tf_static"):
            self._on_tf(message, received, static=role == "tf_static")
            return
        self.counts[role] += 1
        with self.skipping(role):
            if role == "tracker":
                self._on_sample(message, self.tracker.on_pose(message), received)
            elif role == "image":
                self._on_image(message, received)
            else:
                self.camera.on_camera_info(message)

    def due(self, now: float) -> Iterator[Any]:
        """The images that the tracker has reached, or that have waited long enough for it."""
        while self._waiting:
            received, message = self._waiting[0]
            ready = self.camera.camera and self.covers(stamp_of(message))
            patience = self._patience if now - self._sampled < CAUSAL_PATIENCE else CAUSAL_PATIENCE
            if not ready and 0 <= now - received < patience and len(self._waiting) < _MOST_WAITING:
                return
            yield self._waiting.popleft()[1]

    def missing(self) -> Reason | None:
        """The first thing needed that has not come, if any."""
        topics = self.config.topics
        if self._no_transform:
            return Reason(Code.NO_TRANSFORM, self._no_transform + self.hint)
        if self._sampled == -math.inf:
            frames = self.config.frames.prefixed()
            why = self.complaints.get("tracker") or self.complaints.get("tf") or self.tracker.tf_summary()
            links = f"{frames.tracker} -> {frames.sensor}"
            return Reason(Code.NO_TRACKER, f"No tracker pose on {topics.tracker}, nor as tf {links}. {why}{self.hint}")
        if not self.counts["image"]:
            return Reason(Code.NO_VIDEO, f"No video on {topics.image} or {topics.image}/compressed.{self.hint}")
        if not self.camera.camera:
            why = self.complaints.get("camera_info", "Publish it, or set camera.calibration_file.")
            return Reason(Code.NO_CALIBRATION, f"No calibration on {topics.camera_info}. {why}{self.hint}")
        return None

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
            raise BadMessageError(f"Its stamp, {stamp:.3f}, is no later than the one before.")
        self._waiting.append((received, message))

    def _on_tf(self, message: Any, received: float, *, static: bool) -> None:
        for link in sorted(message.transforms, key=self.tracker.is_sensor_link):  # the sensor's needs the others
            with self.skipping("tf"):
                if (pose := self.tracker.on_transform(link, static=static)) is not None:
                    self.counts["tracker"] += 1
                    self._on_sample(link, pose, received)

    def _on_sample(self, message: Any, tracker_from_sensor: Array, received: float) -> None:
        self.sample_message, stamp = message, stamp_of(message)
        self._check_stamp("tracker", stamp, received)
        self.on_sample(stamp, tracker_from_sensor)
        self._no_transform, self._sampled = "", received

    def _check_stamp(self, source: str, stamp: float, received: float) -> bool:
        """Start afresh if the clock has jumped back, as a looped bag's does, and say so."""
        jumped = self._guards[source].has_jumped_back(stamp, received)
        if jumped:
            _log.warning("The stamps (%s) jumped back to %.3f. Starting afresh.", source, stamp)
            self._guards = {name: guard if name == source else StampGuard() for name, guard in self._guards.items()}
            self._waiting.clear()
            self.on_clock_jump()
        return jumped
