"""DaAPNet's second opinion on a pose that is about to be trusted."""

import math

import numpy as np

from endo_pose_nav.estimation.hypotheses import Hypothesis, towards
from endo_pose_nav.frontend.frontend import Sight
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.poses import DEG, MM, local_coordinates, separation

TOLERANCE = np.array([2 * MM] * 3 + [4.5 * DEG] * 3)  # twice what it differs by in 97% of clear simulated frames
_NEW_AFTER = 0.25  # s without a confirmed frame
_STANDS = 0.19  # s
_TRIED, _PLAIN = 14.0, 0.24  # the standing, or the margin, that ends a place's probation
_DISCORD = 1.7 * DEG  # it usually turns a right pose by 0.5 to 1.2 degrees, and one in a look-alike airway by 2 to 4


class Veto:
    """The shading can settle on a wrong place, behind mucus or in an airway much like the patient's.

    The network rarely errs to the same one.
    """

    def __init__(self, advisor: NetworkFrontend) -> None:
        self._advisor = advisor
        self._asked, self._is_far = -math.inf, False
        self._name, self._discord = (-math.inf, 0), 1 * DEG  # running mean, for one hypothesis

    def objection(self, sight: Sight, leader: Hypothesis, confirmed: float) -> str:
        """Why a frame's fit must not count as confirming it, if so. Without an answer there is no veto."""
        stamp, pose = sight.frame.stamp, leader.fit.pose
        if leader.name != self._name:  # a run of places that it disagrees with counts against the next
            self._name, self._discord = leader.name, min(self._discord, _DISCORD)
        on_probation = leader.margin < _PLAIN and (leader.standing < _TRIED or self._discord > _DISCORD)
        if not on_probation and stamp - confirmed < _NEW_AFTER:
            return ""
        if stamp - self._asked > _STANDS:
            if (proposal := self._advisor.proposal(sight, pose, 1)) is None:
                return ""
            self._asked, self._is_far = stamp, separation(pose, proposal.pose, TOLERANCE) > 1
            turn = math.hypot(*local_coordinates(pose, proposal.pose)[3:])
            self._discord = towards(self._discord, min(turn, 2.5 * _DISCORD), 0.3)
        if on_probation and self._discord > _DISCORD:
            return "the video does not match the airway as DaAPNet sees it"
        return "DaAPNet sees the camera elsewhere" * self._is_far
