"""Subscriptions to the drivers' topics that follow what is really published."""

from collections.abc import Callable, Collection
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from endo_pose_nav.config import Config
from endo_pose_nav.errors import listing
from endo_pose_nav.nodes import topics
from endo_pose_nav.recording.topics import input_kinds

_PLUMBING = ("/parameter_events", "/rosout", "/diagnostics", "/transition_event")


def message_class(kind: str) -> Any:
    """The class of a type such as sensor_msgs/msg/Image."""
    module, _, name = kind.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), name)


def matching_qos(role: str, offered: list[QoSProfile], *, lossless: bool) -> QoSProfile:
    """The profile with which a subscription gets the most from those publishers."""
    if role == "tf_static":
        return topics.STATIC_TF
    reliable = bool(offered) and all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offered)
    if role == "camera_info" and reliable and all(q.durability == DurabilityPolicy.TRANSIENT_LOCAL for q in offered):
        return topics.LATCHED  # it may never be sent again
    return topics.LOSSLESS if lossless and reliable else topics.SENSOR


class Listener:
    """One subscription for each role of `recording.topics`, with the type that its publisher has."""

    def __init__(
        self, node: Node, config: Config, callback: Callable[[str, str, Any], None], *, raw: bool = False
    ) -> None:
        """The callback gets the topic, the role and the message. With `raw` it gets bytes, reliably where offered."""
        self._node, self._inputs, self._callback, self._raw = node, input_kinds(config), callback, raw
        self._subscriptions: dict[str, Any] = {}
        self.kinds: dict[str, str] = {}  # by topic

    def refresh(self, roles: Collection[str] = ("image", "camera_info", "tracker", "tf", "tf_static")) -> None:
        """Bring the subscriptions into line with the graph. Call it several times a second."""
        offers = {
            topic: [o for o in self._node.get_publishers_info_by_topic(topic) if o.topic_type in kinds]
            for topic, (role, kinds) in self._inputs.items()
            if role in roles
        }
        wanted, served = {}, set()
        for topic, offered in offers.items():
            role, kinds = self._inputs[topic]
            if role not in served and (offered or not self._raw or topic in self.kinds):
                kind = offered[0].topic_type if offered else self.kinds.get(topic, kinds[0])
                wanted[topic] = kind, self._qos(topic, role, [offer.qos_profile for offer in offered])
            if offered:
                served.add(role)

        for topic, subscription in list(self._subscriptions.items()):
            if wanted.get(topic) != (self.kinds[topic], subscription.qos_profile):
                self._node.destroy_subscription(self._subscriptions.pop(topic))
                del self.kinds[topic]
        for topic, (kind, qos) in wanted.items():
            if topic not in self._subscriptions:
                callback = partial(self._callback, topic, self._inputs[topic][0])
                self.kinds[topic] = kind
                self._subscriptions[topic] = self._node.create_subscription(
                    message_class(kind), topic, lambda message, call=callback: call(message), qos, raw=self._raw
                )

    def close(self) -> None:
        """Unsubscribe from everything."""
        self.refresh(())

    def published(self) -> str:
        """What other nodes publish, for a message about a missing topic."""
        names = (name for name, _ in self._node.get_topic_names_and_types() if self._node.count_publishers(name))
        return listing(name for name in names if not name.endswith(_PLUMBING) and "/navigation/" not in name)

    def _qos(self, topic: str, role: str, offered: list[QoSProfile]) -> QoSProfile:
        if not offered and topic in self._subscriptions:
            return self._subscriptions[topic].qos_profile
        return matching_qos(role, offered, lossless=self._raw)
