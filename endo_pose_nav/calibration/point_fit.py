"""Rigid fits of points to points."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import MM, Array, rigid
from endo_pose_nav.io.landmarks import Landmarks
from endo_pose_nav.support.errors import NavError

_LEAST_WIDTH = 2 * MM  # of the points about their line, as a root mean square
_MOST_RESIDUAL = 15 * MM


class PointFit(NamedTuple):
    """A registration from landmarks."""

    ct_from_tracker: Array
    residuals: dict[str, float]  # by label


def best_fits(sources: Array, targets: Array, weights: Array) -> Array:
    """Kabsch's `target_from_source` (..., 4, 4) for points (..., n, 3) with weights (..., n). SciPy's takes one set."""
    weights = (weights / weights.sum(axis=-1, keepdims=True))[..., None]
    middles = [(weights * points).sum(axis=-2, keepdims=True) for points in (sources, targets)]
    u, _, vt = np.linalg.svd((weights * (targets - middles[1])).swapaxes(-1, -2) @ (sources - middles[0]))
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    rotation = u @ vt
    return rigid(rotation, (middles[1] - middles[0] @ rotation.swapaxes(-1, -2))[..., 0, :])


def placed(target_from_source: Array, points: Array) -> Array:
    """Points (n, 3) under one transform or under each of several."""
    return points @ target_from_source[..., :3, :3].swapaxes(-1, -2) + target_from_source[..., None, :3, 3]


def width(points: Array) -> float:
    """The root mean square distance of points from the line that fits them best."""
    spreads = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return float(np.linalg.norm(spreads[1:]) / np.sqrt(len(points)))


def fit_landmarks(ct: Landmarks, tracker: Landmarks) -> PointFit:
    """They are paired by their labels if both files have the same ones, and else by their order.

    A pair is left out if either of its points was never placed.
    """
    if len(ct.points) != len(tracker.points) or sorted(ct.placed().labels) == sorted(set(tracker.placed().labels)):
        ct, tracker = ct.placed(), tracker.placed()
    by_label = sorted(ct.labels) == sorted(set(tracker.labels))
    touched = tracker.points[[tracker.labels.index(label) for label in ct.labels]] if by_label else tracker.points
    if len(ct.points) != len(touched) or (kept := np.isfinite(ct.points + touched).all(axis=1)).sum() < 3:
        raise NavError(
            f"{ct.path} has {len(ct.placed().points)} points and {tracker.path} has {len(tracker.placed().points)}. "
            "A registration takes the same three or more in each, all placed."
        )
    labels = list(compress((label if by_label else f"{n}: {label}" for n, label in enumerate(ct.labels, 1)), kept))
    scanned, touched = ct.points[kept], touched[kept]
    for path, points in ((ct.path, scanned), (tracker.path, touched)):
        if width(points) < _LEAST_WIDTH:
            raise NavError(f"The points in {path} lie on a line, so the turn about it is unknown. Add one to the side.")
    ct_from_tracker = best_fits(touched, scanned, np.ones(len(touched)))
    distances = np.linalg.norm(placed(ct_from_tracker, touched) - scanned, axis=1)
    if np.sqrt(np.mean(distances**2)) > _MOST_RESIDUAL:
        raise NavError(
            f"The points do not match: {labels[distances.argmax()]!r} is left {distances.max() / MM:.0f} mm off. "
            f"Check their {'labels' if by_label else 'order'}, and that both are in millimetres."
        )
    return PointFit(ct_from_tracker, dict(zip(labels, distances.tolist(), strict=True)))
