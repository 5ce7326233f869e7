"""Publishing guidance, for a target that a parameter or a click in RViz sets."""

import math
from collections.abc import Sequence

from geometry_msgs.msg import Point, PointStamped, Vector3
from rclpy.parameter import Parameter
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.config.settings import TARGET
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.guidance.guide import Guide
from endo_pose_nav.io import messages
from endo_pose_nav.io.recorded import GUIDANCE_SETTINGS
from endo_pose_nav.msg import Guidance, NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode
from endo_pose_nav.support.errors import NavError

_LOOKS = {
    "route": (Marker.LINE_STRIP, 1 * MM, (0.2, 1.0, 0.35)),
    "too narrow": (Marker.LINE_STRIP, 1 * MM, (1.0, 0.2, 0.2)),
    "target": (Marker.SPHERE_LIST, 4 * MM, (0.0, 0.85, 1.0)),
}


class GuidancePublisher:
    """It follows the localizer's status from another process, so that the pose never waits for it."""

    def __init__(self, node: AirwayNode, tree: Tree) -> None:
        self._node, self._tree, self._frames = node, tree, node.config.frames.prefixed()
        self._guidance = node.publisher(Guidance, topics.GUIDANCE)
        self._markers = node.publisher(MarkerArray, topics.ROUTE, topics.LATCHED)
        node.at_stop(self._markers.publish, MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
        clicks = node.create_subscription(PointStamped, topics.CLICK, self._on_click, topics.OUTPUT)
        node.at_stop(node.destroy_subscription, clicks)
        self._plan()
        node.every(0.1, self._follow)
        node.at_stop(self._follow)

    def guide_to(self, target: Sequence[float] | None) -> Guide:
        """It is an error if there is no route."""
        config = self._node.config.guidance.model_copy(update={"target_mm": list(target or ()), "airway_hash": ""})
        return Guide(self._node.scene, self._tree, config)

    def _follow(self) -> None:
        if TARGET in self._node.settings.fresh:
            self._node.tie([TARGET])
            self._plan()

    def publish(self, status: NavigationStatus) -> None:
        """For each status, while someone subscribes."""
        if self._guidance.get_subscription_count():
            posed = status.state != NavigationStatus.LOST and status.airway_hash == self._node.scene.surface.hash
            guidance = self.guide.at(messages.pose_of(status)) if posed else None
            self._guidance.publish(conversions.guidance_message(status, guidance, self.guide.route))

    def _on_click(self, click: PointStamped) -> None:
        point = [click.point.x / MM, click.point.y / MM, click.point.z / MM]
        if messages.frame_of(click) not in (self._frames.ct, self._frames.ct_refined) or not all(
            map(math.isfinite, point)
        ):
            where = f"{point} mm in {click.header.frame_id!r}"
            self._node.get_logger().warning(f"Ignored a click at {where}. Set RViz's fixed frame to {self._frames.ct}.")
        elif not (result := self._node.set_parameters_atomically([Parameter(TARGET, value=point)])).successful:
            self._node.get_logger().warning(f"Ignored a click. {result.reason}")

    def _plan(self) -> None:
        """Only a target that was set while the node was inactive can turn out to have no route."""
        node, log = self._node, self._node.get_logger()
        target, self.problem = list(node.settings[TARGET] or ()), ""
        try:
            self.guide = self.guide_to(target)
        except NavError as error:
            self.guide, target, self.problem = self.guide_to(None), [], str(error)
            log.error(self.problem)
        node.announce(GUIDANCE_SETTINGS, node.config.changed({TARGET: target}).tied_to(node.scene.surface.hash))
        markers = [Marker(action=Marker.DELETEALL)]
        if route := self.guide.route:
            log.info(" ".join(route.summary()))
            for name, points in (route.parts | {"target": route.target[None]}).items():
                kind, size, (red, green, blue) = _LOOKS[name]
                marker = Marker(header=conversions.header(0.0, self._frames.ct), ns=name, type=kind, frame_locked=True)
                marker.points = [Point(x=x, y=y, z=z) for x, y, z in points.tolist()]
                marker.scale, marker.color = Vector3(x=size, y=size, z=size), ColorRGBA(r=red, g=green, b=blue, a=1.0)
                markers.append(marker)
        self._markers.publish(MarkerArray(markers=markers))
