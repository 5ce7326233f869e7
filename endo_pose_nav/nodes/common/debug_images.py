"""Publishing what the networks see: PRISM's depth in metres, and DaAPNet's attention."""

import math
from typing import Any

from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from endo_pose_nav.frontend.frontend import Observation
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.lifecycle import ManagedNode
from endo_pose_nav.nodes.common.worker import Worker
from endo_pose_nav.reports.pictures import coloured_attention

_ATTENTION_EVERY = 0.5  # s


class DebugImages:
    """Each is computed only while someone subscribes to it.

    They have a thread and a network front end of their own, so that a subscriber changes no estimate.
    """

    def __init__(self, node: ManagedNode, networks: NetworkFrontend) -> None:
        self._output, self._frame, self._networks = node.config.output, node.config.frames.prefixed().refined, networks
        self._depth = node.publisher(Image, f"{topics.DEPTH}/image")
        self._info = node.publisher(CameraInfo, f"{topics.DEPTH}/camera_info")
        self._attention = node.publisher(Image, topics.ATTENTION)
        self._attended = -math.inf
        self.worker = Worker("debug", lambda job: job(), backlog=2)
        node.at_stop(self.worker.close)

    def put(self, observation: Observation | None, estimate: Estimate, message: Any) -> None:
        """Take a frame with its estimate and its message. Only a confirmed pose gives the depth a scale to trust."""
        if observation is None or estimate.pose is None or observation.view.frame.stamp != estimate.stamp:
            return
        pose, is_wanted = estimate.pose, self._depth.get_subscription_count() or self._info.get_subscription_count()
        head = conversions.header_of(message, self._frame)
        if is_wanted and observation.depth and estimate.state is State.TRACKING:
            self.worker.put(lambda: self._publish_depth(observation, pose, head))
        if self._attention.get_subscription_count() and abs(estimate.stamp - self._attended) >= _ATTENTION_EVERY:
            self._attended = estimate.stamp
            self.worker.put(lambda: self._publish_attention(observation, pose, head))

    def _publish_depth(self, observation: Observation, pose: Array, head: Header) -> None:
        frame = observation.view.frame
        if scaled := observation.depth and self._networks.in_metres(observation.depth, pose):
            camera = frame.camera.fitted(self._output.view_size)
            self._depth.publish(conversions.image_message(head, scaled.window.spread(scaled.cells, camera)))
            self._info.publish(conversions.camera_message(head, camera))

    def _publish_attention(self, observation: Observation, pose: Array, head: Header) -> None:
        view = observation.view
        if proposal := self._networks.proposal(view.frame, view.field, pose, 1):
            self._attention.publish(conversions.image_message(head, coloured_attention(*proposal[2:])))
