"""Fitting the evidence model to samples, by maximum likelihood."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import least_squares, minimize
from torch.nn import functional as F

from endo_pose_nav.estimation.evidence import FEATURES, UNITS, Evidence, NoiseModel
from endo_pose_nav.estimation.filter import at_least
from endo_pose_nav.frontend.fits import times
from endo_pose_nav.geometry.poses import DEG, MM, Array, six
from endo_pose_nav.integrity.bounds import bound95
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM
from endo_pose_nav.training.evidence_samples import Samples

# The mask and what is usual are learnt from fits that did well before, which a hypothesis's weight holds already.
_FOUND = [name for name in FEATURES if not name.endswith(("worse", "hidden", "strange", "age"))]
_FOLLOWED = [name for name in _FOUND if name != "ahead"]  # which would tell only that it has rivals
_OF_ONE_FIT = [name for name in FEATURES if name not in ("behind", "ahead")]
_WRONG = 1.5  # times the bound of `tracking`: a fit between the two is neither right nor wrong
_OUTLIER = 2.5  # times the usual error of a procedure
_RIDGE = 3e-4  # on the coefficients of standardized features
_FREEDOM = 6.0  # of the Student's t that the errors are taken to follow
_COVERED = 0.9  # the share of procedures in which the 95% bound must hold


def fit_evidence(samples: Samples) -> Evidence:
    """The model that makes those samples likeliest."""
    lowest, highest = np.quantile(samples.features, [0.001, 0.999], axis=0)
    samples = samples._replace(features=samples.features.clip(lowest, highest))
    leaders = samples.only(samples.is_leader & (samples.is_clear | samples.is_obstructed))
    right = samples.only(
        samples.in_own_airway & samples.is_leader & ~(samples.is_found & (_size(samples.error) > _WRONG))
    )
    scores = {
        "lowest": _named(FEATURES, lowest),
        "highest": _named(FEATURES, highest),
        "found": _log_ratio(samples.only(samples.is_found & samples.is_clear), _FOUND),
        "followed": _log_ratio(samples.only(~samples.is_found & samples.is_clear), _FOLLOWED),
        "inlier": _logistic(right.features, _OF_ONE_FIT, _is_usual(right)),
        "obstructed": _logistic(leaders.features, _OF_ONE_FIT[:-3], leaders.is_obstructed),
    }
    used = samples.only(samples.in_own_airway & samples.is_leader & (_size(samples.error) < 2 * _WRONG))
    used = used.only(_linear(scores["inlier"], used.features) > 0)
    errors = {
        "log_error_mm": _least_error(used, slice(0, 3), MM),
        "log_error_deg": _least_error(used, slice(3, 6), DEG),
    }
    noise, log_spread = _noise(used.only(used.is_clear))
    return Evidence(**scores, **errors, log_spread=log_spread, noise=noise)


def _is_usual(s: Samples) -> Array:
    """Whether each fit's error is within the bound of `tracking`, and like the others of its procedure."""
    sizes = _size(s.error)
    usual = {seed: np.median(sizes[s.seed == seed]) for seed in np.unique(s.seed)}
    return sizes < np.minimum(_OUTLIER * np.array([usual[seed] for seed in s.seed]) + 1 / _OUTLIER, 1)


def _log_ratio(s: Samples, names: Sequence[str]) -> dict[str, float]:
    """The leaders among the right places weigh as much as those among the wrong, so the odds are a likelihood ratio."""
    is_right, is_wrong = s.in_own_airway & (_size(s.error) < 1), ~s.in_own_airway | (_size(s.error) > _WRONG)
    weights = is_right / (is_right & s.is_leader).sum() + is_wrong / (is_wrong & s.is_leader).sum()
    return _logistic(s.features, names, is_right, weights)


def _logistic(features: Array, names: Sequence[str], labels: Array, weights: Array | None = None) -> dict[str, float]:
    shares = torch.tensor(np.full(len(labels), 1 / len(labels)) if weights is None else weights / weights.sum())
    targets = torch.tensor(labels * 1.0)

    def loss(scores: torch.Tensor) -> torch.Tensor:
        return F.binary_cross_entropy_with_logits(scores[:, 0], targets, shares, reduction="sum")

    return _regress(features, names, loss)


