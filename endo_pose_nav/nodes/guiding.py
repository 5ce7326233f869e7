"""Publishing guidance, for a target that a parameter or a click in RViz sets."""

import math

from geometry_msgs.msg import Point, PointStamped, Vector3
from rclpy.parameter import Parameter
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.config import TARGET
from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.guidance.guide import Guide
from endo_pose_nav.msg import Guidance, NavigationStatus
from endo_pose_nav.nodes import conversions, topics
from endo_pose_nav.nodes.airway_stage import AirwayStage
from endo_pose_nav.recording import messages

_LOOKS = {
    "route": (Marker.LINE_STRIP, 1 * MM, (0.2, 1.0, 0.35)),
    "too narrow": (Marker.LINE_STRIP, 1 * MM, (1.0, 0.2, 0.2)),
    "target": (Marker.SPHERE_LIST, 4 * MM, (0.0, 0.85, 1.0)),
}


class Guiding:
    """It follows the localizer's status from another process, so that the pose never waits for it."""

    def __init__(self, stage: AirwayStage, tree: Tree) -> None:
        self._stage, self._tree, self._frames = stage, tree, stage.config.frames.prefixed()
        self._guidance = stage.publisher(Guidance, topics.GUIDANCE)
        self._markers = stage.publisher(MarkerArray, topics.ROUTE, topics.LATCHED)
        stage.at_stop(self._markers.publish, MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
        clicks = stage.create_subscription(PointStamped, topics.CLICK, self._on_click, topics.OUTPUT)
        stage.at_stop(stage.destroy_subscription, clicks)
        self._plan()
        stage.every(0.25, lambda: self._plan() if stage.get_parameter(TARGET).value != self.target else None)

    def publish(self, status: NavigationStatus) -> None:
        """For each status, while someone subscribes."""
        if self._guidance.get_subscription_count():
            posed = status.state != NavigationStatus.LOST and status.airway_hash == self._stage.scene.surface.hash
            guidance = self.guide.at(messages.pose_of(status)) if posed else None
            self._guidance.publish(conversions.guidance_message(status, guidance, self.guide.route))

    def _on_click(self, click: PointStamped) -> None:
        point = [click.point.x / MM, click.point.y / MM, click.point.z / MM]
        if messages.frame_of(click) not in (self._frames.ct, self._frames.ct_refined) or not all(
            map(math.isfinite, point)
        ):
            where = f"{point} mm in {click.header.frame_id!r}"
            self._stage.get_logger().warning(
                f"Ignored a click at {where}. Set RViz's fixed frame to {self._frames.ct}."
            )
        else:
            self._stage.set_parameters([Parameter(TARGET, value=point)])

    def _plan(self) -> None:
        """A target that has no route leaves none, since the old one is no longer meant."""
        stage, log = self._stage, self._stage.get_logger()
        self.target, self.problem = stage.get_parameter(TARGET).value, ""
        config = stage.config.guidance.model_copy(update={"target_mm": list(self.target or ())})
        try:
            self.guide = Guide(stage.scene, self._tree, config)
        except NavError as error:
            self.guide = Guide(stage.scene, self._tree, config.model_copy(update={"target_mm": None}))
            self.problem = str(error)
            log.error(self.problem)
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
