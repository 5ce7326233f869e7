"""How a scope is driven through an airway."""

import numpy as np
from scipy import ndimage, sparse
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, rigid, unit
from endo_pose_nav.simulation.noise import wander

_SCOPE_RADIUS = 1.7 * MM
_WALL_MARGIN = 1.2 * MM
_RATE = 30  # Hz: of the knots between which the motion is interpolated


def choose_route(scene: Scene, rng: np.random.Generator) -> Array:
    """Points a millimetre apart, from the top of the trachea to a far place that a scope can reach."""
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
    path = [rng.choice(reached[reach >= 0.75 * reach.max()])]
    while path[-1] != top:
        path.append(previous[path[-1]])
    route = points[path[::-1]]
    along = np.append(0, np.linalg.norm(np.diff(route, axis=0), axis=1).cumsum())
    if along[-1] < 30 * MM:
        raise NavError(f"The airway's longest route is {along[-1] / MM:.0f} mm; a procedure needs 30 mm or more.")
    return ndimage.gaussian_filter1d(_sample(route, along, np.arange(0, along[-1], MM)), 3, axis=0, mode="nearest")


class Drive:
    """The camera's true pose over time: forward with pauses and short withdrawals, swaying and rolling."""

    def __init__(self, scene: Scene, rng: np.random.Generator, seconds: float, speed: float) -> None:
        route = choose_route(scene, rng)
        along = np.arange(len(route)) * MM
        times = np.arange(-1, seconds + 1, 1 / _RATE)
        travel = np.cumsum(speed * (1 + 0.8 * wander(rng, times, 7, 1)[:, 0])) / _RATE
        span = along[-1] - 16 * MM
        start = rng.uniform(0, 1) ** 2 * max(span - travel.max(), 0)
        depth = 8 * MM + span - np.abs((start + travel) % (2 * span) - span)  # turns back at either end
        depth = ndimage.gaussian_filter1d(depth, 0.3 * _RATE, mode="nearest")

        centre = _sample(route, along, depth)
        room = np.maximum(scene.clearance(centre)[0] - _WALL_MARGIN, 0)
        position = centre + 0.3 * room[:, None] * wander(rng, times, 6, 3)
        position = ndimage.gaussian_filter1d(scene.pushed_inside(position, _WALL_MARGIN), 4, axis=0, mode="nearest")

        forward = unit(_sample(route, along, depth + 9 * MM) - _sample(route, along, depth - 2 * MM))
        rotation = Rotation.align_vectors(forward[:1], [[0, 0, 1]])[0].as_matrix() @ exp([0, 0, rng.uniform(0, 7)])
        upright = []
        for heading in forward:  # carried along without twisting, as a scope's shaft is
            rotation = exp(np.cross(rotation[:, 2], heading)) @ rotation
            upright.append(rotation)
        sway = wander(rng, times, 5, 3) * [7, 7, 0] + wander(rng, times, 14, 3) * [0, 0, 25]
        poses = rigid((Rotation.from_matrix(upright) * Rotation.from_rotvec(sway * DEG)).as_matrix(), position)
        self._spline = CubicSpline(times, poses)

    def at(self, times: Array) -> Array:
        """`ct_from_camera` (n, 4, 4) at those times."""
        poses = self._spline(times)
        return rigid(Rotation.from_matrix(poses[:, :3, :3]).as_matrix(), poses[:, :3, 3])


def _sample(points: Array, along: Array, wanted: Array) -> Array:
    return np.column_stack([np.interp(wanted, along, coordinate) for coordinate in points.T])
