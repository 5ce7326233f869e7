"""What the correction was at places already visited."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.config.parameters import EstimatorParameters
from endo_pose_nav.estimation.filter import Filter, Measurement
from endo_pose_nav.estimation.state import MOUNT, SHIFT, SIZE, TURN
from endo_pose_nav.geometry.poses import MM, Array


class _Record(NamedTuple):
    stamp: float
    jacobian: Array  # takes the state to the shift and the turn in `ct`, without the breath
    value: Array
    covariance: Array


class CorrectionMap:
    """On a blind way back through a branch, the correction is the one found on the way in.

    There is one record for each place, so the airway's size limits their number.
    """

    def __init__(self, parameters: EstimatorParameters) -> None:
        self._spacing = parameters.aligner.reach_mm * MM
        self._fresh = 2 * parameters.video.memory_s  # the filter itself still holds what is newer
        self._jumped, self._points, self._records = -np.inf, np.empty((0, 3)), list[_Record]()
        self._recalled: set[float] = set()  # the stamps of the records taken in since the last confirmed belief

    def remember(self, confirmed: Filter) -> None:
        """Take a confirmed belief. A jump outdates all that came before."""
        if confirmed.jumped != self._jumped:
            self._jumped, self._points, self._records = confirmed.jumped, np.empty((0, 3)), []
        jacobian, self._recalled = np.zeros((6, SIZE)), set()
        jacobian[:3, SHIFT], jacobian[3:, TURN], jacobian[3:, MOUNT] = np.eye(3), np.eye(3), confirmed.pose[:3, :3]
        covariance = 2 * jacobian @ confirmed.covariance @ jacobian.T  # neighbouring records share their errors
        record = _Record(confirmed.stamp, jacobian, jacobian @ confirmed.mean, covariance + np.diag(confirmed.floor))
        if (row := self._nearest(confirmed, self._spacing / 2)) is None:
            self._points = np.vstack([self._points, confirmed.pose[:3, 3]])
            self._records.append(record)
        else:
            self._records[row] = record

    def recall(self, belief: Filter) -> Filter:
        """The belief, with the record of its place taken in if there is one that it has not had yet."""
        row = self._nearest(belief, self._spacing) if belief.jumped == self._jumped else None
        if row is None or (stamp := self._records[row].stamp) in self._recalled or belief.stamp - stamp < self._fresh:
            return belief
        self._recalled.add(stamp)
        _, jacobian, value, covariance = self._records[row]
        return belief.update(Measurement(jacobian, value - jacobian @ belief.mean, covariance))

    def _nearest(self, belief: Filter, reach: float) -> int | None:
        distances = np.square(self._points - belief.pose[:3, 3]).sum(axis=1)
        return int(distances.argmin()) if len(distances) and distances.min() < reach**2 else None
