"""Our types as rclpy's messages, and back."""

import array
import math
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, to_row
from endo_pose_nav.guidance import guide
from endo_pose_nav.guidance.route import Route
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.io import messages
from endo_pose_nav.io.images import image_fields
from endo_pose_nav.msg import Guidance, NavigationStatus

_STATES = {getattr(NavigationStatus, state.name): state for state in State}
_UNKNOWN = 1e6 * np.eye(6)


def header(stamp: float, frame: str) -> Header:
    """A header."""
    return Header(stamp=time_near(stamp), frame_id=frame)


def time_near(stamp: float, source: Any = None) -> Time:
    """A stamp that was reckoned from a message's. As a float it has lost up to 120 ns, which this gives back."""
    if source is None:
        return Time(**messages.time_fields(stamp))
    exact = source.header.stamp
    sec, nanosec = divmod(exact.nanosec + round((stamp - messages.stamp_of(source)) * 1e9), 1_000_000_000)
    return Time(sec=exact.sec + sec, nanosec=nanosec)


def header_of(source: Any, frame: str) -> Header:
    """One with exactly the stamp of a message."""
    return Header(stamp=source.header.stamp, frame_id=frame)


def pose_message(pose: Array) -> Pose:
    """A pose."""
    point, quaternion = messages.pose_fields(pose)
    return Pose(position=Point(**point), orientation=Quaternion(**quaternion))


def transform_message(stamp: float, parent: str, child: str, parent_from_child: Array) -> TransformStamped:
    """A link for tf."""
    link = TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
    return refilled(link, time_near(stamp), parent_from_child)


def refilled(link: TransformStamped, stamp: Time, parent_from_child: Array) -> TransformStamped:
    """The same link with other numbers, which is several times quicker than a new one."""
    link.header.stamp, v, q = stamp, link.transform.translation, link.transform.rotation
    v.x, v.y, v.z, q.x, q.y, q.z, q.w = to_row(parent_from_child).tolist()
    return link


def image_message(head: Header, image: Array) -> Image:
    """An RGB image or a depth map."""
    return Image(header=head, data=array.array("B", image.tobytes()), **image_fields(image))


def camera_message(head: Header, camera: Camera) -> CameraInfo:
    """A calibration."""
    fields = messages.camera_fields(camera)
    return CameraInfo(header=head, **fields | {"d": fields["d"].tolist()})


def status_message(estimate: Estimate, head: Header, child_frame: str, airway_hash: str) -> NavigationStatus:
    """An estimate."""
    status = NavigationStatus(
        header=head,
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


def guidance_message(status: NavigationStatus, guidance: guide.Guidance | None, route: Route | None) -> Guidance:
    """The guidance for a status's pose, or None if that has none."""
    message = Guidance(header=status.header, child_frame_id=status.child_frame_id, airway_hash=status.airway_hash)
    message.branch = message.generation = -1
    message.to_wall_mm = message.along_route_mm = message.remaining_mm = message.to_target_mm = math.nan
    if route:
        message.has_route, message.scope_fits = True, route.blocked is None
        message.target = Point(**_xyz(route.target))
    if guidance:
        message.state, message.to_wall_mm = status.state, guidance.to_wall / MM
        message.branch, message.branch_name, message.generation = guidance.branch, guidance.name, guidance.generation
    if steering := guidance and guidance.steering:
        message.along_route_mm, message.remaining_mm = steering.along / MM, steering.remaining / MM
        message.to_target_mm, message.wrong_branch = steering.to_target / MM, steering.wrong_branch
        message.steer_in_camera = Vector3(**_xyz(steering.in_camera))
        message.steer_in_channel = Vector3(**_xyz(steering.in_channel))
    return message


def _xyz(vector: Array) -> dict[str, float]:
    return dict(zip("xyz", vector.tolist(), strict=True))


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
