"""From covariances and weights to a bound that holds with 95%."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.geometry.poses import Array, local_coordinates
from endo_pose_nav.integrity.reasons import Code


class Alternative(NamedTuple):
    """Another place than the published one."""

    probability: float
    moment: Array  # (6, 6) the second moment of the published pose's error, if the camera is there
    code: Code  # why the pose is in doubt, if this is what widens the bound

    @classmethod
    def of(cls, probability: float, belief: Filter, pose: Array, code: Code) -> "Alternative":
        """Beside the published pose."""
        step = local_coordinates(pose, belief.pose)
        return cls(probability, belief.marginal[:6, :6] + np.outer(step, step), code)

    def widen(self, covariance: Array) -> Array:
        """A covariance whose bound also holds for the mixture. Its plain moments would give too small a one."""
        share = math.sqrt(self.probability)
        widened = covariance + share * (self.moment - covariance)
        return widened if widened[:3, :3].trace() > covariance[:3, :3].trace() else covariance


def dominant(alternatives: Sequence[Alternative], risk: float) -> Alternative | None:
    """The one that sets the bound, with the probability of all that are as wide; None if they sum to under `risk`.

    The widest are left out for as long as their probabilities sum to less than the risk.
    """
    widest = sorted(alternatives, key=lambda a: -a.moment[:3, :3].trace())
    totals = accumulate(a.probability for a in widest)
    counted = [a._replace(probability=min(total, 1.0)) for a, total in zip(widest, totals, strict=True) if total > risk]
    return max(counted, key=lambda a: math.sqrt(a.probability) * a.moment[:3, :3].trace(), default=None)


def bound95(covariance: Array) -> float:
    """The radius that holds 95% of a 3D normal distribution.

    The squared radius is matched to a scaled chi-square, whose quantile is Wilson and Hilferty's.
    """
    entries = covariance.ravel().tolist()
    total = sum(entries[::4])
    skew = 2 * math.hypot(*entries) ** 2 / (9 * total**2)
    return math.sqrt(total * (1 - skew + 1.645 * math.sqrt(skew)) ** 3)
