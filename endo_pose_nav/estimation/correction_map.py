"""What the correction was at places already visited."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.filter import Correction, lasting_part
from endo_pose_nav.geometry.poses import DEG, MM, Array

_SPACING, _REACH = 2 * MM, 3 * MM
_FRESH = 4.0  # s: the filter itself still holds what is newer
_AGEING = np.repeat([0.03 * MM, 0.03 * DEG], 3) ** 2  # variances a second
_LEAST = np.repeat([0.3 * MM, 0.5 * DEG], 3) ** 2


class _Visit(NamedTuple):
    stamp: float
    part: Array
    value: Array
    covariance: Array


class CorrectionMap:
    """On the way back through a branch, the correction is the one found on the way in, whatever the video shows.

    There is one record for each place, so the airway's size limits their number.
    """

    def __init__(self) -> None:
        self._upset = -np.inf
        self._points = np.empty((0, 3))
        self._visits: list[_Visit] = []
        self._recalled: _Visit | None = None

    def remember(self, correction: Correction, pose: Array) -> None:
        """Take a confirmed correction. What was known before the patient moved is forgotten."""
        if correction.upset != self._upset:
            self._upset, self._points, self._visits = correction.upset, np.empty((0, 3)), []
        row = self._nearest(pose, _SPACING)
        if row is not None and correction.stamp - self._visits[row].stamp < 0.5:
            return
        part = lasting_part(pose)
        visit = _Visit(correction.stamp, part, part @ correction.mean, part @ correction.covariance @ part.T)
        if row is None:
            self._points = np.vstack([self._points, pose[:3, 3]])
            self._visits.append(visit)
        else:
            self._visits[row] = visit

    def recalled(self, correction: Correction, tracked: Array) -> Correction:
        """The correction, with the record of this place taken in if there is one that it has not just had."""
        row = self._nearest(correction.apply(tracked), _REACH) if correction.upset == self._upset else None
        if row is None or (visit := self._visits[row]) is self._recalled:
            return correction
        if (age := correction.stamp - visit.stamp) < _FRESH:
            return correction
        self._recalled = visit
        noise = 2 * visit.covariance + np.diag(_LEAST + _AGEING * age)  # neighbouring records share their errors
        return correction.measured(visit.part, visit.value - visit.part @ correction.mean, noise)[0]

    def _nearest(self, pose: Array, reach: float) -> int | None:
        distances = np.square(self._points - pose[:3, 3]).sum(axis=1)
        return int(distances.argmin()) if len(distances) and distances.min() < reach**2 else None
