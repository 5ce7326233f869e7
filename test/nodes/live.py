"""What the tests of the real nodes talk to them with."""

import time
from collections import defaultdict

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped, TwistStamped
from helpers import INFO, POSE
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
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


class Graph:
    """A node of the test's own, and the processes that it has started."""

    def __init__(self, stack):
        stack.enter_context(private_domain())
        self.node, self.executor = own_node("test", stack)
        self.stack, self.heard = stack, defaultdict(list)
        self.statuses = self.listen(NavigationStatus, topics.STATUS)

    def start(self, stack, *names, namespace=""):
        return {p.name: self.stack.enter_context(started(p, namespace)) for p in stack if not names or p.name in names}

    def listen(self, kind, topic, qos=topics.LOSSLESS):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.statuses[-1:]
            self.executor.spin_once(0.02)

    def wait(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def call(self, kind, name, **fields):
        client = self.node.create_client(kind, name)
        self.until(client.service_is_ready)
        self.wait(0.2)  # the reply's path is matched a moment after the request's
        future = client.call_async(kind.Request(**fields))
        self.until(future.done)
        return future.result()

    def transition(self, name, node="localizer"):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return self.call(ChangeState, f"{node}/change_state", transition=transition).success

    def set_parameter(self, name, value, node="localizer"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0].successful


class Robot:
    """A simulated scope that obeys the example controller, with a camera and a tracker whose registration is off."""

    def __init__(self, graph, scene, camera, pose, prefix=""):
        """The prefix goes before its topics and its frames."""
        rng, node = np.random.default_rng(1), graph.node
        self.pose, self.blind, self.silent = pose.copy(), False, False
        self.paused, self.flood, self._prefix = "", False, prefix
        self._scope, self._scene, self._camera = Scope(camera, random_appearance(rng), rng), scene, camera
        self._tracker_from_ct = rigid(exp([0.4, 1, -2]), [0.1, 0, 0.2])
        believed = rigid(np.eye(3), np.array([3, -2, 4]) * MM) @ inverse(self._tracker_from_ct)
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

    def _tick(self):
        self.pose[:3, 3] += self._tracker_from_ct[:3, :3].T @ self.velocity * 0.05
        if not self.silent:
            sample = PoseWithCovarianceStamped(header=conversions.header(time.time(), f"{self._prefix}em_tracker"))
            sample.pose.pose = conversions.pose_message(self._tracker_from_ct @ self.pose)
            if self.paused != "tracker":
                self._tracker.publish(sample)
            image = self._scope.film(self._scene, self.pose, 0, None).image
            for n in reversed(range((self.paused != "video") * (5 if self.flood else 1))):
                head = conversions.header(stamp_of(sample) - 0.008 * n, "endoscope_optical")
                self._video.publish(conversions.image_message(head, (image ^ n) * (not self.blind)))
