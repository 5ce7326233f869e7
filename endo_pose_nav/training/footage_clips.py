"""Clips from a user's footage."""

import logging

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io.footage import Footage
from endo_pose_nav.support.errors import NavError

_MOST_BYTES = 8e9
_FEWEST = 15  # clips
_LONGEST_STRIDE = 30  # frames
_ENOUGH_MOTION = 0.015  # of the picture's width
_log = logging.getLogger(__name__)


def filmed_clips(footage: Footage, pixels: int, stride: int | None) -> dict[str, Array]:
    """The arrays that `training.clips` describes, with a clip around each frame."""
    if footage.count * pixels**2 * 3 > _MOST_BYTES:
        most = int(_MOST_BYTES / pixels**2 / 3)
        raise NavError(f"{footage.path} has {footage.count} frames; at {pixels} pixels the limit is {most}. Cut it.")
    pictures, windows = [], []
    for _, image, window in footage.windowed(pixels):
        pictures.append(window.picture(image))
        windows.append(window)
    images = np.array(pictures)
    stride = stride or _stride(images)
    middles = [
        n for n in range(stride, len(images) - stride) if windows[n - stride] is windows[n] is windows[n + stride]
    ]
    if len(middles) < (fewest := _FEWEST + 3 * stride):
        raise NavError(
            f"{footage.path} gives {len(middles)} clips of three frames {stride} apart, and training needs {fewest}. "
            "Give longer footage of one size."
        )
    _log.warning("%d clips of three frames %d apart.", len(middles), stride)
    lenses = np.array([windows[n].lens for n in middles], np.float32)
    return {"images": images, "clips": np.array(middles)[:, None] + [-stride, 0, stride], "lenses": lenses}


def _stride(images: Array) -> int:
    """The least at which the picture usually moves enough. Frames too close together teach PoseNet the identity."""
    longest = max(1, min(_LONGEST_STRIDE, (len(images) - _FEWEST) // 5))
    starts = np.linspace(0, len(images) - 1 - longest, 24).astype(int)
    return next(
        (s for s in range(1, longest) if np.median([_motion(*images[[n, n + s]]) for n in starts]) > _ENOUGH_MOTION),
        longest,
    )


def _motion(first: Array, second: Array) -> float:
    a, b = (cv2.equalizeHist(cv2.cvtColor(cv2.resize(x, (96, 96)), cv2.COLOR_RGB2GRAY)) for x in (first, second))
    flow = cv2.DISOpticalFlow.create().calc(a, b, np.zeros((96, 96, 2), np.float32))
    return float(np.linalg.norm(flow, axis=-1).mean() / 96)
