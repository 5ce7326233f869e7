"""What a fit is worth. `fit-evidence` fits this model on simulated procedures, and it is shipped as data."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, PositiveFloat

from endo_pose_nav.config.group import Group
from endo_pose_nav.config.parameters import Share
from endo_pose_nav.frontend import agreement
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.frontend import Observation
from endo_pose_nav.geometry.poses import DEG, MM, Array, six

UNITS = np.append(six(MM, 3 * DEG), 0.3 * MM)  # in which the aligner's errors are of like size

_OWN = ["misfit", "curvature", "range", "hidden", "strange", *agreement.NAMES]
_WORSE = {"misfit": 1, "coarse relief": -1, "fine detail": -1, "fine edges": 1}  # the sign in which each gets worse
FEATURES = [*_OWN, *(f"{name} worse" for name in _WORSE), "behind", "ahead", "age", "turn", "nis"]
_WIDEST_LEAD = 0.5  # in misfit, which a fit with no rival has


def features(fit: Fit, frame: Observation, usual: Array | None, rivals: Sequence[Fit], sizes: Sequence[float]) -> Array:
    """`FEATURES`, given their running mean, the frame's fits at other places, and the last three's sizes."""
    own = [fit.misfit, math.sqrt(max(fit.curvature, 0)), math.log(fit.range / MM), 1 - frame.open, frame.strange]
    own += fit.agreement.tolist()
    changes = dict(zip(_OWN, own - (np.array(own) if usual is None else usual[: len(own)]), strict=True))
    worse = [max(sign * changes[name], 0) for name, sign in _WORSE.items()]
    lead = min([_WIDEST_LEAD, *(rival.misfit - fit.misfit for rival in rivals)])
    return np.array([*own, *worse, max(-lead, 0), max(lead, 0), *map(math.log1p, sizes)])


def _one_for_each_feature(row: dict[str, float]) -> dict[str, float]:
    if unknown := set(row) - {"1", *FEATURES}:
        raise ValueError(f"there is no feature {min(unknown)!r}")
    return row


Linear = Annotated[dict[str, float], AfterValidator(_one_for_each_feature)]  # coefficients by feature; "1" is constant


class NoiseModel(Group):
    """The error of a fit. A followed one's must not grow as it gets worse, or a slipping filter would not listen."""

    scale: PositiveFloat  # of the aligner's standard deviations
    floor_mm: PositiveFloat  # the least error along each axis
    floor_deg: PositiveFloat
    bias_share: Share  # of the variance, that lasts from frame to frame
    bias_length_mm: PositiveFloat  # the travel and the time over which that part changes
    bias_time_s: PositiveFloat

    def of(self, fit: Fit) -> tuple[Array, Array]:
        """The step (7,) that the video asks for from the fit's pose, and the covariance of where that ends."""
        step, variances, axes = principal_errors(fit)
        floor = np.append(six(self.floor_mm * MM, self.floor_deg * DEG), self.floor_mm * UNITS[6])
        axes = axes * UNITS[:, None]
        return step, (axes * (self.scale**2 * variances)) @ axes.T + np.diag(floor**2)


class Worth(NamedTuple):
    """What a fit says of its hypothesis."""

    log_ratio: float  # of its likelihoods if the place is right, and if it is wrong
    inlier: float  # the probability that it shows the pose, if the place is right
    obstructed: float  # the probability that mucus or blur spoils the view
    least_variance: Array  # (6,) of a pose that follows fits like this one, however many they are
    spread: float  # of its error once it has converged, as a factor on the noise model's

    @property
    def clear_inlier(self) -> float:
        """The probability that it shows the pose, and in a clear view."""
        return self.inlier * (1 - self.obstructed)


class Evidence(Group):
    """The model for one leading factor. Each `Linear` is a score: the sum of its coefficients times the features."""

    lowest: Linear  # the range of each feature in the fitted population, to which it is clipped
    highest: Linear
    found: Linear  # the log likelihood ratio of a clear view, for a fit that a search ends with
    followed: Linear  # and for one that starts from a hypothesis's prediction
    inlier: Linear  # log odds
    obstructed: Linear
    log_error_mm: Linear  # the standard deviations of `Worth.least_variance`
    log_error_deg: Linear
    log_spread: Linear
    noise: NoiseModel

    @cached_property
    def _rows(self) -> Array:
        rows = [value for _, value in self if isinstance(value, dict)]
        return np.array([[row.get(name, 0.0) for name in (*FEATURES, "1")] for row in rows])

    def worth(self, x: Array, *, is_found: bool) -> Worth:
        """For a fit with those features. An obstructed view says nothing for or against a place."""
        (lowest, highest), rows = self._rows[:2, :-1], self._rows[2:]
        scores = rows[:, :-1] @ np.minimum(np.maximum(x, lowest), highest) + rows[:, -1]
        found, followed, *log_odds, mm, deg, spread = scores.tolist()
        inlier, obstructed = (0.5 + 0.5 * math.tanh(each / 2) for each in log_odds)
        variance = six(math.exp(mm) * MM, math.exp(deg) * DEG) ** 2
        log_ratio = (1 - obstructed) * (found if is_found else followed)
        return Worth(log_ratio, inlier, obstructed, variance, math.exp(spread))


def principal_errors(fit: Fit) -> tuple[Array, Array, Array]:
    """The step that the video still asks for, and the aligner's variances in `UNITS` with their axes."""
    strengths, axes = np.linalg.eigh(fit.information * np.outer(UNITS, UNITS))
    variances = 1 / (np.maximum(strengths, 0) + 1e-4)
    return UNITS * (axes @ (variances * (axes.T @ (fit.information_vector * UNITS)))), variances, axes
