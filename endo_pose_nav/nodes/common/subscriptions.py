"""Subscriptions to the drivers' topics that follow what is really published."""

import time
from collections.abc import Callable, Collection
from functools import cache, partial
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from endo_pose_nav.config.settings import Config
from endo_pose_nav.io import messages
from endo_pose_nav.io.topics import KINDS, SENSORS, chosen_topics, configured_topic, role_of, stand_in, video_streams
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.support.errors import listing

_PLUMBING = ("/parameter_events", "/rosout", "/diagnostics", "/transition_event")
_START_UP = 3.0  # s that drivers get, before another topic stands in for theirs
_SILENCE = 1.0  # s


def message_class(kind: str) -> Any:
    """The class of a type such as sensor_msgs/msg/Image."""
    module, _, name = kind.rpartition("/")
    return getattr(import_module(module.replace("/", ".")), name)


@cache
def is_installed(kind: str) -> bool:
    """Whether this process can have that class. A driver's own type comes with the driver's workspace."""
    try:
        message_class(kind)
    except (ImportError, AttributeError):
        return False
    return True


def matching_qos(role: str, offered: list[QoSProfile], *, lossless: bool) -> QoSProfile:
    """The profile with which a subscription gets the most from those publishers."""
    if role == "tf_static":
        return topics.STATIC_TF
    reliable = bool(offered) and all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offered)
    if role == "camera_info" and reliable and all(q.durability == DurabilityPolicy.TRANSIENT_LOCAL for q in offered):
        return topics.LATCHED  # it may never be sent again
    return topics.LOSSLESS if lossless and reliable else topics.SENSOR


class InputSubscriptions:
    """One subscription for each role of `recording.topics`, with the type that its publisher has."""

    def __init__(
        self, node: Node, config: Config, callback: Callable[[str, str, Any], None], *, raw: bool = False
    ) -> None:
        """The callback gets the topic, the role and the message. With `raw` it gets bytes, reliably where offered."""
        self._node, self._config, self._callback, self._raw = node, config, callback, raw
        self._subscriptions: dict[str, Any] = {}
        self._began = time.monotonic()
        self._heard: dict[str, tuple[str, float]] = {}  # by role: the latest message's topic, and when it came
        self.kinds: dict[str, str] = {}  # by topic

    def refresh(self, roles: Collection[str] = KINDS, guessed: Collection[str] = SENSORS) -> None:
        """Bring the subscriptions into line with the graph. Call it a few times a second.

        A topic that stands in for one of the `guessed` roles is kept until it ends, or the configured one appears.
        """
        config, guessed = self._config, guessed if time.monotonic() - self._began > _START_UP else ()
        expected = {configured_topic(config, role): role for role in KINDS}
        offers = self._offers({*expected, configured_topic(config, "image", messages.COMPRESSED_IMAGE), *self.kinds})
        chosen = chosen_topics(_kinds(offers), config, guessed)
        if any(role in roles and role not in chosen for role in guessed):
            graph = self._node.get_topic_names_and_types()
            offers |= self._offers({topic for topic, (kind, *_) in graph if role_of(topic, kind)} - offers.keys())
            chosen = chosen_topics(_kinds(offers), config, guessed) | chosen

        wanted = {}
        for topic, role in expected.items():
            if role in roles and role in chosen:
                offered = [offer for offer in offers[chosen[role]] if offer.topic_type in KINDS[role]]
                qos = matching_qos(role, [offer.qos_profile for offer in offered], lossless=self._raw)
                wanted[chosen[role]] = role, offered[0].topic_type, qos
            elif role in roles and topic in self.kinds:
                wanted[topic] = role, self.kinds[topic], self._subscriptions[topic].qos_profile
            elif role in roles and not self._raw:  # so that a driver that starts late loses nothing
                wanted[topic] = role, KINDS[role][0], matching_qos(role, [], lossless=False)

        for topic, subscription in list(self._subscriptions.items()):
            if topic not in wanted or wanted[topic][1:] != (self.kinds[topic], subscription.qos_profile):
                self._node.destroy_subscription(self._subscriptions.pop(topic))
                del self.kinds[topic]
        for topic, (role, kind, qos) in wanted.items():
            if topic not in self._subscriptions:
                if note := stand_in(config, role, topic):
                    self._node.get_logger().warning(note)
                self.kinds[topic], callback = kind, partial(self._take, topic, role)
                self._subscriptions[topic] = self._node.create_subscription(
                    message_class(kind), topic, lambda message, call=callback: call(message), qos, raw=self._raw
                )

    def silent(self, roles: Collection[str]) -> str:
        """Which of those inputs have come, but not lately."""
        ages = [(topic, time.monotonic() - then) for role, (topic, then) in self._heard.items() if role in roles]
        return " ".join(f"{topic} has been silent for {age:.0f} s." for topic, age in ages if age > _SILENCE)

    def close(self) -> None:
        """Unsubscribe from everything."""
        self.refresh((), ())

    def published(self) -> str:
        """What other nodes publish, for a message about a missing topic."""
        names = (name for name, _ in self._node.get_topic_names_and_types() if self._node.count_publishers(name))
        return listing(name for name in names if not name.endswith(_PLUMBING) and "/navigation/" not in name)

    def unreadable(self) -> str:
        """What to say of topics that would be inputs, if they came in another form."""
        kinds = {topic: kind for topic, (kind, *_) in self._node.get_topic_names_and_types()}
        absent = {kind for topic, kind in kinds.items() if role_of(topic, kind) and not is_installed(kind)}
        source = f"To read {listing(absent)}, source its driver's workspace before you launch." * bool(absent)
        return f"{source} {video_streams(kinds)}".strip()

    def _take(self, topic: str, role: str, message: Any) -> None:
        self._heard[role] = topic, time.monotonic()
        self._callback(topic, role, message)

    def _offers(self, names: Collection[str]) -> dict[str, list[Any]]:
        found = self._node.get_publishers_info_by_topic
        return {t: [o for o in found(t) if role_of(t, o.topic_type) and is_installed(o.topic_type)] for t in names}


def _kinds(offers: dict[str, list[Any]]) -> dict[str, str]:
    return {topic: offered[0].topic_type for topic, offered in offers.items() if offered}
