"""Records the stack's inputs and its poses to a bag that `replay` reads."""

import time
from functools import partial
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from endo_pose_nav.io.bags import BagWriter, Record
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.diagnostics import Health, report_health
from endo_pose_nav.nodes.common.programs import PACKAGE, shared_file
from endo_pose_nav.nodes.common.running import NODE_OPTIONS, Settings, spin, steady_clock
from endo_pose_nav.nodes.common.subscriptions import InputSubscriptions, message_class
from endo_pose_nav.support.errors import NavError

_OWN = {topics.STATUS: "NavigationStatus", topics.GUIDANCE: "Guidance"}
_OUTPUTS = {topic: f"{PACKAGE}/msg/{name}" for topic, name in _OWN.items()}
_OUTPUTS[topics.POSE] = "geometry_msgs/msg/PoseWithCovarianceStamped"


class Recorder(Node):
    """Stores messages as they come, without decoding them."""

    def __init__(self) -> None:
        super().__init__("record", **NODE_OPTIONS)
        settings = Settings(self, bag="")
        config = settings.config()
        if not settings["bag"]:
            raise NavError("No bag to record is set. Name a new folder in the parameter `bag`.")
        types = get_typestore(Stores.ROS2_JAZZY)
        for topic, name in _OWN.items():
            types.register(get_types_from_msg(shared_file("msg", f"{name}.msg").read_text(), _OUTPUTS[topic]))
        self._bag = BagWriter(Path(settings["bag"]).expanduser(), types)
        self._listener = InputSubscriptions(
            self, config, lambda t, _, data: self._store(t, self._listener.kinds[t], data), raw=True
        )
        self.create_timer(0.05, self._listener.refresh, clock=steady_clock())
        for topic, kind in _OUTPUTS.items():
            store = partial(self._store, self.resolve_topic_name(topic), kind)
            self.create_subscription(
                message_class(kind), topic, lambda data, s=store: s(data), topics.LOSSLESS, raw=True
            )
        self._failure = ""
        report_health(self, self._health)
        self.get_logger().info(f"Recording to {settings['bag']}.")

    def _store(self, topic: str, kind: str, data: bytes) -> None:
        if self._failure:
            return
        try:
            self._bag.write_record(Record(topic, kind, time.time(), data))
        except OSError as error:  # a full disk ends the recording, but must not end the procedure
            self._failure = f"The recording has stopped: {error}"
            self.get_logger().error(self._failure)

    def _health(self) -> Health:
        level = DiagnosticStatus.ERROR if self._failure else DiagnosticStatus.OK
        return level, self._failure or "recording", {"topics": ", ".join(self._listener.kinds)}

    def destroy_node(self) -> None:
        """Finish the bag first."""
        self._bag.close()
        super().destroy_node()


def main() -> None:
    """Record until a signal comes."""
    spin(Recorder)


if __name__ == "__main__":
    main()
