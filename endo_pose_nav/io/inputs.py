"""From the drivers' messages to tracker samples in `ct` and frames with their camera."""

import math
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.frames import FrameTree, MissingTransformError
from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import Array, from_row, local_coordinates
from endo_pose_nav.io import messages
from endo_pose_nav.io.calibration import configured_camera
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.support.errors import BadMessageError

_FINDS = {"ct_from_tracker": "register", "sensor_from_camera": "calibrate hand-eye"}
_IDENTITY = np.eye(4).tobytes()
_UNSEEN = "It is exactly the identity, which stands for a sensor out of range."
_TOPIC_FIRST = 1.0  # s for which a pose on the topic overrules tf, since some drivers publish both


class _Decoding(NamedTuple):
    header: Any
    pixels: Future[Array]


class CameraInput:
    """The calibration, from the configured file or else from CameraInfo."""

    def __init__(self, config: Config, *, full_size: bool = False) -> None:
        self._from_file, self._rectified = config.camera.is_calibrated, config.video_is_rectified
        self._orientation = Orientation(config.camera.mirrored, config.camera.quarter_turns)
        self.published = configured_camera(config)  # of the video as it comes
        self._decoder = Decoder(config.camera.bits, math.inf if full_size else max(256, 4 * config.align.grid))

    @property
    def camera(self) -> Camera | None:
        """That of the frames, which are neither mirrored nor turned."""
        return self.published and self._orientation.undone_in(self.published)

    def on_camera_info(self, message: Any) -> None:
        """Take a CameraInfo."""
        if not self._from_file:
            self.published = messages.camera_of(message, rectified=self._rectified)

    def ahead(self, message: Any, executor: Executor) -> Any:
        """What stands for an image message while it is decoded in another thread."""
        return _Decoding(message.header, executor.submit(self._decoder.decode, message))

    def pixels(self, message: Any) -> Array:
        """The RGB image as it was published, but for its size."""
        return message.pixels.result() if isinstance(message, _Decoding) else self._decoder.decode(message)

    def frame(self, message: Any) -> Frame:
        """Decode an image message. Video that was scaled since its calibration gets a scaled calibration."""
        if (camera := self.published) is None:
            raise BadMessageError("It came before any calibration.")
        image = self.pixels(message)
        return self._orientation.upright(
            Frame(messages.stamp_of(message), image, camera.for_image(*image.shape[1::-1]))
        )


class TrackerInput:
    """The tracker, from a pose topic or from tf, with the transforms on either side of it."""

    def __init__(self, config: Config) -> None:
        self._frames = frames = config.frames.prefixed()
        self._tree = FrameTree()
        self._links = {
            "ct_from_tracker": (frames.ct, frames.tracker),
            "sensor_from_camera": (frames.sensor, frames.camera),
        }
        self._configured = {key: from_row(row) for key, row in config.transforms.rows.items() if row}
        self._on_topic, self._unit = -math.inf, config.tracker.unit
        self.reading = b""  # the latest sample, as the driver sent it
        self.is_on_tf = False
        self.registration_on_tf: Array | None = None  # the latest that was used
        self._foreign: list[Array] = []
        self._seen: set[str] = set()  # the sensors on tf, the reference among them

    def is_sensor_link(self, message: Any) -> bool:
        """Whether a TransformStamped joins the sensor to another frame."""
        return self._frames.sensor in (messages.frame_of(message), message.child_frame_id.lstrip("/"))

    def tf_summary(self) -> str:
        """What tf has brought."""
        return f"tf has {self._tree}."

    def on_transform(self, message: Any, *, static: bool) -> Array | None:
        """Take a TransformStamped from tf. Returns `tracker_from_sensor` if it is a tracker sample."""
        frames, child, stamp = self._frames, message.child_frame_id.lstrip("/"), messages.stamp_of(message)
        if child in (frames.refined, frames.ct_refined):
            return None
        is_reference = messages.frame_of(message) == frames.tracker and child != frames.ct
        is_measured = not static and (is_reference or self.is_sensor_link(message))
        pose = messages.pose_of(message, self._unit if is_measured else 1.0)
        if is_measured and _bytes(pose) != _IDENTITY:
            self._seen.add(child)
        elif is_measured and child in self._seen:
            raise BadMessageError(f"{child}: {_UNSEEN}")
        self._tree.add(messages.frame_of(message), child, pose, None if static else stamp)
        if static or child != self._tree.nearest_moving(frames.tracker, frames.sensor):
            return None
        self.is_on_tf = True
        if abs(stamp - self._on_topic) < _TOPIC_FIRST:
            return None
        return self._sample(pose, self._tree.lookup(frames.tracker, frames.sensor, stamp))

    def on_pose(self, message: Any) -> Array:
        """`tracker_from_sensor` from a message on the tracker's topic, whichever frame it is given in."""
        if hasattr(message, "inbound"):
            frame, pose = messages.sensor_in(message, self._frames.sensor, self._frames.tracker, self._unit)
        else:
            frame, pose = messages.frame_of(message), messages.pose_of(message, self._unit)
        stamp, frame = messages.stamp_of(message), frame or self._frames.tracker
        try:
            tracker_from_frame = self._tree.lookup(self._frames.tracker, frame, stamp)
        except MissingTransformError as error:
            raise MissingTransformError(f"The tracker's poses are in {frame}. {error} Set frames.tracker.") from None
        sample, self._on_topic = self._sample(pose, tracker_from_frame @ pose), stamp
        return sample

    def overrule(self, key: str, transform: Array) -> None:
        """Use this for one of the two links, as if it had been configured."""
        self._configured[key] = transform

    def contradictions(self, stamp: float) -> dict[str, Array]:
        """For each link that both the settings and tf give: the step (6,) from tf's to the setting's."""
        steps = {}
        for key, configured in self._configured.items():
            with suppress(MissingTransformError):
                steps[key] = local_coordinates(self._tree.lookup(*self._links[key], stamp), configured)
        return steps

    def refuse(self, registrations: list[Array]) -> None:
        """Never take one of these for `ct_from_tracker` from tf, where those of earlier patients stay latched."""
        self._foreign = registrations

    def link(self, key: str, stamp: float) -> Array:
        """`ct_from_tracker` or `sensor_from_camera`. If it is missing, the error names each of the two that is."""
        try:
            return self._link(key, stamp)
        except MissingTransformError:
            raise MissingTransformError(" ".join(filter(None, (self._fault(k, stamp) for k in self._links)))) from None

    def _link(self, key: str, stamp: float) -> Array:
        if key in self._configured:
            return self._configured[key]
        link = self._tree.lookup(*self._links[key], stamp)
        if key == "ct_from_tracker":
            if any(np.abs(link - other).max() < 1e-6 for other in self._foreign):
                raise MissingTransformError("The registration on tf is still that of an earlier airway.")
            self.registration_on_tf = link
        return link

    def _fault(self, key: str, stamp: float) -> str:
        try:
            self._link(key, stamp)
        except MissingTransformError as error:
            return f"{error} Publish it on /tf_static, or set transforms.{key}; `{_FINDS[key]}` finds it."
        return ""

    def _sample(self, sent: Array, tracker_from_sensor: Array) -> Array:
        if (reading := _bytes(sent)) == _IDENTITY:
            raise BadMessageError(_UNSEEN)
        self.reading = reading
        return tracker_from_sensor


def _bytes(pose: Array) -> bytes:
    return (pose + 0.0).tobytes()  # adding zero takes the sign off a zero
