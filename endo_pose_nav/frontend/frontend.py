"""From a raw frame to an aligner that is ready to fit it."""

from dataclasses import dataclass

import cv2
import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.factors import BLACK, BlindError, depth_cue, shading_cue
from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.frontend.frozen_video import FreezeWatch
from endo_pose_nav.frontend.occlusion import OcclusionMask
from endo_pose_nav.frontend.pyramid import Pyramid
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array

_THUMBNAIL = 14
_LEAST_DETAIL = 0.04  # a simulated airway shows 0.07 to 0.45
_DARK = 30
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True)
class Frame:
    """One raw RGB image, with the camera that took it."""

    stamp: float
    image: Array
    camera: Camera


@dataclass(frozen=True)
class Sight:
    """A frame that shows something, and the scope's field in it."""

    frame: Frame
    field: Array  # the same object for as long as the field and the camera hold


@dataclass(frozen=True)
class View(Sight):
    """The same, as the aligner takes it."""

    pyramid: Pyramid
    cells: Array  # the frame on the fine grid
    is_repeat: bool  # of the frame just before


class Viewer:
    """Keeps what is costly and rarely changes: the scope's field, the grids over it, and the wall's colours."""

    def __init__(self, scene: Scene, config: Config) -> None:
        self._scene, self._config = scene, config
        self._finder = FieldOfViewFinder()
        self._camera: Camera | None = None
        self._pyramid: Pyramid | None = None
        self._freezes, self.palette = FreezeWatch(), OcclusionMask()

    def sight(self, frame: Frame, tracked: Array | None) -> View:
        """The frame with its field, unless it is black, featureless or frozen."""
        if self._camera != frame.camera:
            self._finder, self._camera = FieldOfViewFinder(), frame.camera
        if (lit := self._finder.update(frame.image)) is None:
            raise BlindError("the picture is black")
        if self._pyramid is None or self._pyramid.window.field is not lit:
            self._pyramid = Pyramid(frame.camera, lit, self._config.align.grid)
        if self._config.single_frame:
            self._freezes, self.palette = FreezeWatch(), OcclusionMask()
        cells = self._pyramid.window.shrink(frame.image)
        thumbnail = cv2.resize(cells.astype(np.float32), (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
        if _detail(thumbnail, self._pyramid.window.coverage) < _LEAST_DETAIL:
            raise BlindError("the picture is " + ("featureless, as in a red-out" if cells.max() > _DARK else "black"))
        self._freezes.add(frame.stamp, cells, thumbnail, tracked)
        if self._freezes.is_frozen:
            raise BlindError("the picture is frozen")
        return View(frame, lit, self._pyramid, cells, self._freezes.is_repeat)

    def aligner(self, view: View, depth: Array | None) -> Aligner:
        """An aligner on the shading, if that is switched on, and on the depth over the field's window, if given."""
        shading = self._config.cues.shading and shading_cue(view.frame.stamp, view.cells, view.pyramid, self.palette)
        cues = [cue for cue in (shading, depth is not None and depth_cue(depth, view.pyramid, shading or None)) if cue]
        if not cues:
            raise BlindError("no cue is in use")
        return Aligner(self._scene, view.pyramid, cues)


def _detail(thumbnail: Array, coverage: Array) -> float:
    """How much the log brightness bends from one of a thumbnail's pixels to the next."""
    inside = cv2.erode(cv2.resize(coverage, thumbnail.shape[:2], interpolation=cv2.INTER_AREA), _CROSS) > 250
    bends = cv2.Laplacian(np.log(thumbnail.mean(axis=2) + BLACK), -1)
    return cv2.mean(np.abs(bends), inside.view(np.uint8))[0]
