"""The places in the airway where the tracker's path could lie, found with no first guess."""

import numpy as np
from scipy import ndimage

from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.calibration.point_fit import best_fits, placed, width
from endo_pose_nav.geometry.lines import lengths_along, resampled
from endo_pose_nav.geometry.poses import MM, Array, unit
from endo_pose_nav.support.errors import NavError

_RATE, _SMOOTHING = 10, 1.0  # Hz at which the path is taken, and s over which breathing is averaged out of it
_LEAST_ADVANCE, _MOST_ADVANCE = 30 * MM, 170 * MM
_LEAST_BEND = 1.2 * MM  # of the path about a straight line, as a root mean square
_ADVICE = "Drive the scope down the trachea and 40 mm or more into a main bronchus, better into a lobe."
_NARROWEST = 1.1 * MM  # radius
_SAMPLES = 60
_AHEAD = 6 * MM  # a point so far before the camera stands for its direction
_SCALE = 4 * MM  # of the path's distance from the centreline
_DISTINCT = 9 * MM  # between two fits, as the root mean square over the path


def path_fits(tree: Tree, segment: Segment, count: int) -> Array:
    """The best distinct `ct_from_tracker` (k, 4, 4), best first."""
    points, forwards = _path(segment)
    leg, behind = _longest_advance(points, forwards)
    way = lengths_along(points)
    rows = np.searchsorted(way, np.linspace(0, way[-1], _SAMPLES)).clip(0, len(way) - 1)
    points_and_aims = np.concatenate([points[rows], points[rows] + _AHEAD * forwards[rows]])
    fits = _starts(tree, points[leg], behind)
    for rounds, keep in ((3, len(fits) // 4 + count), (8, len(fits))):
        for _ in range(rounds):
            fits, costs = _closer(tree, fits, points_and_aims)
        fits = fits[np.argsort(costs)[:keep]]

    probes = np.concatenate([points[rows], points[rows] + 20 * MM * segment.poses[0, :3, 0]])  # which a roll moves too
    kept: list[int] = []
    where = placed(fits, probes)
    for n in range(len(fits)):
        if len(kept) < count and (np.square(where[kept] - where[n]).sum(axis=2).mean(axis=1) > _DISTINCT**2).all():
            kept.append(n)
    return fits[kept]


def _path(segment: Segment) -> tuple[Array, Array]:
    """The camera's smoothed positions and directions, at even times."""
    if segment.extent < _LEAST_ADVANCE:
        raise NavError(f"The scope moved only {segment.extent / MM:.0f} mm, which fixes no registration. {_ADVICE}")
    times = np.arange(segment.stamps[0], segment.stamps[-1] + 1e-3, 1 / _RATE)
    columns = np.hstack([segment.poses[:, :3, 3], segment.poses[:, :3, 2]])
    even = resampled(columns, segment.stamps, times)
    even = ndimage.median_filter(even, (5, 1), mode="nearest")
    even = ndimage.gaussian_filter1d(even, _SMOOTHING * _RATE, axis=0, mode="nearest")
    if (bend := width(even[:, :3])) < _LEAST_BEND:
        raise NavError(
            f"The scope's path is straight to within {bend / MM:.1f} mm, so the turn about it and the place along it "
            f"are unknown: it lacks a bend. {_ADVICE}"
        )
    return even[:, :3], unit(even[:, 3:])


def _longest_advance(points: Array, forwards: Array) -> tuple[Array, Array]:
    """Rows along the deepest way in, or out, and how far each is behind the deepest."""
    depths = np.append(0, np.einsum("ij,ij->i", np.diff(points, axis=0), forwards[1:]).cumsum())
    deepest = int(depths.argmax())
    side = max((np.arange(deepest, -1, -1), np.arange(deepest, len(depths))), key=lambda rows: -depths[rows].min())
    retreat = np.maximum.accumulate(depths[deepest] - depths[side])
    if retreat[-1] < _LEAST_ADVANCE:
        raise NavError(
            f"The camera advanced only {retreat[-1] / MM:.0f} mm along its own z axis. {_ADVICE} "
            "If it was, check that the camera's frame has z forward."
        )
    behind = np.linspace(0, min(retreat[-1], _MOST_ADVANCE), 12)
    return side[np.searchsorted(retreat, behind).clip(0, len(side) - 1)], behind


def _starts(tree: Tree, leg: Array, behind: Array) -> Array:
    """The leg laid along the centreline so that it ends at any node that a scope could reach."""
    fits = []
    for end in np.flatnonzero((tree.radii > _NARROWEST) & (tree.depths > 0.3 * behind[-1]))[::3]:
        way = tree.way_to(end)
        wanted = tree.depths[end] - 1.05 * behind  # a scope cuts the corners
        targets = resampled(tree.points[way], tree.depths[way], wanted)
        fits.append(best_fits(leg, targets, 1e-6 + (wanted >= 0)))  # the rest is above the scan
    if not fits:
        raise NavError(f"The airway has no branch that a path of {behind[-1] / MM:.0f} mm could lie in.")
    return np.array(fits)


def _closer(tree: Tree, fits: Array, points: Array) -> tuple[Array, Array]:
    """One round of iterated closest points for all fits, and what each cost before it."""
    where = placed(fits, points)
    half = len(points) // 2
    distances, nodes = tree.index.query(where[:, :half])
    targets = np.concatenate([tree.points[nodes], tree.points[nodes] + _AHEAD * tree.headings[nodes]], axis=1)
    askew = np.linalg.norm(where[:, half:] - where[:, :half] - _AHEAD * tree.headings[nodes], axis=2)
    tight = np.maximum(1.5 * _NARROWEST - tree.radii[nodes], 0) * 4
    squares = ((distances - tree.radii[nodes] / 2).clip(0) ** 2 + askew**2 + tight**2) / _SCALE**2
    return best_fits(points, targets, np.tile(1 / (1 + squares), 2)), np.log1p(squares).mean(axis=1)
