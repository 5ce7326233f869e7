"""Recording every topic that could be an input, for `check`."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path

from rclpy.node import Node
from tqdm import tqdm

from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import Record
from endo_pose_nav.io.topics import role_of, video_streams
from endo_pose_nav.nodes.common.running import running
from endo_pose_nav.nodes.common.subscriptions import is_installed, matching_qos, message_class
from endo_pose_nav.support.errors import NavError, listing

_DISCOVERY = 5.0  # s that the first message may take


def record_graph(path: Path, seconds: float) -> None:
    """Write a bag of so many seconds. It publishes nothing."""
    heard: list[float] = []
    with (
        running(lambda: Node("check")) as (node, serve),
        closing(BagWriter(path)) as bag,
        tqdm(desc="listening", total=round(seconds), unit="s", disable=None, leave=False) as progress,
    ):

        def store(topic: str, kind: str, data: bytes) -> None:
            bag.write_record(Record(topic, kind, time.time(), data))
            heard[:] = heard or [time.monotonic()]

        began, looked, known = time.monotonic(), 0.0, set()
        while (now := time.monotonic()) < (heard[0] + seconds if heard else began + _DISCOVERY + seconds):
            if now - looked > 0.1:
                looked, graph = now, node.get_topic_names_and_types()
                progress.update(int(now - heard[0]) - progress.n if heard else 0)
                for topic, (kind, *_) in graph:
                    role, offers = role_of(topic, kind), node.get_publishers_info_by_topic(topic)
                    if role and is_installed(kind) and offers and topic not in known and "/navigation/" not in topic:
                        known.add(topic)
                        qos, call = (
                            matching_qos(role, [o.qos_profile for o in offers], lossless=True),
                            partial(store, topic, kind),
                        )
                        node.create_subscription(message_class(kind), topic, lambda d, c=call: c(d), qos, raw=True)
            if not serve(0.05):
                raise KeyboardInterrupt
    if not heard:
        why = video_streams({topic: kind for topic, (kind, *_) in graph}) or "Check ROS_DOMAIN_ID."
        raise NavError(f"No video, poses or tf came. The graph has {listing(t for t, _ in graph)}. {why}")
