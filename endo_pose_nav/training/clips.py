"""Training data: clips of three frames, and batches drawn from them.

A safetensors file of n frames in m clips, with pictures S pixels square that are zero outside the scope's field:

    images       (n, S, S, 3) uint8 RGB
    clips        (m, 3) the frames of each clip, in order
    lenses       (m, 5) as in `networks.lens`

Simulated clips also have their truth, and v virtual views each. View j was rendered near frame `VIEW_NEAR[j]`.

    depths       (n, S, S) float16 metres along z, zero where unknown
    shadings     (n, S, S) uint8
    poses        (n, 4, 4) the camera in the frame of its clip's middle camera
    views, view_depths, view_poses    the same, as (m, v, ...), with grey pictures
"""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.networks.symmetry import Symmetry
from endo_pose_nav.networks.weights import read_tensors
from endo_pose_nav.support.errors import NavError

VIEW_NEAR = 0, 1, 2, 1
Draw = Literal["frame", "frame or view", "two frames", "view and frame", "three frames"]
_TRUTH = "depths", "shadings", "poses", "views", "view_depths", "view_poses"


class Batch(NamedTuple):
    """K pictures of each of B samples. The truth is empty for clips that have none."""

    images: Tensor  # (K, B, 3, S, S) from 0 to 1
    lens: Tensor  # (B, 5)
    depths: Tensor  # (K, B, 1, S, S)
    shadings: Tensor  # (K, B, 1, S, S)
    poses: Tensor  # (K, B, 4, 4)


class Clips:
    """The clips of several files."""

    def __init__(self, files: list[dict[str, Array]]) -> None:
        self._files = files
        self._index = [(file, n) for file in files for n in range(len(file["clips"]))]
        self.has_truth = all(name in file for file in files for name in _TRUTH)

    @classmethod
    def read(cls, paths: list[Path], pixels: int) -> "Clips":
        """Files of pictures that are `pixels` square."""
        files = [{name: x.numpy() for name, x in read_tensors(path, "file of clips")[0].items()} for path in paths]
        for path, file in zip(paths, files, strict=True):
            if not {"images", "clips", "lenses"} <= file.keys():
                raise NavError(f"{path} holds no training clips.")
            if (found := file["images"].shape[1]) != pixels:
                raise NavError(f"{path} holds pictures of {found} pixels, but this network takes {pixels}.")
        return cls(files)

    def split(self) -> tuple["Clips", "Clips"]:
        """Those to learn from, and those held out: the last file of many, or else the last fifth of each."""
        if len(self._files) >= 10:
            return Clips(self._files[:-1]), Clips(self._files[-1:])
        learn, held = Clips(self._files), Clips(self._files)
        firsts = {id(file): file["clips"][len(file["clips"]) * 4 // 5].min() for file in self._files}
        learn._index = [(file, n) for file, n in self._index if file["clips"][n].max() < firsts[id(file)]]
        held._index = [(file, n) for file, n in self._index if file["clips"][n].min() >= firsts[id(file)]]
        return learn, held

    def batch(self, rng: np.random.Generator, draw: Draw, count: int, device: torch.device) -> Batch:
        """Random samples, each mirrored or turned in one of the square's eight ways."""
        samples = [_mirrored(rng, *self._sample(rng, draw)) for _ in range(count)]
        lens, *rest = (torch.from_numpy(np.array(part)).to(device) for part in zip(*samples, strict=True))
        rest[0] = rest[0].movedim(-1, 2)
        images, depths, shadings, poses = (part.transpose(0, 1).contiguous().float() for part in rest)
        return Batch(images / 255, lens, depths[:, :, None], shadings[:, :, None] / 255, poses)

    def _sample(self, rng: np.random.Generator, draw: Draw) -> tuple[Array, list[Array]]:
        file, clip = self._index[rng.integers(len(self._index))]
        frames, view = rng.permutation(file["clips"][clip]), rng.integers(len(VIEW_NEAR))
        if draw == "three frames":
            frames = file["clips"][clip]
        elif draw == "view and frame" and rng.uniform() < 0.6:
            frames = file["clips"][clip][[VIEW_NEAR[view]]]
        frames = frames[: {"three frames": 3, "two frames": 2}.get(draw, 1)]
        if not self.has_truth or draw == "three frames":
            return file["lenses"][clip], [
                file["images"][frames],
                np.empty((0, 0, 0)),
                np.empty((0, 0, 0)),
                np.empty((0, 4, 4)),
            ]
        parts = [file[name][frames] for name in ("images", "depths", "shadings", "poses")]
        if draw == "view and frame" or (draw == "frame or view" and rng.uniform() < 0.3):
            grey, depth, pose = (file[name][clip, view, None] for name in ("views", "view_depths", "view_poses"))
            virtual = [np.stack([grey] * 3, -1), depth, grey, pose]
            parts = list(map(np.concatenate, zip(virtual, parts, strict=True))) if draw == "view and frame" else virtual
        return file["lenses"][clip], parts


def _mirrored(rng: np.random.Generator, lens: Array, parts: list[Array]) -> list[Array]:
    (*maps, poses), (across, down, swap) = parts, rng.choice([-1, 1], 3)
    symmetry = Symmetry(across, down, swap < 0)
    return [symmetry.of_lens(lens), *map(symmetry.of_maps, maps), symmetry.of_poses(poses)]
