"""Publishing what the networks see: PRISM's depth in metres, and DaAPNet's attention."""

import math

from sensor_msgs.msg import CameraInfo, Image

from endo_pose_nav.estimation.localizer import Localizer
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.lifecycle import ManagedNode
from endo_pose_nav.reports.pictures import coloured_attention

_ATTENTION_EVERY = 0.5  # s


class DebugImages:
    """Each is computed only while someone subscribes to it."""

    def __init__(self, node: ManagedNode) -> None:
        self._output, self._frame = node.config.output, node.config.frames.prefixed().refined
        self._depth = node.publisher(Image, f"{topics.DEPTH}/image")
        self._info = node.publisher(CameraInfo, f"{topics.DEPTH}/camera_info")
        self._attention = node.publisher(Image, topics.ATTENTION)
        self._attended = -math.inf

    def publish(self, localizer: Localizer, estimate: Estimate) -> None:
        """For the frame that the localizer has just taken. Only a confirmed pose gives the depth a scale to trust."""
        (sight, depth), advisor = localizer.latest, localizer.advisor
        if sight is None or estimate.pose is None or sight.frame.stamp != estimate.stamp:
            return
        head = conversions.header(estimate.stamp, self._frame)
        wanted = self._depth.get_subscription_count() or self._info.get_subscription_count()
        if (
            wanted
            and depth
            and estimate.state is State.TRACKING
            and (scaled := advisor.in_metres(depth, estimate.pose))
        ):
            camera = sight.frame.camera.fitted(self._output.view_size)
            self._depth.publish(conversions.image_message(head, scaled.window.spread(scaled.cells, camera)))
            self._info.publish(conversions.camera_message(head, camera))
        if self._attention.get_subscription_count() and abs(estimate.stamp - self._attended) >= _ATTENTION_EVERY:
            self._attended = estimate.stamp
            if proposal := advisor.proposal(sight, estimate.pose, 1):
                picture = coloured_attention(proposal.pictures, proposal.masks)
                self._attention.publish(conversions.image_message(head, picture))
