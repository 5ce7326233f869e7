"""Noticing a picture that stands still while the scope does not."""

import math

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, separation

_REPEAT = 0.075  # s: a converter of frame rates repeats a picture for less
# The tracker's motion that a picture must show. Breathing moves the tracker and not the picture, so a picture that
# differs by noise, as it does from a frame grabber, is held to the turns alone.
_IF_IDENTICAL = np.array([0.6 * MM] * 3 + [0.8 * DEG] * 3)
_IF_ALIKE = np.array([math.inf] * 3 + [3 * DEG] * 3)
_ALIKE = 0.7  # mean difference of thumbnails, in levels


class FreezeWatch:
    """Compares each picture with the last one that was new."""

    def __init__(self) -> None:
        self._pixels, self._thumbnail = b"", np.full(1, np.inf)
        self._identical_since: tuple[float, Array | None] = math.inf, None
        self._alike_since: tuple[float, Array | None] = math.inf, None
        self.is_repeat = self.is_frozen = False

    def add(self, stamp: float, cells: Array, thumbnail: Array, tracked: Array | None) -> None:
        """Take the next picture at two sizes, with the tracker's pose if there is one."""
        pixels = cells.tobytes()
        identical, alike = pixels == self._pixels, np.abs(thumbnail - self._thumbnail).mean() < _ALIKE
        self._pixels, self.is_frozen = pixels, self.is_frozen and alike
        if not identical:
            self._identical_since = stamp, tracked
        if not alike:
            self._thumbnail, self._alike_since = thumbnail, (stamp, tracked)
        self.is_repeat = identical and stamp - self._identical_since[0] < _REPEAT
        for (_, since), limits in ((self._identical_since, _IF_IDENTICAL), (self._alike_since, _IF_ALIKE)):
            if tracked is not None and since is not None and not self.is_repeat:
                self.is_frozen |= separation(since, tracked, limits) > 1
