"""From covariances and weights to a bound that holds with 95%."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.geometry.poses import Array, local_coordinates
from endo_pose_nav.integrity.reasons import Code

_PARTS = slice(0, 3), slice(3, 6)
_POWER = 0.4  # of its probability, by which an alternative counts: so the bound holds for a near and for a wide one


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


class Widening(NamedTuple):
    """For the position and for the rotation, the alternative that sets the bound, with the probability that counts."""

    position: Alternative
    rotation: Alternative

    def widen(self, covariance: Array) -> Array:
        """A covariance whose bounds also hold for the mixture. Its plain moments would give too small ones."""
        kept, added = np.ones(6), np.zeros((6, 6))
        for part, (probability, moment, _) in zip(_PARTS, self, strict=True):
            if moment[part, part].trace() > covariance[part, part].trace():
                share = probability**_POWER
                kept[part], added[part, part] = math.sqrt(1 - share), share * moment[part, part]
        return covariance * kept * kept[:, None] + added


def dominant(alternatives: Sequence[Alternative], risk: float) -> Widening | None:
    """None if they sum to under `risk`. The widest are left out for as long as their probabilities do."""
    if sum(a.probability for a in alternatives) <= risk:
        return None
    return Widening(*(_dominant(alternatives, risk, part) for part in _PARTS))


def _dominant(alternatives: Sequence[Alternative], risk: float, part: slice) -> Alternative:
    """Each counts with the probability of all that are as wide."""
    widest = sorted(alternatives, key=lambda a: -a.moment[part, part].trace())
    totals = accumulate(a.probability for a in widest)
    counted = [a._replace(probability=min(total, 1.0)) for a, total in zip(widest, totals, strict=True) if total > risk]
    return max(counted, key=lambda a: a.probability**_POWER * a.moment[part, part].trace(), default=widest[-1])


def bound95(covariance: Array) -> float:
    """The radius that holds 95% of a 3D normal distribution.

    The squared radius is matched to a scaled chi-square, whose quantile is Wilson and Hilferty's.
    """
    entries = covariance.ravel().tolist()
    total = sum(entries[::4])
    skew = 2 * math.hypot(*entries) ** 2 / (9 * total**2)
    return math.sqrt(total * (1 - skew + 1.645 * math.sqrt(skew)) ** 3)
