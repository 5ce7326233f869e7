"""The whole path from messages to estimates. `replay` and the localizer node both drive this one class."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.calibration.history import History
from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.belief import Belief
from endo_pose_nav.estimation.localizer import Localizer
from endo_pose_nav.frontend.frontend import Frame
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.integrity.stale_tracker import StallWatch
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.synchronizer import CAUSAL_PATIENCE, Synchronizer
from endo_pose_nav.networks.inference import Inference
from endo_pose_nav.support.errors import BadMessageError

_FURTHEST = 2.0  # m from the airway: no tracker's field is so large
_FROZEN = "The tracker is frozen: it repeats one pose while the video moves."


class Result(NamedTuple):
    """What came of one image message."""

    estimate: Estimate
    frame: Frame | None  # None if it could not be read
    belief: Belief | None = None  # that the estimate came from


class Navigator(Synchronizer):
    """`process` may run in a thread of its own."""

    def __init__(
        self,
        scene: Scene,
        config: Config,
        *,
        ask: Inference | None = None,
        aside: Executor | None = None,
        patience: float = CAUSAL_PATIENCE,
        relocalizations: int = 0,
    ) -> None:
        """`ask` reaches the networks. Searches run `aside`, if that is given."""
        super().__init__(config, patience)
        self.scene, self.localizer = scene, Localizer(scene, config, relocalizations, ask, aside)
        self.ct_from_tracker: Array | None = None
        self.history = History()  # its frames are for the caller to add
        self._middle = scene.surface.vertices.mean(axis=0, dtype=float)
        self._stalls = StallWatch()

    def warm_up(self) -> None:
        """Do now what would delay the first frame."""
        self.localizer.warm_up()

    def restart(self) -> None:
        """Forget every message received."""
        self._begin()
        self.ct_from_tracker = None
        self.on_clock_jump()

    def on_clock_jump(self) -> None:
        """Forget all that has a stamp."""
        self.history = History()
        self.reset()

    def reset(self) -> None:
        """Forget the correction, and start again from the tracker alone."""
        self._stalls = StallWatch()
        self.localizer = self.localizer.restarted()

    def adopt(self, ct_from_tracker: Array) -> None:
        """Use another registration from now on."""
        self.tracker.overrule("ct_from_tracker", ct_from_tracker)
        self.reset()

    def lost(self, stamp: float, reason: str) -> Estimate:
        """An estimate without a pose, for when nothing comes in."""
        return self.localizer.lost(stamp, reason)

    def on_sample(self, stamp: float, tracker_from_sensor: Array) -> bool:
        """The history gets it even while there is no registration."""
        sensor_from_camera = self.tracker.link("sensor_from_camera", stamp)
        tracker_from_camera = tracker_from_sensor @ sensor_from_camera
        self.history.add_sample(stamp, tracker_from_camera)
        self.ct_from_tracker = self.tracker.link("ct_from_tracker", stamp)
        ct_from_camera = self.ct_from_tracker @ tracker_from_camera
        if (away := math.dist(ct_from_camera[:3, 3], self._middle)) > _FURTHEST:
            raise BadMessageError(
                f"It is {away:.3g} m from the airway. If the tracker sends millimetres, set tracker.units=mm; "
                "the registration and the hand-eye transform are in metres."
            )
        if not self.config.single_frame and not self._stalls.accepts(stamp, self.tracker.reading):
            if self._stalls.is_frozen:
                raise BadMessageError(_FROZEN)
            return False
        if not self.config.tracker.measures_roll:
            self.localizer.spindle = sensor_from_camera
        return self.localizer.on_sample(stamp, ct_from_camera)

    def missing(self) -> str:
        """A frozen tracker is as good as none."""
        return _FROZEN if self._stalls.is_frozen else super().missing()

    def covers(self, stamp: float) -> bool:
        """Whether the tracker has reached the instant of a frame with that stamp."""
        return self.localizer.covers(stamp)

    def newest(self) -> Estimate:
        """The tracker's newest sample, corrected. It does not wait for the video."""
        return self.localizer.newest()

    def process(self, message: Any) -> Result:
        """Decode an image that is due, and correct the pose from it."""
        localizer, frame = self.localizer, self.decoded(message)
        if frame:
            self._stalls.look(frame)
        estimate = localizer.on_frame(frame) if frame else localizer.without_frame(stamp_of(message))
        if estimate.state is not State.TRACKING and (cause := self.missing()):
            estimate = replace(estimate, reason=cause)
        return Result(estimate, frame, localizer.belief)
