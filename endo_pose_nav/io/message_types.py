"""The definitions with which a bag's messages are read, without ROS."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from endo_pose_nav.io.messages import RIGID_ARRAY, TF

_RIGID_ARRAY = "std_msgs/Header header\nint32[] ids\nstring[] frames\nbool[] inbound\ngeometry_msgs/Pose[] poses"


@cache
def standard_types() -> Typestore:
    """ROS 2's own message types, and one driver's. Those that we read are the same in every distribution."""
    types = get_typestore(Stores.ROS2_JAZZY)
    types.register(get_types_from_msg(_RIGID_ARRAY, RIGID_ARRAY))
    return types


def kind_from_ros1(kind: str) -> str:
    """A ROS 1 type's name in ROS 2."""
    package, *_, name = kind.split("/") if "/" in kind else ("", kind)
    return TF if (package, name) == ("tf", "tfMessage") else f"{package}/msg/{name}"


def cdr_from_ros1(data: bytes, kind: str) -> bytes:
    """A ROS 1 message as ROS 2 would send it. One that is malformed gives nothing, for its reader to refuse."""
    try:
        return bytes(standard_types().ros1_to_cdr(data, kind))
    except Exception:  # the converter is generated code, which checks nothing
        return b""
