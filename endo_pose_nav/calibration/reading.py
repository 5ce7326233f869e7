"""Reading a bag's video and tracker without localizing."""

import math
from collections.abc import Iterator
from contextlib import suppress

from tqdm import tqdm

from endo_pose_nav.calibration.history import SECONDS, History, Segment
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.frames import MissingTransformError
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io.bags import Bag
from endo_pose_nav.io.synchronizer import Synchronizer
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.support.errors import NavError


class Reader(Synchronizer):
    """A synchronizer for a whole bag."""

    def frames(self, bag: Bag) -> Iterator[Frame]:
        """Those that can be read. It is an error if an input has been missing to the end."""
        count = bag.count([input_topics(bag, self.config)["image"]])
        for message in tqdm(self.fed(bag), "reading", count, disable=None, leave=False):
            with self.skipping("image"):
                yield self.camera.frame(message)
        if missing := self.missing():
            raise NavError(missing.words)
        if self.skipped["image"] >= self.counts["image"]:
            raise NavError(f"No image in {bag.path} is usable. The last: {self.complaints.get('image')}")


class SegmentReader(Reader):
    """Needs no registration, but notes the one that it finds."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.ct_from_tracker: Array | None = None
        self._history = History()
        self._best = self._history.segment()

    def widest(self, bag: Bag) -> Segment:
        """The segment in which the scope went furthest."""
        compared = -math.inf
        for frame in self.frames(bag):
            self._history.add_frame(frame)
            if abs(frame.stamp - compared) > SECONDS / 6:
                compared = frame.stamp
                self._compare()
        self._compare()
        return self._best

    def on_sample(self, stamp: float, tracker_from_sensor: Array) -> None:
        """Keep it."""
        self._history.add_sample(stamp, tracker_from_sensor @ self.tracker.link("sensor_from_camera", stamp))
        if self._sampled == -math.inf and self._no_transform:  # latched transforms may arrive after the first samples
            self.skipped.clear()
        with suppress(MissingTransformError):
            self.ct_from_tracker = self.tracker.link("ct_from_tracker", stamp)

    def on_clock_jump(self) -> None:
        """Begin another segment."""
        self._compare()
        self._history = History()

    def _compare(self) -> None:
        if (segment := self._history.segment()).extent >= 0.98 * self._best.extent:
            self._best = segment
