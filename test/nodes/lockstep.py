"""The localizer and the inference node in the test's process, taken through a bag one message at a time."""

import threading
from types import SimpleNamespace

import rclpy
from live import Graph
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.nodes import localizer
from endo_pose_nav.nodes.common import conversions
from endo_pose_nav.nodes.common.programs import programs
from endo_pose_nav.nodes.common.subscriptions import message_class
from endo_pose_nav.nodes.inference import InferenceNode


class Gate:
    """Stands in for a function, and holds each caller until it is opened."""

    def __init__(self, function):
        self._function, self.reached, self.opened = function, threading.Event(), threading.Event()

    def __call__(self, *arguments):
        self.reached.set()
        self.opened.wait(120)
        return self._function(*arguments)


class Lockstep(Graph):
    """The localizer's steady clock is the bag's, so nothing depends on the machine. The outputs go over DDS."""

    def __init__(self, stack, config, monkeypatch):
        self._config, self._now = config.changed({"networks.timeout_s": 120}), 1.0
        monkeypatch.setattr(localizer, "time", SimpleNamespace(monotonic=lambda: self._now))
        super().__init__(stack)
        if config.cues.need_networks:
            self._add(InferenceNode())
        self.localizer = self._add(localizer.LocalizerNode())
        self.feed, self.video, self.debug = self.localizer._feed, self.localizer._video, self.localizer._images.worker
        self.taken = []  # the stamps of the frames that the video thread has begun
        process = self.feed.process
        monkeypatch.setattr(self.feed, "process", lambda m: (self.taken.append(stamp_of(m)), process(m))[1])
        clients = list(self.localizer.clients) * config.cues.need_networks
        self.until(lambda: self.statuses and all(client.service_is_ready() for client in clients))

    def own_node(self):
        arguments = ["--ros-args", *programs(self._config)[0].ros_arguments]
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        self.stack.callback(rclpy.shutdown)
        self.executor = SingleThreadedExecutor()
        return self._add(rclpy.create_node("test")), self.executor

    def _add(self, node):
        self.stack.callback(node.destroy_node)
        self.executor.add_node(node)
        return node

    def messages(self, path):
        """A bag's inputs, each with its role and its time of arrival."""
        with read_bag(path) as bag:
            roles = {topic: role for role, topic in input_topics(bag, self._config).items()}
            return [
                (roles[r.topic], r.received, deserialize_message(r.data, message_class(r.kind)))
                for r in bag.records(roles)
            ]

    def deliver(self, messages):
        """As the subscriptions would, without waiting for the threads."""
        for role, self._now, message in messages:
            self.localizer._receive("", role, message)

    def play(self, messages):
        """As on a machine so fast that each message finds the video thread idle."""
        for message in messages:
            self.deliver([message])
            self.settle()

    def settle(self):
        self.executor.spin_once(0)
        self.until(lambda: self.video.is_idle, 0.001)

    def estimates(self):
        """Deactivate, and give all that has been published for the bag's stamps."""
        self.until(lambda: self.debug.is_idle)
        self.localizer.trigger_deactivate()
        self.until(lambda: self.statuses[-1].reason.startswith("inactive"))
        return [conversions.estimate_of(status) for status in self.statuses if abs(stamp_of(status) - self._now) < 100]
