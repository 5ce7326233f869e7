"""From a raw frame to its factors."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.factors import BLACK, depth_factor, shading_factor
from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.frontend.networks import Depth, NetworkFrontend
from endo_pose_nav.frontend.occlusion import OcclusionMask
from endo_pose_nav.frontend.pyramid import Pyramid
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.poses import Array

_THUMBNAIL = 14  # cells


class View(NamedTuple):
    """A frame, reduced to the grids over the scope's field."""

    frame: Frame
    pyramid: Pyramid
    cells: Array  # (n, n, 3) the frame on the fine grid
    thumbnail: Array  # its log brightness

    @property
    def field(self) -> Array:
        """The field's mask, which is the same object for as long as the field and the camera hold."""
        return self.pyramid.window.field


class Observation(NamedTuple):
    """A frame that is ready to be fitted anywhere."""

    view: View
    aligner: Aligner
    depth: Depth | None  # PRISM's, if this frame has one
    strange: float  # the share of the field that has not the wall's colours, whether or not it is masked

    @property
    def open(self) -> float:
        """The share of the field that nothing hides."""
        return self.aligner.leading.weight


class Viewfinder:
    """Keeps what is costly and rarely changes: the scope's field, and the grids over it."""

    def __init__(self, grid: int) -> None:
        self._grid, self._finder = grid, FieldOfViewFinder()
        self._camera: Camera | None = None
        self._pyramid: Pyramid | None = None

    def view(self, frame: Frame) -> View | None:
        """The frame's view, or None while the video has been black from the start."""
        if self._camera != frame.camera:
            self._finder, self._camera = FieldOfViewFinder(), frame.camera
        if (field := self._finder.update(frame.image)) is None:
            return None
        if self._pyramid is None or self._pyramid.window.field is not field:
            self._pyramid = Pyramid(frame.camera, field, self._grid)
        cells = self._pyramid.window.shrink(frame.image)
        small = cv2.resize(cells.astype(np.float32), (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
        return View(frame, self._pyramid, cells, np.log(small.mean(axis=2) + BLACK))


class Frontend:
    """Makes the factors that are switched on and can be had."""

    def __init__(self, wall: Scene, config: Config, networks: NetworkFrontend) -> None:
        self._wall, self._config, self._networks = wall, config, networks
        self.occlusion = OcclusionMask(config.estimator.video)
        self._depth_at = -np.inf

    def observe(self, view: View) -> Observation | None:
        """None if there is no factor. Beside the shading, depth comes at its own rate, since its errors last."""
        config, stamp, parameters = self._config, view.frame.stamp, self._config.estimator.aligner
        shading = depth = None
        if not config.align.enabled:
            return None
        if config.cues.shading:
            shading = shading_factor(view.cells, view.pyramid, partial(self.occlusion.hidden, stamp), parameters)
        if not shading or round((stamp - self._depth_at) * config.networks.depth_rate_hz, 1) >= 1:
            depth, self._depth_at = self._networks.depth(view.frame, view.field), stamp
        factors = [f for f in (shading, depth and depth_factor(depth.cells, view.pyramid, shading, parameters)) if f]
        if not factors:
            return None
        return Observation(view, Aligner(self._wall, factors[0], factors[1:]), depth, self.occlusion.strange)

    def cues(self, of_searches: frozenset[str]) -> tuple[str, ...]:
        """Those in use, given the networks that answered the latest search. Both are down if either is."""
        answered = self._networks.answered | (frozenset() if self._networks.problem else of_searches)
        shading = self._config.cues.shading and self._config.align.enabled
        return ("shading",) * shading + tuple(cue for cue in ("depth", "daapnet") if cue in answered)
