"""The renderer node: virtual views at the refined pose, guidance, and the airway for RViz."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Point, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import TARGET, TIES, Config, refuse_other_airway
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.guidance.overlay import marked
from endo_pose_nav.io import messages
from endo_pose_nav.io.inputs import CameraInput
from endo_pose_nav.io.stamps import CLOCK_JUMP
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode
from endo_pose_nav.nodes.common.diagnostics import Health
from endo_pose_nav.nodes.common.guidance_publisher import GuidancePublisher
from endo_pose_nav.nodes.common.running import AT_ACTIVATION, spin
from endo_pose_nav.nodes.common.subscriptions import InputSubscriptions
from endo_pose_nav.support.errors import BadMessageError

_MARKER_TRIANGLES = 40_000


class RendererNode(AirwayNode):
    """Computes each output only while someone subscribes to it."""

    def __init__(self) -> None:
        super().__init__("renderer")

    def connect(self) -> None:
        """A target is judged as it is set."""
        self.settings.judge = self._judge

    def prepare(self) -> None:
        """Find the centreline, and read the calibration if it is in a file."""
        super().prepare()
        self._tree = tree_of(self.scene)
        self._camera = CameraInput(self.config)
        self._frames = self.config.frames.prefixed()
        self._renderer: Renderer | None = None

    def start(self) -> str:
        """Follow the localizer's status."""
        self._image, self._depth = (self.publisher(Image, f"{topics.VIRTUAL}/{name}") for name in ("image", "depth"))
        self._info = self.publisher(CameraInfo, f"{topics.VIRTUAL}/camera_info")
        self._comparison = self.publisher(Image, topics.COMPARISON)
        self._markers = self.publisher(MarkerArray, topics.MARKERS, topics.LATCHED)
        self.at_stop(self._markers.publish, MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
        self._overlay, self._guiding = self.publisher(Image, topics.OVERLAY), GuidancePublisher(self, self._tree)
        self._poses, self._video, self._rendered = PoseBuffer(), None, -np.inf
        self._tracking = False
        self._marked: tuple[Frame, Header] | None = None  # the latest, if it went out with a mark
        self._airway_shown, self._localizer_hash = False, self.scene.surface.hash
        self._listener = InputSubscriptions(self, self.config, self._receive)
        self.at_stop(self._listener.close)
        subscription = self.create_subscription(NavigationStatus, topics.STATUS, self._on_status, topics.SENSOR)
        self.at_stop(self.destroy_subscription, subscription)
        self._refresh()
        self.every(0.25, self._refresh)
        self.every(1 / self.config.output.view_rate_hz, self._render)
        return self.whereabouts

    def health(self) -> Health:
        """Whether it can render what the localizer sees."""
        values = {"airway": self.scene.surface.hash, "triangles": len(self.scene.surface.triangles)}
        if self._localizer_hash != self.scene.surface.hash:
            return DiagnosticStatus.ERROR, "The localizer has another airway. Configure both nodes with one.", values
        if self._camera.camera is None:
            return DiagnosticStatus.WARN, f"No calibration on {self.config.topics.camera_info}.", values
        if self._guiding.problem:
            return DiagnosticStatus.WARN, self._guiding.problem, values
        return DiagnosticStatus.OK, "ready", values

    def _judge(self, config: Config, changes: Mapping[str, Any]) -> str:
        """A target without a route is refused, so the last one stays."""
        if self.is_active and TIES[TARGET] in changes:
            refuse_other_airway(TARGET, config.guidance.airway_hash, self.scene.surface.hash)
        if self.is_active and TARGET in changes:
            self._guiding.guide_to(config.guidance.target_mm)
        return "" if self.is_active and changes.keys() <= {TARGET, TIES[TARGET]} else AT_ACTIVATION

    def _refresh(self) -> None:
        watched = self._comparison.get_subscription_count() or self._overlay.get_subscription_count()
        self._listener.refresh(("camera_info", "image") if watched else ("camera_info",))
        if not self._airway_shown and self._markers.get_subscription_count():
            self._airway_shown = True
            surface = self.scene.surface.simplified(_MARKER_TRIANGLES)
            vertices = [Point(x=x, y=y, z=z) for x, y, z in surface.vertices.tolist()]
            marker = Marker(header=conversions.header(0.0, self._frames.ct), ns="airway", type=Marker.TRIANGLE_LIST)
            marker.points = [vertices[corner] for corner in surface.triangles.ravel().tolist()]
            marker.scale, marker.color = Vector3(x=1.0, y=1.0, z=1.0), ColorRGBA(r=0.9, g=0.7, b=0.68, a=0.25)
            marker.frame_locked = True
            self._markers.publish(MarkerArray(markers=[marker]))

    def _receive(self, _topic: str, role: str, message: Any) -> None:
        if role == "image":
            self._video = message
        else:
            with suppress(BadMessageError):  # the localizer counts and reports these
                self._camera.on_camera_info(message)

    def _on_status(self, status: NavigationStatus) -> None:
        self._localizer_hash, stamp = status.airway_hash, messages.stamp_of(status)
        self._guiding.publish(status)
        self._tracking = status.state == NavigationStatus.TRACKING and status.airway_hash == self.scene.surface.hash
        if status.state != NavigationStatus.LOST and status.airway_hash == self.scene.surface.hash:
            if stamp < self._poses.newest - CLOCK_JUMP:
                self._poses = PoseBuffer()
            self._poses.add(stamp, messages.pose_of(status))
            self._status = status

    def _render(self) -> None:
        stamp, camera, filmed = self._poses.newest, self._camera.camera, None
        video, self._video = self._video, None
        with suppress(BadMessageError):
            filmed = video and (self._camera.frame(video), conversions.header_of(video, self._frames.refined))
        if (shown := filmed or (not self._tracking and self._marked)) and self._overlay.get_subscription_count():
            self._mark(*shown)
        if camera is None or stamp == self._rendered or (motion := self._poses.at(stamp)) is None:
            return
        self._rendered = stamp
        if any(publisher.get_subscription_count() for publisher in (self._image, self._depth, self._info)):
            renderer, head = self._renderer_for(camera), conversions.header_of(self._status, self._frames.refined)
            view = renderer.render(motion.pose)
            self._image.publish(conversions.image_message(head, view.image))
            self._depth.publish(conversions.image_message(head, view.depth))
            self._info.publish(conversions.camera_message(head, renderer.camera))
        if filmed and self._comparison.get_subscription_count():
            self._compare(filmed[0], filmed[1], self._renderer_for(camera), motion.pose)

    def _mark(self, frame: Frame, head: Header) -> None:
        """The plain frame goes out when the pose is in doubt, even if the video has stopped: viewers keep the last."""
        image, motion = frame.image, self._poses.at(frame.stamp)
        self._marked = (frame, head) if self._tracking and motion else None
        if self._marked and motion:
            image = marked(image, frame.camera, motion.pose, self._guiding.guide)
        self._overlay.publish(conversions.image_message(head, image))

    def _compare(self, frame: Frame, head: Header, renderer: Renderer, newest: Array) -> None:
        motion = self._poses.at(frame.stamp)
        virtual = renderer.render(motion.pose if motion else newest).image
        real = cv2.resize(frame.image, virtual.shape[1::-1], interpolation=cv2.INTER_AREA)
        self._comparison.publish(conversions.image_message(head, np.hstack([real, virtual])))

    def _renderer_for(self, camera: Camera) -> Renderer:
        camera = camera.fitted(self.config.output.view_size)
        if self._renderer is None or self._renderer.camera != camera:
            self._renderer = Renderer(self.scene, camera)
        return self._renderer


def main() -> None:
    """Run the node."""
    os.nice(5)  # where cores are short, the pose comes before the pictures
    spin(RendererNode)


if __name__ == "__main__":
    main()
