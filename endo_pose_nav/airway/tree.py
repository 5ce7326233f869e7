"""The airway as a tree of branches."""

import io
import logging
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from zipfile import BadZipFile

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import Array, unit
from endo_pose_nav.support.files import cache_folder, replace_file

_METHOD = 1  # in the cache's file names; raise it when the same airway would give another tree
_NEIGHBOURS = 24
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes a millimetre apart along the centreline, each after its parent, from the top of the trachea."""

    points: Array  # (n, 3)
    parents: Array  # (n,) -1 for the first
    radii: Array  # (n,) of the largest ball that fits
    depths: Array  # (n,) along the centreline from the first
    branches: Array  # (n,) a branch runs from one fork to the next, and holds the fork at its end
    generations: Array  # for each branch: 0 for the trachea
    names: Array  # for each branch: empty where in doubt

    @cached_property
    def index(self) -> KDTree:
        """Of the points."""
        return KDTree(self.points)

    @cached_property
    def headings(self) -> Array:
        """The direction (n, 3) in which a scope arrives at each node."""
        behind = np.arange(len(self.points))
        for _ in range(4):
            behind = np.maximum(self.parents[behind], 0)
        headings = unit(self.points - self.points[behind])
        headings[0] = headings[1]
        return headings

    @cached_property
    def to_fork(self) -> Array:
        """For each node, the way along the centreline to the nearest fork."""
        count = len(self.points)
        links = sparse.csr_matrix(
            (self.depths[1:] - self.depths[self.parents[1:]], (np.arange(1, count), self.parents[1:])), (count, count)
        )
        forks = np.flatnonzero(np.bincount(self.parents[1:]) > 1)
        return sparse.csgraph.dijkstra(links, False, forks, min_only=True) if len(forks) else np.full(count, np.inf)

    def nearest(self, point: Array) -> int:
        """The node in whose ball a point lies deepest. A narrow neighbour's may be nearer, but beyond a wall."""
        distances, nodes = self.index.query(point, min(_NEIGHBOURS, len(self.points)))
        return int(nodes[np.argmin(distances - self.radii[nodes])])

    def way_to(self, node: int) -> Array:
        """The nodes from the first to that one."""
        way = [node]
        while way[-1]:
            way.append(self.parents[way[-1]])
        return np.array(way[::-1])

    def describe(self, branch: int) -> str:
        """A branch, for people."""
        number = f"branch {branch}, generation {self.generations[branch]}"
        return f"{self.names[branch]} ({number})" if self.names[branch] else number


def tree_of(scene: Scene) -> Tree:
    """From the user's cache, if this airway has been seen before."""
    path = cache_folder() / f"tree-{_METHOD}-{scene.surface.hash}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as arrays:
        return Tree(**arrays)
    _log.warning("Finding the airway's centreline, which takes some seconds the first time ...")
    tree, content = _grown(scene), io.BytesIO()
    np.savez(content, **{field.name: getattr(tree, field.name) for field in fields(tree)})
    with suppress(OSError):
        replace_file(path, content.getvalue())
    return tree


def _grown(scene: Scene) -> Tree:
    from endo_pose_nav.airway.anatomy import names_of
    from endo_pose_nav.airway.centreline import centreline  # scikit-image is slow to import

    pieces = centreline(scene)
    names = names_of(pieces)
    points, parents, depths, branches = [pieces[0].points[0]], [-1], [0.0], [0]
    lasts: list[int] = []
    generations: list[int] = []
    for number, (parent, line) in enumerate(pieces):
        node = lasts[parent] if number else 0
        for point in line[1:]:
            depths.append(depths[node] + float(np.linalg.norm(point - points[node])))
            points.append(point)
            parents.append(node)
            branches.append(number)
            node = len(points) - 1
        lasts.append(node)
        goes_on = names[number] == names[parent] and not names[number].endswith("lobe") and names[number]
        generations.append(generations[parent] + (not goes_on) if number else 0)
    radii = np.maximum(scene.clearance(np.array(points))[0], 0)
    return Tree(*map(np.array, (points, parents, radii, depths, branches, generations, names)))
