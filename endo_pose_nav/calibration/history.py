"""The latest segment of a procedure, kept small, for registering or checking a rig."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.lines import lengths_along
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io.images import Decoder, to_jpeg

SECONDS = 90.0
_PERIOD = 0.13  # s between the frames kept
_SIDE = 256  # pixels along their shorter side


@dataclass(frozen=True)
class Segment:
    """Tracker samples, and some of the frames between them."""

    stamps: Array
    poses: Array  # (n, 4, 4) `tracker_from_camera`
    pictures: list[tuple[float, Array, Camera]]  # each with its stamp, as JPEG

    @property
    def extent(self) -> float:
        """How far the camera got, leaving out stray samples."""
        points = self.poses[:, :3, 3]
        return float(np.linalg.norm(np.ptp(np.quantile(points, [0.01, 0.99], axis=0), axis=0))) if len(points) else 0.0

    def frames(self, count: int | None = None) -> Iterator[Frame]:
        """All of them, or so many at even distances along the path."""
        rows = np.arange(len(self.pictures))
        if count and count < len(rows):
            nearest = np.searchsorted(self.stamps, [stamp for stamp, _, _ in self.pictures]).clip(
                0, len(self.stamps) - 1
            )
            way = lengths_along(self.poses[nearest, :3, 3])
            rows = np.unique(np.searchsorted(way, (np.arange(count) + 0.5) / count * way[-1]))
        for stamp, jpeg, camera in (self.pictures[row] for row in rows):
            yield Frame(stamp, Decoder().decode_file(jpeg), camera)

    def timeline(self, smoothing: float) -> PoseBuffer:
        """Of the samples."""
        return PoseBuffer.of(self.stamps, self.poses, smoothing)


class History:
    """One thread may add samples while another adds frames."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Array]] = deque()
        self._pictures: deque[tuple[float, Array, Camera]] = deque()

    def add_sample(self, stamp: float, tracker_from_camera: Array) -> None:
        """One that is out of order is left out."""
        if _makes_room(self._samples, stamp, 1e-6):
            self._samples.append((stamp, tracker_from_camera))

    def add_frame(self, frame: Frame) -> None:
        """A few in each second are kept."""
        if _makes_room(self._pictures, frame.stamp, _PERIOD):
            scale = min(_SIDE / min(frame.image.shape[:2]), 1)
            size = round(frame.camera.width * scale), round(frame.camera.height * scale)
            self._pictures.append(
                (frame.stamp, to_jpeg(cv2.resize(frame.image, size), 92), frame.camera.resized(*size))
            )

    def segment(self) -> Segment:
        """What it holds now."""
        samples = self._samples.copy()
        poses = np.array([pose for _, pose in samples]).reshape(-1, 4, 4)
        return Segment(np.array([stamp for stamp, _ in samples]), poses, list(self._pictures.copy()))


def _makes_room(items: deque, stamp: float, spacing: float) -> bool:
    """Whether an item of that stamp is wanted. If so, those that are too old go."""
    if stamp < (items[-1][0] if items else -math.inf) + spacing:
        return False
    while items and items[0][0] < stamp - SECONDS:
        items.popleft()
    return True
