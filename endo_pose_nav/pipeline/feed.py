"""From the drivers' messages to the public API. `replay` and the localizer node both go through here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from endo_pose_nav.calibration.history import History
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.integrity.estimate import Estimate
from endo_pose_nav.integrity.monitor import explained
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.synchronizer import CAUSAL_PATIENCE, Synchronizer
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.support.errors import BadMessageError


class Result(NamedTuple):
    """What came of one image message."""

    estimate: Estimate
    frame: Frame | None  # None if it could not be read


class Feed(Synchronizer):
    """Hands a navigator the samples and the frames in messages. `process` may run in a thread of its own."""

    def __init__(
        self,
        navigator: Navigator,
        patience: float = CAUSAL_PATIENCE,
        on_estimate: Callable[[Estimate], None] = lambda _: None,
        on_reset: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_estimate` gets each sample's estimate. `on_reset` must empty the caller's queues at a clock jump."""
        super().__init__(navigator.config, patience)
        self.navigator, self._on_estimate, self._on_reset = navigator, on_estimate, on_reset
        self.history = History()  # its frames are for the caller to add
        self.ct_from_tracker: Array | None = None
        self._jumps = 0

    def on_sample(self, stamp: float, tracker_from_sensor: Array) -> None:
        """The history gets it even while there is no registration."""
        sensor_from_camera = self.tracker.link("sensor_from_camera", stamp)
        self.history.add_sample(stamp, tracker_from_sensor @ sensor_from_camera)
        self.ct_from_tracker = self.tracker.link("ct_from_tracker", stamp)
        links = {"ct_from_tracker": self.ct_from_tracker, "sensor_from_camera": sensor_from_camera}
        self._on_estimate(self.navigator.add_pose(stamp, tracker_from_sensor, reading=self.tracker.reading, **links))
        if self.navigator.stages.stale.is_stale:
            raise BadMessageError(f"{Code.STALE_TRACKER.value.capitalize()}.")

    def on_clock_jump(self) -> None:
        """Forget all that has a stamp."""
        self._jumps += 1
        self._on_reset()
        self.history = History()
        self.navigator.reset()

    def covers(self, stamp: float) -> bool:
        """See `Navigator`."""
        return self.navigator.covers(stamp)

    def missing(self) -> Reason | None:
        """A stale tracker is as good as none."""
        return Reason(Code.STALE_TRACKER) if self.navigator.stages.stale.is_stale else super().missing()

    def adopt(self, ct_from_tracker: Array) -> None:
        """Use another registration from now on."""
        self.tracker.overrule("ct_from_tracker", ct_from_tracker)
        self.navigator.reset()

    def process(self, message: Any) -> Result:
        """Decode an image that is due, and correct the pose from it."""
        stamp, jumps = stamp_of(message), self._jumps
        if camera := self.camera.published:
            with self.skipping("image"):
                pixels = self.camera.pixels(message)
                if jumps == self._jumps:  # or else its stamp is on the clock from before the jump
                    estimate = self.navigator.add_frame(stamp, pixels, camera, rgb=True)
                    return Result(explained(estimate, self.missing()), self.navigator.latest.frame)
        return Result(explained(self.navigator.skip_frame(stamp), self.missing()), None)
