"""DaAPNet's second opinion on a pose that is about to be trusted anew."""

import math

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, separation
from endo_pose_nav.localization.advisor import Advisor
from endo_pose_nav.localization.viewer import Sight

VETOED = "DaAPNet sees the camera elsewhere"
_NEW_AFTER = 0.25  # s without a confirmed frame
_STANDS = 0.15  # s
TOLERANCE = np.array([2 * MM] * 3 + [4.5 * DEG] * 3)  # twice what it differs by in 97% of clear simulated frames


class Veto:
    """Behind mucus the shading can settle on a wrong place, but the network rarely errs to the same one."""

    def __init__(self, advisor: Advisor) -> None:
        self._advisor = advisor
        self._cast = -math.inf

    def holds(self, sight: Sight, pose: Array, confirmed: float) -> bool:
        """Whether a frame's fit must not count as confirming it. Without an answer there is no veto."""
        stamp = sight.frame.stamp
        if stamp - confirmed < _NEW_AFTER:
            return False
        if stamp - self._cast > _STANDS:
            proposal = self._advisor.proposal(sight, pose, 1)
            if proposal is None or separation(pose, proposal.pose, TOLERANCE) < 1:
                return False
            self._cast = stamp
        return True
