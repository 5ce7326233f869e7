"""Noticing a tracker that repeats its last pose while the scope moves on."""

import math

import cv2
import numpy as np

from endo_pose_nav.frontend.factors import BLACK
from endo_pose_nav.frontend.frontend import Frame
from endo_pose_nav.geometry.poses import Array

_LAG = 0.2  # s for which the video may go on moving after the tracker has rightly stopped
_PROOF = 0.1  # s for which it must then stand still
_MOVED = 0.03  # mean change of a thumbnail's log brightness
_PLAIN = 0.1  # its standard deviation, below which it is black and says nothing
_NOTABLE = 0.15  # s: a driver that polls faster than its tracker repeats a pose for less


class StallWatch:
    """A real sensor's noise never repeats, so a repeated pose is used only while the picture stands still too.

    One thread may take the samples while another takes the frames.
    """

    def __init__(self) -> None:
        self._reading, self._since, self._latest = b"", math.inf, -math.inf
        self._anchor: tuple[float, Array] = -math.inf, np.zeros(1)  # an early picture of the run, and its stamp
        self._still_in = math.nan  # the start of the run, while its picture stands still

    @property
    def is_frozen(self) -> bool:
        """Whether repeats have been refused for some time."""
        return self._latest - self._since > _NOTABLE and self._still_in != self._since

    def accepts(self, stamp: float, reading: bytes) -> bool:
        """Take the sensor's next pose, as the driver sent it."""
        is_new, self._latest = reading != self._reading, stamp
        if is_new:
            self._still_in = stamp if self._since == math.inf else math.nan  # a rig may well begin at rest
            self._reading, self._since = reading, stamp
        return is_new or self._still_in == self._since

    def look(self, frame: Frame) -> None:
        """Take the next frame."""
        since = self._since
        if self._latest <= since or frame.stamp < since + _LAG:
            return
        logs = np.log(cv2.resize(frame.image, (14, 14), interpolation=cv2.INTER_AREA).mean(axis=2) + BLACK)
        logs -= logs.mean()
        if logs.std() < _PLAIN:
            return
        stamp, anchor = self._anchor
        if stamp < since + _LAG:
            self._anchor = frame.stamp, logs
        elif frame.stamp > stamp + _PROOF:
            self._still_in = since if np.abs(logs - anchor).mean() < _MOVED else math.nan
