"""The airway's centreline, from scikit-image's skeleton of the lumen."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.voxels import voxelised
from endo_pose_nav.geometry.lines import lengths_along, resampled
from endo_pose_nav.geometry.poses import MM, Array, unit
from endo_pose_nav.support.errors import NavError

_SPUR = 1.3, 2.5 * MM  # an end shorter than so many radii at its fork, plus this, is a dent in the wall
_NONE = "The airway encloses no tube in which a centreline could be found."
_SPACING = 1 * MM
_SMOOTHING = 2.0  # voxels


class Piece(NamedTuple):
    """The line from one fork or end to the next."""

    parent: int  # an earlier piece, or -1
    points: Array  # the first is the parent's last


def centreline(scene: Scene) -> list[Piece]:
    """Pieces from the top of the trachea down. Parts that are not joined to the widest one are left out."""
    voxels = voxelised(scene)
    points, size = voxels.centres(np.argwhere(skeletonize(voxels.inside))), voxels.size
    if len(points) < 2:
        raise NavError(_NONE)
    radii = np.maximum(scene.clearance(points)[0], size / 4)
    a, b = KDTree(points).query_pairs(1.8 * size, output_type="ndarray").T
    costs = np.linalg.norm(points[a] - points[b], axis=1) / (radii[a] + radii[b])  # a loop opens where it is narrow
    graph = sparse.csgraph.minimum_spanning_tree(sparse.csr_matrix((costs, (a, b)), shape=(len(points),) * 2))
    _, parts = sparse.csgraph.connected_components(graph, directed=False)
    main = np.flatnonzero(parts == np.bincount(parts, radii**2).argmax())
    if len(main) < 2:
        raise NavError(_NONE)
    neighbours = dict(zip(main.tolist(), map(set, (graph + graph.T).tolil().rows[main]), strict=True))
    _prune(neighbours, points, radii)

    ends = [_walk(neighbours, node, *others) for node, others in neighbours.items() if len(others) == 1]
    trachea = max(ends, key=lambda line: np.sum(radii[line] ** 3))
    pieces: list[Piece] = []
    waiting = [(-1, trachea)]
    for parent, line in waiting:
        onward = sorted(neighbours[line[-1]] - {line[-2]})
        waiting += [(len(pieces), _walk(neighbours, line[-1], node)) for node in onward]
        pieces.append(Piece(parent, _finished(scene, points[line], opens=parent < 0, ends=not onward)))
    return pieces


def _walk(neighbours: dict[int, set[int]], start: int, second: int) -> list[int]:
    """From a node through a neighbour to the next fork or end."""
    line = [start, second]
    while len(neighbours[line[-1]]) == 2:
        line += neighbours[line[-1]] - {line[-2]}
    return line


def _prune(neighbours: dict[int, set[int]], points: Array, radii: Array) -> None:
    """The shortest spurs go first, so that of two at a tube's end the longer stays as that end."""

    def shortness(end: int) -> float:
        line = _walk(neighbours, end, *neighbours[end])
        reach = np.linalg.norm(points[end] - points[line[-1]]) + radii[end] / 2
        return float(reach / (_SPUR[0] * radii[line[-1]] + _SPUR[1])) if len(neighbours[line[-1]]) > 2 else np.inf

    for _ in range(3):
        for end in sorted((node for node, others in neighbours.items() if len(others) == 1), key=shortness):
            if shortness(end) < 1:
                *spur, fork = _walk(neighbours, end, *neighbours[end])
                neighbours[fork].remove(spur[-1])
                for node in spur:
                    del neighbours[node]


def _finished(scene: Scene, points: Array, *, opens: bool, ends: bool) -> Array:
    """Smooth between its ends, evenly spaced, and drawn out where thinning has eaten a tube's end."""
    pad = int(4 * _SMOOTHING)
    mirrored = np.pad(points, ((pad, pad), (0, 0)), mode="reflect", reflect_type="odd")
    points = ndimage.gaussian_filter1d(mirrored, _SMOOTHING, axis=0)[pad:-pad]
    if opens:  # where the scan cuts the trachea, the skeleton runs into a corner
        radii = scene.clearance(points)[0]
        points = _drawn_out(scene, points[(radii > 0.8 * np.median(radii)).argmax() :][::-1])[::-1]
    points = _drawn_out(scene, points) if ends else points
    along = lengths_along(points)
    even = np.linspace(0, along[-1], max(round(along[-1] / _SPACING), 1) + 1)
    return resampled(points, along, even)


def _drawn_out(scene: Scene, points: Array) -> Array:
    radius = scene.clearance(points[-1:])[0][0]
    further = points[-1] + unit(points[-1] - points[max(len(points) - 12, 0)]) * radius / 2
    return np.vstack([points, further]) if scene.distance_outside(further) < -radius / 3 else points
