"""Plays a bag's inputs, at the pace at which they were recorded or at a multiple of it."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from endo_pose_nav.geometry.poses import rigid
from endo_pose_nav.io import messages
from endo_pose_nav.io.bags import Bag, Record, read_bag
from endo_pose_nav.io.topics import configured_topic, input_topics
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.programs import playing_rate
from endo_pose_nav.nodes.common.running import NODE_OPTIONS, Settings, running
from endo_pose_nav.nodes.common.subscriptions import message_class
from endo_pose_nav.support.errors import BadMessageError, NavError

_PATIENCE = 180.0  # s for the listeners to start, which the first time includes compiling
_INFERENCE_PATIENCE = 20.0  # s more for the inference node, without which it plays all the same
_SETTLE = 0.5  # s for the last matches to complete, and for the last messages to arrive
_STATUSES = 8  # to hear from the localizer first; it sends ten a second
_LONGEST_PAUSE = 5.0  # s


class Player(Node):
    """Plays only what the stack listens to, less our own frames, so no recorded command reaches a robot.

    The parameter `wait_for` names the nodes, parted by spaces, that must have subscribed before it begins.
    """

    def __init__(self) -> None:
        super().__init__("play", **NODE_OPTIONS)
        self.settings = Settings(self, bag="", rate=1.0, loop=False, wait_for="", wait_for_inference=False)
        self._config = self.settings.config()
        self._frames = self._config.frames.prefixed()
        self._rate = playing_rate(self.settings["rate"])
        self._clock_outlet = self.settings["use_sim_time"] and self.create_publisher(Clock, "/clock", topics.OUTPUT)
        self._posed, self._reason, self._heard = False, "the localizer did not answer", 0
        self.create_subscription(NavigationStatus, topics.STATUS, self._on_status, topics.SENSOR)

    def play(self, bag: Bag, serve: Callable[[float], bool]) -> None:
        """Wait for the listeners, then play. It is an error if no pose comes of it."""
        self._serve, outlets = serve, self._outlets(bag)
        if not self._await_listeners([outlet.topic_name for outlet in outlets.values()]):
            return
        self.get_logger().info(f"Playing {bag.path}.")
        while self._play_once(bag, outlets):
            reason = self._reason
            if not self._wait(time.monotonic() + _SETTLE):
                return
            if not self._posed and "localizer" in self.settings["wait_for"]:
                raise NavError(f"No pose came of {bag.path}: {reason}")
            if not self.settings["loop"]:
                self.get_logger().info("The bag has ended.")
                return

    def _outlets(self, bag: Bag) -> dict[str, Publisher]:
        """By the bag's topic. A RigidArray goes out as a PoseStamped, which needs no driver's types."""
        outlets = {}
        for role, topic in input_topics(bag, self._config).items():
            kind = messages.POSES[0] if bag.kinds[topic] == messages.RIGID_ARRAY else bag.kinds[topic]
            qos = topics.STATIC_TF if role == "tf_static" else topics.OUTPUT
            outlets[topic] = self.create_publisher(message_class(kind), configured_topic(self._config, role, kind), qos)
        return outlets

    def _wait(self, until: float) -> bool:
        """Whether to go on."""
        while (going := self._serve(min(max(until - time.monotonic(), 0), 0.2))) and time.monotonic() < until:
            pass
        return going

    def _await_listeners(self, played: list[str]) -> bool:
        deadline = time.monotonic() + _PATIENCE
        while absent := self._absent(played):
            if time.monotonic() > deadline:
                raise NavError(f"The node {absent} did not subscribe within {_PATIENCE:.0f} s.")
            if not self._wait(time.monotonic() + 0.1):
                return False
        deadline = time.monotonic() + _INFERENCE_PATIENCE * self.settings["wait_for_inference"]
        while time.monotonic() < deadline and not self._has_inference():
            if not self._wait(time.monotonic() + 0.1):
                return False
        return self._wait(time.monotonic() + _SETTLE)

    def _play_once(self, bag: Bag, outlets: dict[str, Publisher]) -> bool:
        due, previous = time.monotonic(), None
        for record in bag.records(outlets):
            due += 0 if previous is None else min(max(record.received - previous, 0), _LONGEST_PAUSE) / self._rate
            previous = record.received
            if not self._wait(due):
                return False
            if self._clock_outlet:
                self._clock_outlet.publish(Clock(clock=Time(**messages.time_fields(record.received))))
            with suppress(BadMessageError):
                if message := self._outgoing(record):
                    outlets[record.topic].publish(message)
        return True

    def _has_inference(self) -> bool:
        if ("inference", self.get_namespace()) not in self.get_node_names_and_namespaces():
            return False
        with suppress(RuntimeError):  # it has just gone
            offered = self.get_service_names_and_types_by_node("inference", self.get_namespace())
            return any(name.endswith(topics.INFER) for name, _ in offered)
        return False

    def _absent(self, played: list[str]) -> str:
        for topic in played:
            here = [i for i in self.get_subscriptions_info_by_topic(topic) if i.node_namespace == self.get_namespace()]
            if absent := set(self.settings["wait_for"].split()) - {info.node_name for info in here}:
                return absent.pop()
        # Just after a node's start, DDS may still be matching its other endpoints.
        return "localizer" * ("localizer" in self.settings["wait_for"].split() and self._heard < _STATUSES)

    def _outgoing(self, record: Record) -> PoseStamped | TFMessage | bytes | None:
        """Transforms go without our own frames."""
        frames, unit = self._frames, self._config.tracker.unit
        if record.kind == messages.RIGID_ARRAY:
            frame, pose = messages.sensor_in(array := record.message(), frames.sensor, frames.tracker, unit)
            head = Header(stamp=conversions.time_near(messages.stamp_of(array), array), frame_id=frame)
            return PoseStamped(header=head, pose=conversions.pose_message(rigid(pose[:3, :3], pose[:3, 3] / unit)))
        if record.kind != messages.TF:
            return record.data
        record.message()  # which refuses a damaged one
        links = deserialize_message(record.data, TFMessage).transforms
        kept = [link for link in links if link.child_frame_id.lstrip("/") not in (frames.refined, frames.ct_refined)]
        return TFMessage(transforms=kept) if kept else None

    def _on_status(self, status: NavigationStatus) -> None:
        self._heard += 1
        self._posed, self._reason = self._posed or status.state != NavigationStatus.LOST, status.reason


def main() -> None:
    """Play the bag, and end."""
    with running(Player) as (player, serve), read_bag(Path(player.settings["bag"]).expanduser()) as bag:
        player.play(bag, serve)


if __name__ == "__main__":
    main()
