"""From a raw frame to an aligner that is ready to fit it."""

from dataclasses import dataclass
from typing import NamedTuple

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.localization.aligner import Aligner
from endo_pose_nav.localization.cues import BlindError, depth_cue, shading_cue
from endo_pose_nav.localization.field import FieldFinder
from endo_pose_nav.localization.freezes import FreezeWatch
from endo_pose_nav.localization.grids import Pyramid
from endo_pose_nav.localization.palette import Palette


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
    is_repeat: bool = False  # of the frame just before


class Viewer:
    """Keeps what is costly and rarely changes: the scope's field, the grids over it, and the wall's colours."""

    def __init__(self, scene: Scene, config: Config) -> None:
        self._scene, self._config = scene, config
        self._finder = FieldFinder()
        self._camera: Camera | None = None
        self._pyramid: Pyramid | None = None
        self._freezes, self.palette = FreezeWatch(), Palette()

    def sight(self, frame: Frame, tracked: Array | None) -> Sight:
        """The frame with its field, unless it is black or frozen."""
        if self._camera != frame.camera:
            self._finder, self._camera = FieldFinder(), frame.camera
        lit = self._finder.update(frame.image)
        if lit is None:
            raise BlindError("the picture is black")
        if self._config.single_frame:
            self._freezes, self.palette = FreezeWatch(), Palette()
        self._freezes.add(frame.stamp, frame.image, tracked)
        if self._freezes.is_frozen:
            raise BlindError("the picture is frozen")
        return Sight(frame, lit, self._freezes.is_repeat)

    def aligner(self, sight: Sight, depth: Array | None) -> Aligner:
        """An aligner on the shading, if that is switched on, and on the depth over the field's window, if given."""
        if self._pyramid is None or self._pyramid.window.field is not sight.field:
            self._pyramid = Pyramid(sight.frame.camera, sight.field, self._config.align.grid)
        shading = None
        if self._config.cues.shading:
            shading = shading_cue(sight.frame.stamp, sight.frame.image, self._pyramid, self.palette)
        cues = [cue for cue in (shading, depth is not None and depth_cue(depth, self._pyramid, shading)) if cue]
        if not cues:
            raise BlindError("no cue is in use")
        return Aligner(self._scene, self._pyramid, cues)
