"""Our types as rclpy's messages, and back."""

import array

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.localization.estimate import Estimate, State
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.recording import messages
from endo_pose_nav.recording.images import image_fields

_STATES = {getattr(NavigationStatus, state.name): state for state in State}
_UNKNOWN = 1e6 * np.eye(6)


def header(stamp: float, frame: str) -> Header:
    """A header."""
    return Header(stamp=Time(**messages.time_fields(stamp)), frame_id=frame)


def pose_message(pose: Array) -> Pose:
    """A pose."""
    point, quaternion = messages.pose_fields(pose)
    return Pose(position=Point(**point), orientation=Quaternion(**quaternion))


def transform_message(stamp: float, parent: str, child: str, parent_from_child: Array) -> TransformStamped:
    """A link for tf."""
    vector, quaternion = messages.pose_fields(parent_from_child)
    transform = Transform(translation=Vector3(**vector), rotation=Quaternion(**quaternion))
    return TransformStamped(header=header(stamp, parent), child_frame_id=child, transform=transform)


def image_message(head: Header, image: Array) -> Image:
    """An RGB image or a depth map."""
    return Image(header=head, data=array.array("B", image.tobytes()), **image_fields(image))


def camera_message(head: Header, camera: Camera) -> CameraInfo:
    """A calibration."""
    fields = messages.camera_fields(camera)
    return CameraInfo(header=head, **fields | {"d": fields["d"].tolist()})


def status_message(estimate: Estimate, frame: str, child_frame: str, airway_hash: str) -> NavigationStatus:
    """An estimate."""
    status = NavigationStatus(
        header=header(estimate.stamp, frame),
        child_frame_id=child_frame,
        state=getattr(NavigationStatus, estimate.state.name),
        reason=estimate.reason,
        error_bound_mm=estimate.error_bound_mm,
        error_bound_deg=estimate.error_bound_deg,
        correction_age=float(estimate.correction_age),
        lag=float(estimate.lag),
        relocalizations=estimate.relocalizations,
        cues=list(estimate.cues),
        airway_hash=airway_hash,
    )
    if estimate.pose is not None:
        status.pose.pose = pose_message(estimate.pose)
    status.pose.covariance = (_UNKNOWN if estimate.covariance is None else estimate.covariance).ravel()
    return status


def estimate_of(status: NavigationStatus) -> Estimate:
    """The estimate that a status carries."""
    state = _STATES[status.state]
    posed = state is not State.LOST
    return Estimate(
        messages.stamp_of(status),
        state,
        status.reason,
        pose=messages.pose_of(status) if posed else None,
        covariance=np.reshape(status.pose.covariance, (6, 6)) if posed else None,
        error_bound_mm=status.error_bound_mm,
        error_bound_deg=status.error_bound_deg,
        correction_age=status.correction_age,
        lag=status.lag,
        relocalizations=status.relocalizations,
        cues=tuple(status.cues),
    )
