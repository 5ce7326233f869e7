"""From a raw frame to an aligner that is ready to fit it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, Array, separation
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.cues import depth_cue, shading_cue
from endo_pose_nav.localization.field import FieldFinder
from endo_pose_nav.localization.grids import Pyramid

_FROZEN_FOR = np.array([1 * MM] * 3 + [1.2 * DEG] * 3)  # of the tracker's motion; a repeated frame stays below it


@dataclass(frozen=True)
class Frame:
    """One raw RGB image, with the camera that took it."""

    stamp: float
    image: Array
    camera: Camera


class Sight(NamedTuple):
    """A frame that shows something, and the scope's field in it."""

    frame: Frame
    field: Array  # the same object for as long as the field and the camera hold


class BlindError(Exception):
    """The frame says nothing about the pose. The message says why."""


class Viewer:
    """Keeps what is costly and rarely changes: the scope's field, and the grids over it."""

    def __init__(self, scene: Scene, config: Config) -> None:
        self._scene, self._config = scene, config
        self._finder = FieldFinder()
        self._camera: Camera | None = None
        self._pyramid: Pyramid | None = None
        self._picture: tuple[bytes, Array | None] = b"", None  # the latest, and where the tracker was when it came
        self._frozen = False

    def sight(self, frame: Frame, tracked: Array | None) -> Sight:
        """The frame with its field, unless it is black or frozen."""
        if self._camera != frame.camera:
            self._finder, self._camera = FieldFinder(), frame.camera
        lit = self._finder.update(frame.image)
        if lit is None:
            raise BlindError("the picture is black")
        if not self._config.single_frame:
            self._refuse_frozen(frame.image, tracked)
        return Sight(frame, lit)

    def aligner(self, sight: Sight, depth: Array | None) -> Aligner:
        """An aligner on the shading, if that is switched on, and on the depth over the field's window, if given."""
        if self._pyramid is None or self._pyramid.window.field is not sight.field:
            self._pyramid = Pyramid(sight.frame.camera, sight.field, self._config.align.grid)
        cues = [] if depth is None else [depth_cue(depth, self._pyramid)]
        if self._config.cues.shading:
            if (shading := shading_cue(sight.frame.image, self._pyramid)) is None:
                raise BlindError("the picture is blown out")
            cues.insert(0, shading)
        if not cues:
            raise BlindError("no cue is in use")
        return Aligner(self._scene, self._pyramid, cues)

    def _refuse_frozen(self, image: Array, tracked: Array | None) -> None:
        picture, (before, since) = image[::16, ::16].tobytes(), self._picture
        if picture != before or since is None:
            self._picture, self._frozen = (picture, tracked), False
        elif tracked is not None and (self._frozen or separation(since, tracked, _FROZEN_FOR) > 1):
            self._frozen = True
            raise BlindError("the picture is frozen")
