"""The messages that a rig's drivers would publish, on the default topics, written to a bag."""

from pathlib import Path
from typing import Any

from endo_pose_nav.config.settings import FramesConfig, TopicsConfig
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io import messages
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.images import to_jpeg
from endo_pose_nav.io.message_types import standard_types

FRAME_RATE = 30  # Hz
EPOCH = 1_700_000_000  # s: the first frame's stamp
_VIDEO_DELAY = 0.03  # s from a stamp to the message's arrival
_TRACKER_DELAY = 0.008
_TOPICS, _FRAMES = TopicsConfig(), FramesConfig()


class Rig(BagWriter):
    """A camera driver, a tracker driver and a static transform publisher."""

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path)
        self._camera = camera

    def publish_transforms(self, stamp: float, ct_from_tracker: Array, sensor_from_camera: Array) -> None:
        """The registration and the hand-eye transform."""
        links = [
            transform_message(stamp, _FRAMES.ct, _FRAMES.tracker, ct_from_tracker),
            transform_message(stamp, _FRAMES.sensor, _FRAMES.camera, sensor_from_camera),
        ]
        self.write("/tf_static", stamp, _new(messages.TF, transforms=links))

    def publish_pose(self, stamp: float, tracker_from_sensor: Array) -> None:
        """One tracker sample."""
        point, quaternion = messages.pose_fields(tracker_from_sensor)
        pose = _geometry(
            "Pose", position=_geometry("Point", **point), orientation=_geometry("Quaternion", **quaternion)
        )
        message = _geometry("PoseStamped", header=_header(stamp, _FRAMES.tracker), pose=pose)
        self.write(_TOPICS.tracker, stamp + _TRACKER_DELAY, message)

    def publish_frame(self, stamp: float, image: Array) -> None:
        """One frame, with its calibration."""
        header = _header(stamp, _FRAMES.camera)
        whole = _new("sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False)
        fields = messages.camera_fields(self._camera)
        info = _new(messages.CAMERA_INFO, header=header, binning_x=0, binning_y=0, roi=whole, **fields)
        frame = _new(messages.COMPRESSED_IMAGE, header=header, format="bgr8; jpeg compressed bgr8", data=to_jpeg(image))
        self.write(_TOPICS.camera_info, stamp + _VIDEO_DELAY, info)
        self.write(f"{_TOPICS.image}/compressed", stamp + _VIDEO_DELAY, frame)


def transform_message(stamp: float, parent: str, child: str, parent_from_child: Array) -> Any:
    """A TransformStamped for a bag."""
    vector, quaternion = messages.pose_fields(parent_from_child)
    link = _geometry(
        "Transform", translation=_geometry("Vector3", **vector), rotation=_geometry("Quaternion", **quaternion)
    )
    return _geometry("TransformStamped", header=_header(stamp, parent), child_frame_id=child, transform=link)


def _header(stamp: float, frame: str) -> Any:
    time = _new("builtin_interfaces/msg/Time", **messages.time_fields(stamp))
    return _new("std_msgs/msg/Header", stamp=time, frame_id=frame)


def _geometry(name: str, /, **fields: Any) -> Any:
    return _new(f"geometry_msgs/msg/{name}", **fields)


def _new(kind: str, /, **fields: Any) -> Any:
    return standard_types().types[kind](**fields)
