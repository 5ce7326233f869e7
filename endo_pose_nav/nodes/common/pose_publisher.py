"""Publishing estimates: on tf, as a pose and a status, and as paths for RViz."""

import math
import threading
from collections import deque
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from endo_pose_nav.geometry.poses import MM, Array, inverse
from endo_pose_nav.integrity.estimate import Estimate
from endo_pose_nav.io.stamps import CLOCK_JUMP
from endo_pose_nav.msg import NavigationStatus
from endo_pose_nav.nodes.common import conversions, topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode

_PATH_STEP = 1.5 * MM
_PATH_LENGTH = 600  # steps


class PosePublisher:
    """Any thread may call `publish`."""

    def __init__(self, node: AirwayNode) -> None:
        self._frames, self._hash = node.config.frames.prefixed(), node.scene.surface.hash
        self._tf = node.publisher(TFMessage, "/tf", topics.LOSSLESS) if node.config.output.broadcast_tf else None
        self._pose = node.publisher(PoseWithCovarianceStamped, topics.POSE)
        self._status = node.publisher(NavigationStatus, topics.STATUS, topics.LOSSLESS)
        self._paths = {name: node.publisher(Path, f"{topics.PATH}/{name}") for name in ("tracker", "refined")}
        self._trails: dict[str, deque[PoseStamped]] = {name: deque(maxlen=_PATH_LENGTH) for name in self._paths}
        self._ends: dict[str, Array] = {name: np.full(3, np.inf) for name in self._paths}
        links = (self._frames.ct, self._frames.refined), (self._frames.tracker, self._frames.ct_refined)
        self._links = [conversions.transform_message(0.0, *link, np.eye(4)) for link in links]
        self._lock = threading.Lock()
        self._stamp = -math.inf
        self.latest: Estimate | None = None

    def publish(self, estimate: Estimate, source: Any = None, ct_from_tracker: Array | None = None) -> None:
        """Send the status, and the pose if there is one. Stamps only rise, unless the clock itself jumps back.

        `source` is the message that the estimate answers.
        """
        frames, stamp, pose, tracked = self._frames, estimate.stamp, estimate.pose, estimate.tracked
        head = Header(stamp=conversions.time_near(stamp, source), frame_id=frames.ct)
        with self._lock:
            if pose is not None:
                if -CLOCK_JUMP <= stamp - self._stamp < 1e-6:
                    return
                self._stamp = stamp
                self._broadcast(head.stamp, pose, tracked, ct_from_tracker)  # first, since a controller waits for it
            status = conversions.status_message(estimate, head, frames.refined, self._hash)
            if pose is not None:
                self._pose.publish(PoseWithCovarianceStamped(header=status.header, pose=status.pose))
            self._status.publish(status)
            self.latest = estimate
            for name, step in (("tracker", tracked), ("refined", pose)):
                if step is not None and math.dist(self._ends[name], step[:3, 3]) > _PATH_STEP:
                    self._ends[name] = step[:3, 3]
                    self._trails[name].append(PoseStamped(header=status.header, pose=conversions.pose_message(step)))

    def _broadcast(self, stamp: Time, pose: Array, tracked: Array | None, ct_from_tracker: Array | None) -> None:
        if self._tf:
            links = [conversions.refilled(self._links[0], stamp, pose)]
            if tracked is not None and ct_from_tracker is not None:
                scan = inverse(ct_from_tracker) @ tracked @ inverse(pose)
                links.append(conversions.refilled(self._links[1], stamp, scan))
            self._tf.publish(TFMessage(transforms=links))

    def publish_paths(self) -> None:
        """Send each path that someone looks at."""
        head = conversions.header(0.0, self._frames.ct)  # RViz takes a stamp of zero for the latest
        for name, publisher in self._paths.items():
            if publisher.get_subscription_count():
                with self._lock:
                    poses = list(self._trails[name])
                publisher.publish(Path(header=head, poses=poses))
