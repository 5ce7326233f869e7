"""What the stack says of the camera at one instant."""

import math
from dataclasses import dataclass
from enum import Enum

from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates

TRACKING_BOUND_MM = 3.0
TRACKING_BOUND_DEG = 10.0


class State(Enum):
    """How far the pose can be trusted. The names are those of NavigationStatus's constants."""

    TRACKING = "tracking"
    COASTING = "coasting"
    LOST = "lost"


@dataclass(frozen=True)
class Estimate:
    """A pose with its bound, or the reason why there is none."""

    stamp: float
    state: State
    reason: str = ""  # a code, a colon and an explanation; empty exactly when tracking
    pose: Array | None = None  # `ct_from_camera`; None exactly when lost
    covariance: Array | None = None  # (6, 6): position, then rotation, both along the axes of `ct`
    tracked: Array | None = None  # the tracker's uncorrected `ct_from_camera` for the same instant
    error_bound_mm: float = math.inf
    error_bound_deg: float = math.inf
    correction_age: float = math.inf
    lag: float = 0.0
    relocalizations: int = 0
    cues: tuple[str, ...] = ()

    @property
    def code(self) -> str:
        """The stable part of the reason."""
        return self.reason.partition(":")[0]

    @property
    def correction(self) -> tuple[float, float]:
        """How far the pose is from the tracker's, in millimetres and degrees; NaN without both."""
        if self.pose is None or self.tracked is None:
            return math.nan, math.nan
        step = local_coordinates(self.tracked, self.pose)
        return math.hypot(*step[:3]) / MM, math.hypot(*step[3:]) / DEG
