"""Records the stack's inputs, its settings and its poses to a bag that `replay` reads."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.serialization import serialize_message
from rosbags.typesys import get_types_from_msg
from std_msgs.msg import String

from endo_pose_nav.config.settings import Config
from endo_pose_nav.config.sources import config_of
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import Record
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.io.messages import STRING
from endo_pose_nav.io.recorded import GUIDANCE_SETTINGS, SETTINGS, announcement
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.diagnostics import Health, report_health
from endo_pose_nav.nodes.common.programs import PACKAGE, shared_file
from endo_pose_nav.nodes.common.running import NODE_OPTIONS, Settings, spin, steady_clock
from endo_pose_nav.nodes.common.subscriptions import InputSubscriptions, message_class
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.yaml_text import parse_yaml

_OWN = {topics.STATUS: "NavigationStatus", topics.GUIDANCE: "Guidance"}
_OUTPUTS = {topic: f"{PACKAGE}/msg/{name}" for topic, name in _OWN.items()}
_OUTPUTS[topics.POSE] = "geometry_msgs/msg/PoseWithCovarianceStamped"
_OUTPUTS |= dict.fromkeys((SETTINGS, GUIDANCE_SETTINGS), STRING)
_FLUSH_EVERY = 0.25  # s


class Recorder(Node):
    """Stores messages as they come, without decoding them."""

    def __init__(self) -> None:
        super().__init__("record", **NODE_OPTIONS)
        settings = Settings(self, bag="")
        config = settings.config()
        if not settings["bag"]:
            raise NavError("No bag to record is set. Name a new folder in the parameter `bag`.")
        types = standard_types()
        for topic, name in _OWN.items():
            types.register(get_types_from_msg(shared_file("msg", f"{name}.msg").read_text(), _OUTPUTS[topic]))
        self._settings = [serialize_message(String(data=announcement(config)))]  # until there is more to store
        self._bag, self._failure = BagWriter(Path(settings["bag"]).expanduser(), types), ""
        self._disk = ThreadPoolExecutor(1, "sync")
        self._syncing = self._disk.submit(os.fsync, self._bag.flush())
        self._listener = self._listening(config)
        self.create_timer(0.05, self._refresh, clock=steady_clock())
        self.create_timer(_FLUSH_EVERY, self._flush, clock=steady_clock())
        for topic, kind in _OUTPUTS.items():
            store = partial(self._store, self.resolve_topic_name(topic), kind)
            qos = topics.STATIC_TF if kind == STRING else topics.LOSSLESS
            self.create_subscription(message_class(kind), topic, lambda data, s=store: s(data), qos, raw=True)
        self.create_subscription(String, SETTINGS, self._follow, topics.LATCHED)
        report_health(self, self._health)
        self.get_logger().info(f"Recording to {settings['bag']}.")

    def _listening(self, config: Config) -> InputSubscriptions:
        self._topics = config.topics
        return InputSubscriptions(self, config, lambda t, _, d: self._store(t, self._listener.kinds[t], d), raw=True)

    def _refresh(self) -> None:
        self._listener.refresh()

    def _follow(self, announced: String) -> None:
        """The localizer may be given other topics for the next patient."""
        with suppress(NavError):
            if (config := config_of(parse_yaml(announced.data, SETTINGS))).topics != self._topics:
                self._listener.close()
                self._listener = self._listening(config)

    def _store(self, topic: str, kind: str, data: bytes) -> None:
        if self._failure:
            return
        with self._writing():
            if self._settings:  # its own come first, for a recording that no localizer takes part in
                own = Record(self.resolve_topic_name(SETTINGS), STRING, time.time(), self._settings.pop())
                self._bag.write_record(own)
            self._bag.write_record(Record(topic, kind, time.time(), data))

    def _flush(self) -> None:
        """Against a kill at once; against a power cut from another thread, since a disk may take its time."""
        if self._failure:
            return
        with self._writing():
            descriptor = self._bag.flush()
            if self._syncing.done():
                self._syncing.result()  # raises what the last one met
                self._syncing = self._disk.submit(os.fsync, descriptor)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:  # a full disk ends the recording, but must not end the procedure
            self._failure = f"The recording has stopped: {error}"
            self.get_logger().error(self._failure)

    def _health(self) -> Health:
        level = DiagnosticStatus.ERROR if self._failure else DiagnosticStatus.OK
        return level, self._failure or "recording", {"topics": ", ".join(self._listener.kinds)}

    def destroy_node(self) -> None:
        """Finish the bag first."""
        self._disk.shutdown()
        self._bag.close()
        super().destroy_node()


def main() -> None:
    """Record until a signal comes."""
    spin(Recorder)


if __name__ == "__main__":
    main()
