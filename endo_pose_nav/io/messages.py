"""ROS messages to our types and back. It serves rclpy's classes and those of `rosbags`, which have the same fields."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, from_row, inverse, is_pose, to_row
from endo_pose_nav.support.errors import BadMessageError, NavError, listing

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = "tf2_msgs/msg/TFMessage"
STRING = "std_msgs/msg/String"
POSES = tuple(f"geometry_msgs/msg/{name}Stamped" for name in ("Pose", "PoseWithCovariance", "Transform"))
RIGID_ARRAY = "ndi_msgs/msg/RigidArray"


def stamp_of(message: Any) -> float:
    """The header's stamp in seconds."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_of(message: Any) -> str:
    """The header's frame, without the leading slash that tf2 also drops."""
    return str(message.header.frame_id).lstrip("/")


def pose_of(message: Any, unit: float = 1.0) -> Array:
    """The transform in any of the `POSES` types, whose position is in that many metres."""
    if hasattr(message, "transform"):
        p, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        p, q = pose.position, pose.orientation
    row = [p.x * unit, p.y * unit, p.z * unit, q.x, q.y, q.z, q.w]
    if not is_pose(row):
        units = " If it is in millimetres, set tracker.units=mm." * is_pose([v * MM for v in row[:3]] + row[3:])
        raise BadMessageError(f"[{', '.join(f'{v:.3g}' for v in row)}] is no position with a unit quaternion.{units}")
    return from_row(row)


def sensor_in(array: Any, sensor: str, reference: str, unit: float = 1.0) -> tuple[str, Array]:
    """The frame and the pose of the sensor in a RigidArray: its only body, or the one of that name.

    If the reference is one of its bodies too, the pose is relative to that.
    """
    names = [sensor] if len(array.poses) == 1 else array.frames  # which the driver lets grow from message to message
    bodies = {name: (seen, pose) for name, seen, pose in zip(names, array.inbound, array.poses, strict=False)}
    if sensor not in bodies:
        raise BadMessageError(f"The tracker's bodies are {listing(bodies)}. Name the scope's in frames.sensor.")

    def pose(name: str) -> Array:
        if not bodies[name][0]:
            raise BadMessageError(f"{name} is out of the tracker's range.")
        return pose_of(SimpleNamespace(pose=bodies[name][1]), unit)

    return (
        (reference, inverse(pose(reference)) @ pose(sensor)) if reference in bodies else (frame_of(array), pose(sensor))
    )


def camera_of(info: Any, *, rectified: bool = False) -> Camera:
    """The camera of the published image, which binning and a region of interest make smaller than the sensor."""
    try:
        camera = Camera.from_matrix(info.k, info.d, (info.width, info.height), info.distortion_model or "plumb_bob")
        camera = camera.rectified(info.p) if rectified else camera
        if info.roi.width and info.roi.height:
            camera = camera.cropped(info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
        return camera.resized(camera.width // max(info.binning_x, 1), camera.height // max(info.binning_y, 1))
    except NavError as error:
        raise BadMessageError(str(error)) from None


def time_fields(stamp: float) -> dict[str, int]:
    """The fields of a builtin_interfaces/Time."""
    whole = int(stamp // 1)
    return {"sec": whole, "nanosec": min(round((stamp - whole) * 1e9), 999_999_999)}


def pose_fields(pose: Array) -> tuple[dict[str, float], dict[str, float]]:
    """The fields of a point or vector, and of a quaternion."""
    row = to_row(pose).tolist()
    return dict(zip("xyz", row[:3], strict=True)), dict(zip("xyzw", row[3:], strict=True))


def camera_fields(camera: Camera) -> dict[str, Any]:
    """The calibration fields of a CameraInfo."""
    return {
        "width": camera.width,
        "height": camera.height,
        "distortion_model": camera.model,
        "d": np.array(camera.distortion + (0.0,) * (5 - len(camera.distortion)) * (camera.model == "plumb_bob")),
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
    }