def _noise(s: Samples) -> tuple[NoiseModel, dict[str, float]]:
    """The covariance and each fit's spread from the errors' sizes, and the bias from how the errors correlate."""
    axes, errors = s.axes[:, :6], s.measured_error / UNITS[:6]
    variances, axes = np.linalg.eigh((axes * s.variances[:, None]) @ axes.swapaxes(1, 2))

    def whitened(logs: Array) -> tuple[Array, Array]:
        scale, mm, deg = np.exp(logs)
        floor = np.diag(six(mm * MM, deg * DEG) / UNITS[:6]) ** 2
        own, directions = np.linalg.eigh((axes * (scale**2 * variances)[:, None]) @ axes.swapaxes(1, 2) + floor)
        return times((directions / np.sqrt(own)[:, None]) @ directions.swapaxes(1, 2), errors), own

    def loss(logs: Array) -> float:
        z, own = whitened(logs)
        return float(_student(torch.tensor(np.square(z).sum(axis=1)), torch.tensor(np.log(own).sum(axis=1)), 6))

    logs = minimize(loss, [0.0, -2.0, -1.0], bounds=[(-3, 3)] * 3, tol=1e-5).x
    z = whitened(logs)[0]
    log_spread = _log_spread(s.features, z)
    # Turns are left out: theirs is mostly the lens's constant error, which the filter takes into the mount's.
    s, z = s.only(~s.is_found), z[~s.is_found, :3].clip(-3, 3)
    pairs = [
        (n, n + apart) for apart in (1, 2, 4, 8, 16, 32) for n in np.flatnonzero(s.seed[apart:] == s.seed[:-apart])
    ]
    first, second = np.transpose(pairs)
    products = (z[first] * z[second]).mean(axis=1) / np.square(z).mean()
    travel, seconds = (s.travel[second] - s.travel[first]) / MM, s.stamp[second] - s.stamp[first]
    share, per_mm, per_second = least_squares(
        lambda x: x[0] * np.exp(-x[1] * travel - x[2] * seconds) - products, [0.7, 0.1, 0.1], bounds=(0.01, 0.95)
    ).x
    values = map(_rounded, (*np.exp(logs), share, 1 / per_mm, 1 / per_second))
    return NoiseModel(**dict(zip(NoiseModel.model_fields, values, strict=True))), log_spread


def _log_spread(features: Array, whitened: Array) -> dict[str, float]:
    squares = torch.tensor(np.square(whitened).sum(axis=1))

    def loss(scores: torch.Tensor) -> torch.Tensor:
        return _student(squares * torch.exp(-2 * scores[:, 0]), 12 * scores[:, 0], 6)

    return _regress(features, [name for name in _FOLLOWED if name != "behind"], loss, 100 * _RIDGE)


def _least_error(s: Samples, part: slice, unit: float) -> dict[str, float]:
    """What the filter's own covariance leaves out, raised until the 95% bound holds in nearly all procedures."""
    errors, covariances = s.filter_error[:, part] / unit, s.filter_covariance[:, part, part] / unit**2

    def widened(log_errors: torch.Tensor) -> torch.Tensor:
        own = torch.tensor(covariances)
        return own + torch.diag_embed(at_least(own.diagonal(0, 1, 2), torch.exp(2 * log_errors.clamp(-8, 8))))

    def loss(scores: torch.Tensor) -> torch.Tensor:
        total, error = widened(scores), torch.tensor(errors)
        return _student((error * torch.linalg.solve(total, error)).sum(1), total.logdet(), 3)

    row = _regress(s.features, _OF_ONE_FIT, loss, 100 * _RIDGE)
    for raised in np.arange(0, 1, 0.05):
        bounds = list(map(bound95, widened(torch.tensor(_linear(row, s.features)[:, None] + raised)).numpy()))
        holds = np.linalg.norm(errors, axis=1) <= bounds
        if np.mean([holds[s.seed == seed].mean() >= _COVERED for seed in np.unique(s.seed)]) >= _COVERED:
            break
    return row | {"1": _rounded(row["1"] + raised)}


def _student(squares: torch.Tensor, log_determinants: torch.Tensor, dimensions: int) -> torch.Tensor:
    """The mean negative log likelihood under a Student's t with those covariances."""
    return (log_determinants + (_FREEDOM + dimensions) * torch.log1p(squares / (_FREEDOM - 2))).mean() / 2


def _regress(
    features: Array, names: Sequence[str], loss: Callable[[torch.Tensor], torch.Tensor], ridge: float = _RIDGE
) -> dict[str, float]:
    """The linear score (n, 1) of the named features that makes a loss least."""
    x = features[:, [FEATURES.index(name) for name in names]]
    mean, spread = x.mean(axis=0), x.std(axis=0) + 1e-9
    standardized = torch.tensor(np.column_stack([np.ones(len(x)), (x - mean) / spread]))
    coefficients = torch.zeros((1 + len(names), 1), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([coefficients], max_iter=150, line_search_fn="strong_wolfe")

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        total = loss(standardized @ coefficients) + ridge * coefficients[1:].square().sum()
        total.backward()
        return total

    optimizer.step(closure)
    constant, *slopes = coefficients.detach().numpy()[:, 0]
    return _named(["1", *names], np.append(constant - mean @ (slopes / spread), slopes / spread))


def _linear(row: dict[str, float], features: Array) -> Array:
    return row["1"] + features @ [row.get(name, 0.0) for name in FEATURES]


def _size(errors: Array) -> Array:
    """In units of the bound of `tracking`."""
    mm, deg = np.linalg.norm(errors[:, :3], axis=1) / MM, np.linalg.norm(errors[:, 3:], axis=1) / DEG
    return np.maximum(mm / TRACKING_BOUND_MM, deg / TRACKING_BOUND_DEG)


def _named(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(zip(names, map(_rounded, values), strict=True))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
