"""The yardstick for the tracker's latency: a bare rclpy node that turns each pose into a tf message."""

from geometry_msgs.msg import PoseStamped, TransformStamped
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.running import spin

POSES, LINKS = "relay/pose", "relay/tf"


class Relay(Node):
    """It does nothing else."""

    def __init__(self) -> None:
        super().__init__("relay")
        self._links = self.create_publisher(TFMessage, LINKS, topics.LOSSLESS)
        self.create_subscription(PoseStamped, POSES, self._relay, topics.SENSOR)

    def _relay(self, sample: PoseStamped) -> None:
        link, position = TransformStamped(header=sample.header, child_frame_id="relayed"), sample.pose.position
        moved = link.transform.translation
        moved.x, moved.y, moved.z, link.transform.rotation = position.x, position.y, position.z, sample.pose.orientation
        self._links.publish(TFMessage(transforms=[link]))


if __name__ == "__main__":
    spin(Relay)
