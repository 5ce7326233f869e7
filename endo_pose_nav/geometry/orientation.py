"""Video that a scope's processor mirrors, and then turns clockwise."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import NavError


class Orientation(NamedTuple):
    """What has been done to the picture."""

    mirrored: bool = False  # left to right
    quarter_turns: int = 0

    def __str__(self) -> str:
        turned = f"turned clockwise by {90 * self.quarter_turns} degrees" if self.quarter_turns else "not turned"
        return f"{'mirrored' if self.mirrored else 'not mirrored'} and {turned}"

    def applied(self, image: Array) -> Array:
        """The processor's picture, from the camera's."""
        return np.ascontiguousarray(np.rot90(image[:, ::-1] if self.mirrored else image, -self.quarter_turns))

    def applied_to(self, camera: Camera) -> Camera:
        """The calibration of that picture."""
        camera = _mirrored(camera) if self.mirrored else camera
        for _ in range(self.quarter_turns):
            camera = _mirrored(_transposed(camera))
        return camera

    def undone(self, image: Array) -> Array:
        """The camera's picture, from the processor's."""
        return self._inverse.applied(image)

    def undone_in(self, camera: Camera) -> Camera:
        """The calibration of that picture."""
        return self._inverse.applied_to(camera)

    def upright(self, frame: Frame) -> Frame:
        """The camera's frame, from the processor's."""
        return Frame(frame.stamp, self.undone(frame.image), self.undone_in(frame.camera))

    @property
    def _inverse(self) -> "Orientation":
        return self if self.mirrored else Orientation(False, -self.quarter_turns % 4)


ORIENTATIONS = [Orientation(mirrored, turns) for mirrored in (False, True) for turns in range(4)]


def _mirrored(camera: Camera) -> Camera:
    return replace(_tangential(camera, lambda p1, p2: (p1, -p2)), cx=camera.width - 1 - camera.cx)


def _transposed(camera: Camera) -> Camera:
    c = _tangential(camera, lambda p1, p2: (p2, p1))
    return Camera(c.height, c.width, c.fy, c.fx, c.cy, c.cx, c.model, c.distortion)


def _tangential(camera: Camera, change: Callable[[float, float], tuple[float, float]]) -> Camera:
    d = camera.distortion
    if any(d[8:]):
        raise NavError(
            "A calibration with thin prism or tilt terms cannot be mirrored or turned. Calibrate without them."
        )
    return (
        replace(camera, distortion=(*d[:2], *change(*d[2:4]), *d[4:]))
        if d and camera.model != "equidistant"
        else camera
    )
