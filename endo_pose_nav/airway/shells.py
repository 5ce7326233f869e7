"""The lumen of a model that is the solid round it, as a printed phantom's is."""

import numpy as np
from scipy import sparse

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array, unit

_RAYS = 32  # from each vertex
_SAMPLE = 500  # vertices that decide whether it is a solid
_SHUT_IN = 0.93  # of a vertex's rays; between two bronchi, seen from the tissue, fewer meet a wall
_HOLLOW = 0.1  # of the vertices
_NEAR_A_MOUTH = 0.6  # of the rays; a flat rim has none, and the inner wall right beside it half


def inner_wall(surface: Surface) -> Array | None:
    """Which triangles face a cavity, or None if the surface is a lumen's own.

    A solid's faces point out of its material. So its inner wall looks onto more wall in every direction, and its outer
    wall, like that of a lumen, mostly onto open space.
    """
    scene, every = Scene(surface, greedy=True), np.arange(len(surface.vertices))
    if np.mean(_enclosure(scene, every[:: 1 + len(every) // _SAMPLE]) > _SHUT_IN) < _HOLLOW:
        return None
    enclosure = np.concatenate([_enclosure(scene, part) for part in np.array_split(every, 1 + len(every) // 20_000)])
    kept = enclosure[surface.triangles].mean(axis=1) > _NEAR_A_MOUTH
    parts = connected_parts(len(every), surface.triangles[kept])[surface.triangles[:, 0]]
    shut_in = kept & (enclosure[surface.triangles[:, 0]] > _SHUT_IN)
    return kept & (parts == np.bincount(parts[shut_in]).argmax())


def connected_parts(vertices: int, triangles: Array) -> Array:
    """For each of so many vertices, the number of the part that it is in."""
    edges = triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel()
    graph = sparse.csr_matrix((np.ones(len(edges[0]), bool), edges), shape=(vertices,) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _enclosure(scene: Scene, rows: Array) -> Array:
    """The share of rays from the front of each of those vertices that meet the surface."""
    heights, turns = (np.arange(_RAYS) + 0.5) / _RAYS * 2 - 1, np.arange(_RAYS) * np.pi * (3 - 5**0.5)
    sphere = np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights]
    )
    normals = scene.surface.normals[rows, None]
    origins = scene.surface.vertices[rows, None] + 0.02 * MM * normals
    return (scene.locate(origins, unit(normals + 0.99 * sphere)).triangles >= 0).mean(axis=1)
