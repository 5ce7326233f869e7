"""Noticing a tracker that repeats its last pose while the scope moves on."""

import math

import numpy as np

from endo_pose_nav.config.parameters import EstimatorParameters
from endo_pose_nav.frontend.frontend import View
from endo_pose_nav.geometry.poses import Array


class StaleTrackerCheck:
    """A real sensor's noise never repeats, so a repeated pose is used only while the picture stands still too.

    One thread may take the samples while another takes the frames.
    """

    def __init__(self, parameters: EstimatorParameters) -> None:
        self._video, self._lag, self._settling = parameters.video, parameters.lag.most_s, parameters.motion.settling_s
        self._reading, self._since, self._latest = b"", math.inf, -math.inf
        self._anchor: tuple[float, Array] = -math.inf, np.zeros(1)  # an early picture of the run, and its stamp
        self._still_in = math.nan  # the start of the run, while its picture stands still

    @property
    def is_stale(self) -> bool:
        """Whether repeats have been refused for longer than a driver that polls too fast would explain."""
        return self._latest - self._since > self._settling / 2 and self._still_in != self._since

    def accepts(self, stamp: float, reading: bytes) -> bool:
        """Take the sensor's next pose, as the driver sent it."""
        is_new, self._latest = reading != self._reading, stamp
        if is_new:
            self._still_in = stamp if self._since == math.inf else math.nan  # a rig may well begin at rest
            self._reading, self._since = reading, stamp
        return is_new or self._still_in == self._since

    def add(self, view: View | None) -> None:
        """Take the next frame. The video may go on moving for a lag after the tracker has rightly stopped."""
        since = self._since
        if view is None or self._latest <= since or (now := view.frame.stamp) < since + self._lag:
            return
        logs = view.thumbnail - view.thumbnail.mean()
        if logs.std() < 2 * self._video.least_contrast:  # it is black, and says nothing
            return
        stamp, anchor = self._anchor
        if stamp < since + self._lag:
            self._anchor = now, logs
        elif now > since + self._settling:
            self._still_in = since if np.abs(logs - anchor).mean() < 3 * self._video.still_contrast else math.nan
