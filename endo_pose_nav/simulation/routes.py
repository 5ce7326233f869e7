"""The ways that a scope can take through an airway, and how far along which of them it is."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.lines import lengths_along, resampled
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.simulation.noise import wander
from endo_pose_nav.support.errors import NavError

_SCOPE_RADIUS = 1.7 * MM
_END = 8 * MM  # kept clear at either end of a route


class Route(NamedTuple):
    """Points a millimetre apart, from the top of the trachea to a far place that a scope can reach."""

    points: Array

    @property
    def length(self) -> float:
        """Along it."""
        return (len(self.points) - 1) * MM

    def at(self, depths: Array) -> Array:
        """The points so far along it."""
        return resampled(self.points, np.arange(len(self.points)) * MM, depths)

    def fork(self, other: "Route") -> float:
        """How far along it the other route parts from it."""
        both = min(len(self.points), len(other.points))
        apart = np.linalg.norm(self.points[:both] - other.points[:both], axis=1) > MM
        return float(apart.argmax() if apart.any() else both) * MM


class Itinerary(NamedTuple):
    """At each time: which of the routes the scope follows, and how deep it is."""

    routes: list[Route]
    legs: Array
    depths: Array


def choose_routes(scene: Scene, rng: np.random.Generator, count: int, least: float) -> list[Route]:
    """Random routes, each at least that share of the longest."""
    points, radii = scene.stations
    points, radii = points[radii > _SCOPE_RADIUS], radii[radii > _SCOPE_RADIUS]
    if len(points) < 2:
        raise NavError(f"The airway has no lumen wide enough for a scope of {2 * _SCOPE_RADIUS / MM:.1f} mm.")
    a, b = KDTree(points).query_pairs(6 * MM, output_type="ndarray").T
    lengths = np.linalg.norm(points[a] - points[b], axis=1)
    open_ = lengths < radii[a] + radii[b]  # the two balls overlap, so no wall is between them

    def graph(costs: Array) -> sparse.csr_matrix:
        return sparse.csr_matrix((costs[open_], (a[open_], b[open_])), shape=(len(points),) * 2)

    # The trachea's top is the wide place furthest from the narrow end of the tree.
    reach = sparse.csgraph.dijkstra(graph(lengths), directed=False, indices=radii.argmax())
    reached = np.flatnonzero(np.isfinite(reach))
    narrow = reached[np.argsort(radii[reached])[: len(reached) // 3 + 1]]
    from_narrow = sparse.csgraph.dijkstra(graph(lengths), directed=False, indices=narrow[:: len(narrow) // 16 + 1])
    wide = reached[radii[reached] > 0.65 * radii.max()]
    top = wide[from_narrow.mean(axis=0)[wide].argmax()]

    central = graph(lengths / np.minimum(radii[a], radii[b]) ** 3)
    _, previous = sparse.csgraph.dijkstra(central, directed=False, indices=top, return_predecessors=True)
    reach = sparse.csgraph.dijkstra(graph(lengths), directed=False, indices=top)[reached]
    if reach.max() < 30 * MM:
        raise NavError(f"The airway's longest route is {reach.max() / MM:.0f} mm; a procedure needs 30 mm or more.")
    routes = []
    for _ in range(count):
        path = [rng.choice(reached[reach >= least * reach.max()])]
        while path[-1] != top:
            path.append(previous[path[-1]])
        corners = points[path[::-1]]
        along = lengths_along(corners)
        even = resampled(corners, along, np.arange(0, along[-1], MM))
        routes.append(Route(ndimage.gaussian_filter1d(even, 3, axis=0, mode="nearest")))
    return routes


def one_way(
    scene: Scene, rng: np.random.Generator, times: Array, speed: Array | float, *, deep: bool = False
) -> Itinerary:
    """Down one route, with short pauses and withdrawals. It turns back at either end, which a `deep` one reaches."""
    (route,) = choose_routes(scene, rng, 1, 0.9 if deep else 0.75)
    travel = np.cumsum(_strides(rng, times, speed))
    span = route.length - 2 * _END
    start = (1 if deep else rng.uniform(0, 1) ** 2) * max(span - travel.max(), 0)
    return Itinerary([route], np.zeros(len(times), int), _END + span - np.abs((start + travel) % (2 * span) - span))


def tour(scene: Scene, rng: np.random.Generator, times: Array, speed: Array | float) -> Itinerary:
    """Into a branch, a long pause, back past a fork, into another branch, and so on."""
    routes, strides, rate = choose_routes(scene, rng, 40, 0.6), _strides(rng, times, speed), 1 / (times[1] - times[0])
    taken, legs, depths = [routes[0]], [0], [max(routes[0].length - rng.uniform(90, 170) * MM, _END)]

    def go(goal: float, pace: float) -> None:
        while len(depths) < len(times) and (goal - depths[-1]) * pace > 0:
            depths.append(max(depths[-1] + pace * strides[len(depths)], _END / 2))

    while len(depths) < len(times):
        route = taken[-1]
        go(min(depths[-1] + rng.uniform(80, 130) * MM, route.length - _END), 1)
        depths += depths[-1:] * round(rng.uniform(4, 9) * rate)
        wanted = depths[-1] - rng.uniform(20, 55) * MM
        branches = [other for other in routes if other.length - route.fork(other) > 2 * _END] or [route]
        onward = branches[np.argmin([abs(route.fork(other) - wanted) for other in branches])]
        go(max(min(route.fork(onward) - _END, wanted + 2 * _END), _END), -1.6)
        depths += depths[-1:] * round(rate)
        legs += [len(taken) - 1] * (len(depths) - len(legs) - round(rate / 2))
        taken.append(onward)
    legs += [len(taken) - 1] * len(times)
    return Itinerary(taken, np.array(legs[: len(times)]), np.array(depths[: len(times)]))


def _strides(rng: np.random.Generator, times: Array, speed: Array | float) -> Array:
    return speed * (1 + 0.8 * wander(rng, times, 7, 1)[:, 0]) * (times[1] - times[0])
