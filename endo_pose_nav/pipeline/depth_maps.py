"""`depth`: PRISM's depth for every frame of some footage."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from endo_pose_nav.config.settings import Config, CuesConfig
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io.footage import Footage, FootageFrame
from endo_pose_nav.io.images import to_jpeg
from endo_pose_nav.networks.runtime import Runtime
from endo_pose_nav.networks.symmetry import SYMMETRIES
from endo_pose_nav.reports.pictures import coloured_depth
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import refuse_foreign, staged

_PREVIEWS = "previews"
_PREVIEW_SIZE = 400


def write_depth_maps(path: Path, config: Config, out: Path, mirrors: int = 4) -> int:
    """Write NAME.npy and previews/NAME.jpg for each frame, and count them. Each is the mean over `mirrors` views."""
    footage = Footage(path, config)
    if twice := [stem for stem, count in Counter(file.stem for file in footage.files).items() if count > 1]:
        raise NavError(f"{path} holds several images named {twice[0]}, whose results would share a name. Rename one.")
    stems = [file.stem for file in footage.files] or [f"{number:05}" for number in range(footage.count)]
    refuse_foreign(out, (name for stem in stems for name in _files_for(stem)))
    runtime = Runtime(config.networks, CuesConfig(daapnet=False))
    pixels, count = int(runtime.answer("pixels", {})["depth"][0]), 0
    with staged(out) as folder:
        (folder / _PREVIEWS).mkdir()
        for still in footage.windowed(pixels):
            cells, (depth, preview) = _mean_depth(runtime, still, mirrors), _files_for(still.name)
            np.save(folder / depth, still.window.spread(cells, still.window.camera, None))
            (folder / preview).write_bytes(to_jpeg(_preview(still, cells)).tobytes())
            count += 1
    return count


def _files_for(name: str) -> tuple[str, str]:
    return f"{name}.npy", f"{_PREVIEWS}/{name}.jpg"


def _mean_depth(runtime: Runtime, still: FootageFrame, mirrors: int) -> Array:
    """With a median of one in the field. Outside the field it continues the nearest cells."""
    picture, inside, symmetries = still.window.picture(still.image)[None], still.window.inside, SYMMETRIES[:mirrors]
    depths = [runtime.answer("depth", {"pictures": s.of_maps(picture)})["depths"] for s in symmetries]
    logs = np.mean([s.undone().of_maps(np.log(x))[0] for s, x in zip(symmetries, depths, strict=True)], axis=0)
    _, nearest = cv2.distanceTransformWithLabels(
        (~inside).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.exp(logs - np.median(logs[inside]))[inside][nearest - 1]


def _preview(still: FootageFrame, cells: Array) -> Array:
    camera = still.window.camera.fitted(_PREVIEW_SIZE)
    image = cv2.resize(still.image, (camera.width, camera.height))
    return np.hstack([image, coloured_depth(still.window.spread(cells, camera))])
