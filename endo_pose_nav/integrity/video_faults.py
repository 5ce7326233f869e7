"""Pictures that say nothing about the pose: black, blown out, featureless or frozen."""

import math

import cv2
import numpy as np

from endo_pose_nav.config.parameters import EstimatorParameters, VideoParameters
from endo_pose_nav.estimation.priors import FreeMotion, Motion
from endo_pose_nav.frontend.factors import CLIPPED
from endo_pose_nav.frontend.frontend import Observation, View
from endo_pose_nav.geometry.poses import Array, separation, six
from endo_pose_nav.integrity.reasons import Code

_DARK = 30  # an 8-bit level
_BLOWN_OUT = np.full(3, CLIPPED), np.full(3, 255)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class VideoCheck:
    """Looks at each picture, and compares it with the last one that was new."""

    def __init__(self, parameters: EstimatorParameters) -> None:
        self._parameters, self._same = parameters.video, parameters.hypotheses.same
        self._brief = parameters.search.latency_s / 2  # a converter of frame rates repeats a picture for less
        self._pixels, self._thumbnail = b"", np.full(1, np.inf)
        self._identical_since: Motion | None = None
        self._alike_since: Motion | None = None
        self._is_frozen = False
        self.is_repeat = False  # whether the latest picture is the one before, sent again

    def fault(self, view: View | None, motion: Motion) -> Code | None:
        """What is wrong with the picture, if anything."""
        self.is_repeat = False
        if view is None:
            return Code.DARK
        return picture_fault(view, self._parameters) or (Code.FROZEN_VIDEO if self._has_frozen(view, motion) else None)

    def obstruction(self, observation: Observation) -> Code | None:
        """The fault if too little of the field shows the wall."""
        return Code.OBSTRUCTED if observation.open < self._parameters.least_open else None

    def _has_frozen(self, view: View, motion: Motion) -> bool:
        """Whether the picture has stood still while the tracker has moved.

        Breathing moves the tracker and not the picture, so a picture that differs by noise, as it does from a frame
        grabber, is held to the turns alone. A live picture never repeats exactly, so for that a little motion is proof.
        """
        pixels, change = view.cells.tobytes(), np.abs(view.thumbnail - self._thumbnail).mean()
        is_identical, is_alike = pixels == self._pixels, change < self._parameters.still_contrast
        self._pixels, self._is_frozen = pixels, self._is_frozen and is_alike
        if not is_identical:
            self._identical_since = motion
        if not is_alike:
            self._thumbnail, self._alike_since = view.thumbnail, motion
        since = self._identical_since
        self.is_repeat = is_identical and since is not None and motion.stamp - since.stamp < self._brief
        turns = six(math.inf, self._same[3])
        for since, limits in ((self._identical_since, self._same / 4), (self._alike_since, turns)):
            if since and not self.is_repeat and FreeMotion not in (type(since), type(motion)):
                self._is_frozen |= separation(since.pose, motion.pose, limits) > 1
        return self._is_frozen


def picture_fault(view: View, parameters: VideoParameters) -> Code | None:
    """What is wrong with a picture on its own, if anything."""
    inside = view.pyramid.window.inside
    if np.count_nonzero(cv2.inRange(view.cells, *_BLOWN_OUT)[inside]) >= 0.8 * np.count_nonzero(inside):
        return Code.OVEREXPOSED
    if _contrast(view.thumbnail, view.pyramid.window.coverage) < parameters.least_contrast:
        return Code.FEATURELESS if view.cells.max() > _DARK else Code.DARK
    return None


def _contrast(thumbnail: Array, coverage: Array) -> float:
    """How much the log brightness bends from one of a thumbnail's cells to the next."""
    inside = cv2.erode(cv2.resize(coverage, thumbnail.shape, interpolation=cv2.INTER_AREA), _CROSS) > 250
    return cv2.mean(np.abs(cv2.Laplacian(thumbnail, -1)), inside.view(np.uint8))[0]
