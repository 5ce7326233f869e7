"""What the localizer asks of the networks, and what it makes of their answers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import CuesConfig
from endo_pose_nav.frontend.frontend import Sight
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, inverse, local_coordinates, retract
from endo_pose_nav.geometry.window import Window
from endo_pose_nav.networks.inference import Arrays, Inference, InferenceError
from endo_pose_nav.networks.symmetry import SYMMETRIES, Symmetry

_WALL_MARGIN = 1 * MM  # as in training
_SCALE_CELLS = 16
_log = logging.getLogger(__name__)


class Depth(NamedTuple):
    """PRISM's depth along z in each cell of a window."""

    window: Window
    cells: Array


class Proposal(NamedTuple):
    """DaAPNet's."""

    pose: Array  # `ct_from_camera`
    window: Window
    pictures: Array  # (2, S, S, 3) the last virtual one, and the real one
    masks: Array  # (2, S, S) the attention on them


class NetworkFrontend:
    """Each method gives None if its cue is off or the networks cannot answer: the localizer goes on without them."""

    def __init__(self, wall: Scene, cues: CuesConfig, ask: Inference | None) -> None:
        self._wall, self._ask = wall, ask
        self._wanted = [cue for cue in ("depth", "daapnet") if ask and getattr(cues, cue)]
        self._pixels: Arrays = {}
        self._windows: dict[int, Window] = {}
        self._renderer = lru_cache(4)(self._new_renderer)
        self._answering: set[str] = set()
        self.problem = ""  # why the latest query had no answer

    @property
    def cues(self) -> tuple[str, ...]:
        """Those that have answered since the last failure."""
        return tuple(cue for cue in self._wanted if cue in self._answering)

    def depth(self, sight: Sight) -> Depth | None:
        """Of unknown scale."""
        with self._asking("depth", sight) as window:
            if window:
                (cells,) = self._answer("depth", {"pictures": window.picture(sight.frame.image)[None]})["depths"]
                return Depth(window, cells)
        return None

    def in_metres(self, depth: Depth, ct_from_camera: Array) -> Depth | None:
        """Scaled so that it matches the airway as seen from that pose."""
        size = _SCALE_CELLS, _SCALE_CELLS
        own = np.where(depth.window.inside, depth.cells, np.float32(np.nan))
        airway = self._renderer(depth.window.view.resized(*size)).render(ct_from_camera).depth
        ratios = airway / cv2.resize(own, size, interpolation=cv2.INTER_AREA)
        return depth._replace(cells=depth.cells * np.nanmedian(ratios)) if np.isfinite(ratios).any() else None

    def proposal(self, sight: Sight, start: Array, passes: int) -> Proposal | None:
        """Render, ask for the offset, and move, some times over. The later poses are averaged."""
        with self._asking("daapnet", sight) as window:
            if window:
                real, poses, known = window.picture(sight.frame.image), [start], Arrays()
                for symmetry in SYMMETRIES[:passes]:
                    pose = poses[-1].copy()
                    pose[:3, 3] = self._wall.pushed_inside(pose[None, :3, 3], _WALL_MARGIN)[0]
                    view = self._renderer(window.view).render(pose)
                    pictures = np.stack([window.masked(view.image[..., [0, 0, 0]]), real])
                    answer = self._relative("offset", pictures, Depth(window, view.depth), symmetry, known)
                    known = known or {"real_depth": answer["real_depth"][0]}  # of the first, which is not mirrored
                    poses.append(pose @ inverse(answer["second_from_first"]))
                steps = [local_coordinates(poses[-1], pose) for pose in poses[1 + passes // 2 :]]
                masks = symmetry.undone().of_maps(answer["masks"])
                return Proposal(retract(poses[-1], np.mean(steps, axis=0)), window, pictures, masks)
        return None

    def stepped(self, before: Sight, pose: Array, after: Sight) -> Array | None:
        """The pose of one frame, from that of an earlier one and PRISM's motion between them."""
        relative = self.depth(before) if before.frame.camera == after.frame.camera else None
        if not (depth := relative and self.in_metres(relative, pose)):
            return None
        with self._asking("depth", before):
            pictures = np.stack([depth.window.picture(sight.frame.image) for sight in (before, after)])
            return pose @ inverse(self._relative("step", pictures, depth, SYMMETRIES[0], {})["second_from_first"])
        return None

    def _relative(self, query: str, pictures: Array, depth: Depth, symmetry: Symmetry, maps: Arrays) -> Arrays:
        known = np.where(depth.window.inside & np.isfinite(depth.cells), depth.cells, np.float32(0))
        given = {"pictures": symmetry.of_maps(pictures), "depth": symmetry.of_maps(known[None])[0]}
        given |= {name: symmetry.of_maps(x) for name, x in maps.items()}
        answer = self._answer(query, given | {"lens": symmetry.of_lens(depth.window.lens)})
        return answer | {"second_from_first": symmetry.undone().of_poses(answer["second_from_first"].astype(float))}

    def _answer(self, query: str, given: Arrays) -> Arrays:
        if self._ask is None:
            raise InferenceError("There are no networks.")
        return self._ask(query, given)

    @contextmanager
    def _asking(self, cue: str, sight: Sight) -> Iterator[Window | None]:
        """Gives the window for the cue's network, if there is one, and notes how the queries in the block fare."""
        window = None
        try:
            window = self._window(cue, sight) if cue in self._wanted else None
        except InferenceError as error:
            self._failed(error)
        try:
            yield window
        except InferenceError as error:
            self._failed(error)
        else:
            if window:
                self._answering.add(cue)
                self.problem = ""

    def _failed(self, error: InferenceError) -> None:
        if not self.problem:
            _log.warning("Going on without the networks. %s", error)
        self._answering, self._pixels, self.problem = set(), {}, str(error)

    def _window(self, cue: str, sight: Sight) -> Window | None:
        self._pixels = pixels = self._pixels or self._answer("pixels", {})  # a search may fail in another thread
        if cue not in pixels:
            return None
        window = self._windows.get(side := int(pixels[cue][0]))
        if window is None or window.field is not sight.field:
            self._windows[side] = window = Window(sight.frame.camera, sight.field, side)
        return window

    def _new_renderer(self, camera: Camera) -> Renderer:
        return Renderer(self._wall, camera)
