"""What the tests of the real nodes talk to them with."""

import time
from collections import defaultdict

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from helpers import INFO, POSE
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from endo_pose_nav.geometry.poses import MM, exp, inverse, rigid
from endo_pose_nav.harness.processes import own_node, started
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.isolation import private_domain
from endo_pose_nav.simulation.appearance import random_appearance
from endo_pose_nav.simulation.scope import Scope

_HUNG = 120  # s after which a test gives up; none relies on anything being quicker


class Graph:
    """A node of the test's own, and the processes that it has started."""

    def __init__(self, stack):
        stack.enter_context(private_domain())
        self.stack = stack
        self.node, self.executor = self.own_node()
        self.statuses = self.listen(NavigationStatus, topics.STATUS)
        self._reports = self.listen(DiagnosticArray, "/diagnostics")

    def own_node(self):
        return own_node("test", self.stack)

    def start(self, stack, *names, namespace=""):
        return {p.name: self.stack.enter_context(started(p, namespace)) for p in stack if not names or p.name in names}

    def listen(self, kind, topic, qos=topics.LOSSLESS):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        return heard

    def report(self, name="localizer"):
        """A node's latest values on /diagnostics, with its message under "message"."""
        last = next((s for report in reversed(self._reports) for s in report.status if s.name == name), None)
        return defaultdict(str, {"message": last.message} | {v.key: v.value for v in last.values} if last else {})

    def until(self, condition, poll=0.02):
        deadline = time.monotonic() + _HUNG
        while not condition():
            assert time.monotonic() < deadline, self.statuses[-1:]
            self.executor.spin_once(poll)

    def following(self, heard, count, condition=lambda _: True):
        """The messages that are stamped later than now, once so many of them meet the condition."""
        now, first = time.time(), len(heard)
        self.until(lambda: sum(stamp_of(m) > now and condition(m) for m in heard[first:]) >= count)
        return [message for message in heard[first:] if stamp_of(message) > now]

    def send(self, kind, name, node="localizer", **fields):
        """The future of a request.

        A node drops a reply to a client that it has not yet discovered. It discovers them in order, so once it has
        answered a later one's harmless request, it knows this one.
        """
        client = self.node.create_client(kind, name)
        probe, answers = self.node.create_client(GetParameters, f"{node}/get_parameters"), []
        self.until(lambda: client.service_is_ready() and probe.service_is_ready())
        timer = self.node.create_timer(0.05, lambda: answers.append(probe.call_async(GetParameters.Request())))
        self.until(lambda: any(answer.done() for answer in answers))
        self.node.destroy_timer(timer)
        return client.call_async(kind.Request(**fields))

    def call(self, kind, name, node="localizer", **fields):
        future = self.send(kind, name, node, **fields)
        self.until(future.done)
        return future.result()

    def transition(self, name, node="localizer"):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call(ChangeState, f"{node}/change_state", node, transition=transition).success

    def set_parameter(self, name, value, node="localizer"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", node, parameters=parameters).results[0].successful


class Robot:
    """A simulated scope that obeys the example controller, with a camera and a tracker whose registration is off."""

    def __init__(self, graph, scene, camera, pose, prefix=""):
        """The prefix goes before its topics and its frames."""
        rng, node = np.random.default_rng(1), graph.node
        self.pose, self.blind, self.silent = pose.copy(), False, False
        self.paused, self._prefix = "", prefix
        self._scope, self._scene, self._camera = Scope(camera, random_appearance(rng), rng), scene, camera
        self._tracker_from_ct = rigid(exp([0.4, 1, -2]), [0.1, 0, 0.2])
        believed = rigid(np.eye(3), np.array([3, -2, 4]) * MM) @ inverse(self._tracker_from_ct)
        self.registration = believed
        links = [("ct", "em_tracker", believed), ("em_sensor", "endoscope_optical", np.eye(4))]
        static = node.create_publisher(TFMessage, "/tf_static", topics.STATIC_TF)
        static.publish(
            TFMessage(transforms=[conversions.transform_message(0, prefix + a, prefix + b, x) for a, b, x in links])
        )
        node.create_publisher(CameraInfo, prefix + INFO[1:], topics.LATCHED).publish(
            conversions.camera_message(conversions.header(0, "endoscope_optical"), camera)
        )
        self._video = node.create_publisher(Image, f"{prefix}endoscope/image_raw", topics.SENSOR)
        self._tracker = node.create_publisher(PoseWithCovarianceStamped, prefix + POSE[1:], topics.SENSOR)
        self.commands = graph.listen(TwistStamped, "example_controller/velocity", topics.OUTPUT)
        node.create_timer(0.05, self._tick)

    @property
    def velocity(self):
        return np.array([getattr(self.commands[-1].twist.linear, axis) if self.commands else 0 for axis in "xyz"])

    @property
    def is_held(self):
        """Whether the controller's latest 35 commands, most of a second's, have all been to stand still."""
        return [command.twist for command in self.commands[-35:]] == [Twist()] * 35

    def _tick(self):
        self.pose[:3, 3] += self._tracker_from_ct[:3, :3].T @ self.velocity * 0.05
        if not self.silent:
            sample = PoseWithCovarianceStamped(header=conversions.header(time.time(), f"{self._prefix}em_tracker"))
            sample.pose.pose = conversions.pose_message(self._tracker_from_ct @ self.pose)
            if self.paused != "tracker":
                self._tracker.publish(sample)
            if self.paused != "video":
                image = self._scope.film(self._scene, self.pose, 0, None).image * (not self.blind)
                head = conversions.header(stamp_of(sample), "endoscope_optical")
                self._video.publish(conversions.image_message(head, image))
