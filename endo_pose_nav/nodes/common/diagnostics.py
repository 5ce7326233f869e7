"""A node's line on /diagnostics."""

from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.running import steady_clock

Health = tuple[bytes, str, dict[str, Any]]  # a DiagnosticStatus's level, message and values


def report_health(node: Node, health: Callable[[], Health]) -> None:
    """Publish it once a second from now on."""
    publisher = node.create_publisher(DiagnosticArray, "/diagnostics", topics.OUTPUT)
    name = node.get_fully_qualified_name().lstrip("/")

    def publish() -> None:
        level, message, values = health()
        pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        status = DiagnosticStatus(level=level, name=name, message=message, hardware_id="endo_pose_nav", values=pairs)
        report = DiagnosticArray(status=[status])
        report.header.stamp = node.get_clock().now().to_msg()
        publisher.publish(report)

    node.create_timer(1.0, publish, clock=steady_clock())
