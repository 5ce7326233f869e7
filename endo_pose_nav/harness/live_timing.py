"""Timing the real nodes over DDS, beside a bare relay."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from diagnostic_msgs.msg import DiagnosticArray
from tf2_msgs.msg import TFMessage

from endo_pose_nav.config.settings import Config
from endo_pose_nav.harness import relay
from endo_pose_nav.harness.measurement import Measurement
from endo_pose_nav.harness.processes import own_node, started
from endo_pose_nav.io.bags import Bag, Record, read_bag
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.msg import Guidance
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.isolation import private_domain
from endo_pose_nav.nodes.common.programs import Program, programs
from endo_pose_nav.nodes.common.subscriptions import message_class
from endo_pose_nav.support.errors import NavError

_PATIENCE = 180.0  # s for the nodes to start, which the first time includes compiling
_OFFSET = 0.0125  # s after each sample at which the relay gets its copy, so that the two never wake together
_SETTLING = 80  # samples left out


class _Drivers:
    """Plays a bag, and notes how long each tracker sample takes to come back on tf from either node."""

    def __init__(self, bag: Bag, config: Config, stack: ExitStack) -> None:
        self._bag, self._roles = bag, input_topics(bag, config)
        node, self._executor = own_node("timing", stack)
        kinds = {topic: bag.kinds[topic] for topic in self._roles.values()}
        kinds[relay.POSES] = bag.kinds[self._roles["tracker"]]
        self._outlets = {
            topic: node.create_publisher(
                message_class(kind), topic, topics.STATIC_TF if "static" in topic else topics.OUTPUT
            )
            for topic, kind in kinds.items()
        }
        self._sent: dict[str, float] = {}
        self.latencies: dict[str, list[float]] = {self._roles["tracker"]: [], relay.POSES: []}
        self.reports: dict[str, dict[str, str]] = {}
        for topic, answer in zip(self.latencies, ("/tf", relay.LINKS), strict=True):
            node.create_subscription(TFMessage, answer, lambda _, t=topic: self._answered(t), topics.LOSSLESS, raw=True)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._reported, topics.OUTPUT)
        node.create_subscription(Guidance, topics.GUIDANCE, lambda _: None, topics.SENSOR, raw=True)

    def play(self) -> Iterator[None]:
        """It yields after each message."""
        records = list(self._bag.records(self._roles.values()))
        copies = [
            Record(relay.POSES, r.kind, r.received + _OFFSET, r.data) for r in records if r.topic in self.latencies
        ]
        start = time.monotonic() - records[0].received
        for record in sorted(records + copies, key=lambda record: record.received):
            self.serve(start + record.received - time.monotonic())
            self._sent[record.topic] = time.monotonic()
            self._outlets[record.topic].publish(record.data)
            yield

    def serve(self, seconds: float) -> None:
        """Only listen."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def _answered(self, topic: str) -> None:
        if (sent := self._sent.pop(topic, None)) is not None:
            self.latencies[topic].append(time.monotonic() - sent)

    def _reported(self, report: Any) -> None:
        self.reports |= {status.name: {pair.key: pair.value for pair in status.values} for status in report.status}


def time_live(bag_path: Path, config: Config) -> Iterator[Measurement]:
    """The bag's tracker must be a PoseStamped topic."""
    with private_domain(), read_bag(bag_path) as bag, ExitStack() as stack:
        drivers = _Drivers(bag, config, stack)
        ours, bare = drivers.latencies.values()
        with ExitStack() as running:
            running.enter_context(started(Program("relay", {}, essential=True), package=__package__))
            nodes = [psutil.Process(running.enter_context(started(program)).pid) for program in programs(config)]
            deadline = time.monotonic() + _PATIENCE
            while len(drivers.reports) < len(nodes):
                drivers.serve(0.2)
                if time.monotonic() > deadline:
                    raise NavError(f"The nodes did not start within {_PATIENCE:.0f} s.")
            drivers.serve(1)
            began, used = time.monotonic(), _cpu(nodes)
            for _ in drivers.play():
                pass
            cores = (_cpu(nodes) - used) / (time.monotonic() - began)
            memory = sum(node.memory_info().rss for node in nodes)
            drivers.serve(1.2)
            report = drivers.reports["localizer"]
        if min(len(ours), len(bare)) < 2 * _SETTLING:
            raise NavError(f"Too few poses came of {bag_path} to time them. It needs 5 s or more.")
        for share in (50, 99):
            own, relayed = (np.percentile(each[_SETTLING:], share) * 1e3 for each in (ours, bare))
            yield Measurement(
                f"live, sample to tf, p{share}", own, "ms", f"{own / relayed:.1f} x the relay's {relayed:.2f} ms"
            )
        yield Measurement("live, frame to correction, p99", float(report["frame to correction, p99 (ms)"]), "ms")
        dropped = int(report["frames dropped as too many"]) + int(report["frames lost on the way"])
        yield Measurement("live, frames dropped", dropped, f"of {report['image messages']}")
        yield Measurement("live, all nodes' CPU", cores, "cores")
        yield Measurement("live, all nodes' memory", memory / 1e6, "MB")

        ours.clear()
        began = time.monotonic()
        for program in programs(config):
            stack.enter_context(started(program))
        first = next((time.monotonic() for _ in drivers.play() if ours), math.nan)
        yield Measurement("live, start to first pose", first - began, "s")


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
