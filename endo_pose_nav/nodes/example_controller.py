"""An example for integrators: drive the camera in a straight line to a target, but only on a pose that can be trusted.

It knows nothing of walls or of a robot's kinematics.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from geometry_msgs.msg import TwistStamped, Vector3
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.io.messages import pose_of, stamp_of
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.running import NODE_OPTIONS, Settings, spin, steady_clock
from endo_pose_nav.support.errors import NavError

FRESH = 0.3  # s
GAIN = 1.5  # 1/s
TOP_SPEED = 5 * MM  # a second
ARRIVED = 0.3 * MM


class ExampleController(Node):
    """Publishes the camera's velocity in the tracker's frame on ~/velocity, 50 times a second."""

    def __init__(self) -> None:
        super().__init__("example_controller", **NODE_OPTIONS)
        self._settings = Settings(self, target_mm=None, airway_hash="")
        self._frames = self._settings.config().frames.prefixed()
        self._target = _in_metres(self._settings["target_mm"])  # in ct_refined
        self._airway = self._settings["airway_hash"]  # the target's; unless it is given, the first that is heard of
        self._settings.judge = self._judge
        self._status, self._status_came = NavigationStatus(), -math.inf
        self._tracker_from_scan, self._scan_stamp = np.eye(4), -math.inf
        self.create_subscription(NavigationStatus, topics.STATUS, self._on_status, topics.OUTPUT)
        self.create_subscription(TFMessage, "/tf", self._on_tf, topics.OUTPUT)  # or tf2_ros's Buffer
        self._velocity = self.create_publisher(TwistStamped, "~/velocity", topics.OUTPUT)
        self.create_timer(0.02, lambda: self._command(self._wanted()), clock=steady_clock())

    def _judge(self, _: Config, changes: Mapping[str, Any]) -> str:
        if "target_mm" in changes:
            self._target, self._airway = _in_metres(changes["target_mm"]), ""
        self._airway = changes.get("airway_hash", self._airway)
        return ""

    def _on_status(self, status: NavigationStatus) -> None:
        self._airway = self._airway or status.airway_hash
        if self._airway not in ("", status.airway_hash) and status.airway_hash != self._status.airway_hash:
            self.get_logger().warning("The target belongs to another airway. Standing still until target_mm is set.")
        self._status, self._status_came = status, time.monotonic()

    def _on_tf(self, message: TFMessage) -> None:
        for link in message.transforms:
            if link.child_frame_id == self._frames.ct_refined:
                self._tracker_from_scan, self._scan_stamp = pose_of(link), stamp_of(link)

    def _wanted(self) -> Array:
        now = self.get_clock().now().nanoseconds / 1e9
        ages = time.monotonic() - self._status_came, now - stamp_of(self._status), now - self._scan_stamp
        is_trusted = self._status.state == NavigationStatus.TRACKING and max(map(abs, ages)) <= FRESH
        if not is_trusted or self._status.airway_hash != self._airway:
            return np.zeros(3)
        way = self._tracker_from_scan[:3, :3] @ (self._target - pose_of(self._status)[:3, 3])
        distance = float(np.linalg.norm(way))
        return way * min(GAIN, TOP_SPEED / distance) if distance > ARRIVED else np.zeros(3)

    def _command(self, velocity: Array) -> None:
        command = TwistStamped()
        command.header.stamp, command.header.frame_id = self.get_clock().now().to_msg(), self._frames.tracker
        command.twist.linear = Vector3(**dict(zip("xyz", velocity.tolist(), strict=True)))
        self._velocity.publish(command)

    def destroy_node(self) -> None:
        """Leave the robot standing still."""
        self._command(np.zeros(3))
        super().destroy_node()


def _in_metres(target_mm: Any) -> Array:
    if np.shape(target_mm) != (3,) or np.asarray(target_mm).dtype.kind not in "if" or not np.isfinite(target_mm).all():
        raise NavError("Set target_mm to [x, y, z] in the scan: millimetres, LPS.")
    return np.array(target_mm) * MM


def main() -> None:
    """Run the node."""
    spin(ExampleController)


if __name__ == "__main__":
    main()
