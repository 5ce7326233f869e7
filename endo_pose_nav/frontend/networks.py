"""The network front end: what is asked of PRISM and DaAPNet, and what is made of their answers."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import CuesConfig
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import Array, inverse, local_coordinates, retract
from endo_pose_nav.geometry.window import Window
from endo_pose_nav.networks.inference import VIEW_MARGIN, Arrays, Inference, InferenceError
from endo_pose_nav.networks.symmetry import SYMMETRIES, Symmetry
from endo_pose_nav.networks.weight_files import BY_CUE

_SCALE_CELLS = 16
_log = logging.getLogger(__name__)
_Answer = TypeVar("_Answer")


class Depth(NamedTuple):
    """PRISM's depth along z in each cell of a window."""

    window: Window
    cells: Array


class Proposal(NamedTuple):
    """The pose at which DaAPNet sees the camera, and what it looked at."""

    pose: Array  # `ct_from_camera`
    window: Window
    pictures: Array  # (2, S, S, 3) the last virtual one, and the real one
    masks: Array  # (2, S, S) the attention on them


class NetworkFrontend:
    """A method gives None if its cue is off or the networks cannot answer. Each thread needs one of its own."""

    def __init__(self, wall: Scene, cues: CuesConfig, inference: Inference | None) -> None:
        self._wall, self._cues, self._inference = wall, cues, inference
        self._pixels: Arrays = {}
        self._windows: dict[int, Window] = {}
        self._renderer = lru_cache(4)(partial(Renderer, wall))
        self.answered: frozenset[str] = frozenset()  # the cues that have, since the last failure
        self.problem = ""  # why the latest query had no answer

    def depth(self, frame: Frame, field: Array) -> Depth | None:
        """The frame's depth, of unknown scale."""

        def query(infer: Inference, window: Window) -> Depth:
            return Depth(window, infer("depth", {"pictures": window.picture(frame.image)[None]})["depths"][0])

        return self._attempt("depth", frame, field, query)

    def in_metres(self, depth: Depth, ct_from_camera: Array) -> Depth | None:
        """The depth, scaled so that it matches the airway as seen from that pose."""
        size = _SCALE_CELLS, _SCALE_CELLS
        own = np.where(depth.window.inside, depth.cells, np.float32(np.nan))
        airway = self._renderer(depth.window.view.resized(*size)).render(ct_from_camera).depth
        ratios = airway / cv2.resize(own, size, interpolation=cv2.INTER_AREA)
        return depth._replace(cells=depth.cells * np.nanmedian(ratios)) if np.isfinite(ratios).any() else None

    def proposal(self, frame: Frame, field: Array, start: Array, rounds: int) -> Proposal | None:
        """Render, ask DaAPNet for the offset, and move, some times over. The later poses are averaged."""

        def query(infer: Inference, window: Window) -> Proposal:
            real, poses, known = window.picture(frame.image), [start], Arrays()
            for symmetry in SYMMETRIES[:rounds]:
                pose = poses[-1].copy()
                pose[:3, 3] = self._wall.pushed_inside(pose[None, :3, 3], VIEW_MARGIN)[0]
                view = self._renderer(window.view).render(pose)
                pictures = np.stack([window.masked(view.image[..., [0, 0, 0]]), real])
                answer = _relative_pose(infer, "offset", pictures, Depth(window, view.depth), symmetry, known)
                known = known or {"real_depth": answer["real_depth"][0]}  # of the first, which is not mirrored
                poses.append(pose @ inverse(answer["second_from_first"]))
            steps = [local_coordinates(poses[-1], pose) for pose in poses[1 + rounds // 2 :]]
            masks = symmetry.undone().of_maps(answer["masks"])
            return Proposal(retract(poses[-1], np.mean(steps, axis=0)), window, pictures, masks)

        return self._attempt("daapnet", frame, field, query)

    def odometry(self, before: Frame, after: Frame, field: Array, pose: Array) -> Array | None:
        """The pose of one frame, from that of an earlier one and PRISM's motion between them."""
        relative = self.depth(before, field) if before.camera == after.camera else None
        if not (depth := relative and self.in_metres(relative, pose)):
            return None

        def query(infer: Inference, window: Window) -> Array:
            pictures = np.stack([window.picture(frame.image) for frame in (before, after)])
            answer = _relative_pose(infer, "step", pictures, depth, SYMMETRIES[0], {})
            return pose @ inverse(answer["second_from_first"])

        return self._attempt("depth", after, field, query)

    def _attempt(
        self, cue: str, frame: Frame, field: Array, query: Callable[[Inference, Window], _Answer]
    ) -> _Answer | None:
        """Run a query in the window that the cue's network sees, and note how it fares."""
        if self._inference is None or not getattr(self._cues, cue):
            return None
        try:
            self._pixels = self._pixels or self._inference("pixels", {})
            if cue not in self._pixels:
                return None
            window = self._windows.get(side := int(self._pixels[cue][0]))
            if window is None or window.field is not field:
                self._windows[side] = window = Window(frame.camera, field, side)
            answer = query(self._inference, window)
        except InferenceError as error:
            if not self.problem:
                _log.warning("Going on without %s. %s", BY_CUE[cue], error)
            self.answered, self._pixels, self.problem = frozenset(), {}, str(error)
            return None
        self.answered, self.problem = self.answered | {cue}, ""
        return answer


def _relative_pose(
    infer: Inference, query: str, pictures: Array, depth: Depth, symmetry: Symmetry, maps: Arrays
) -> Arrays:
    known = np.where(depth.window.inside & np.isfinite(depth.cells), depth.cells, np.float32(0))
    given = {"pictures": symmetry.of_maps(pictures), "depth": symmetry.of_maps(known[None])[0]}
    given |= {name: symmetry.of_maps(x) for name, x in maps.items()}
    answer = infer(query, given | {"lens": symmetry.of_lens(depth.window.lens)})
    return answer | {"second_from_first": symmetry.undone().of_poses(answer["second_from_first"].astype(float))}
