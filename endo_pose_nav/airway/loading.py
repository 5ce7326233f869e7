"""Reading an airway's surface from a mesh or a mask. Inside the project it is in metres, LPS."""

from pathlib import Path

import numpy as np
from scipy import sparse

from endo_pose_nav.airway.meshes import read_mesh
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.errors import NavError

_MESHES = (".ply", ".stl", ".obj", ".vtk", ".vtp")
_MASKS = (".nii", ".nii.gz", ".nrrd", ".nhdr")
_ACROSS_MM = (15, 1000)
_ISLAND = 0.01  # of the triangles


def load_surface(config: AirwayConfig) -> Surface:
    """The airway that the configuration names."""
    path = config.file()
    if path.name.lower().endswith(_MASKS):
        from endo_pose_nav.airway.masks import mesh_mask  # its libraries take a second to import

        vertices, triangles = mesh_mask(path, config.segments)
        vertices = vertices * MM
    elif path.name.lower().endswith(_MESHES):
        vertices, triangles, is_ras = read_mesh(path)
        flip = -1 if config.space == "RAS" or (config.space == "auto" and is_ras) else 1
        vertices = vertices * (np.array([flip, flip, 1]) * (MM if config.units == "mm" else 1.0))
    else:
        raise NavError(f"The airway {path} is of no known kind. Known: {', '.join(_MESHES + _MASKS)}.")

    vertices, triangles = _without_islands(vertices, triangles)
    across = np.ptp(vertices, axis=0).max() / MM
    if not _ACROSS_MM[0] <= across <= _ACROSS_MM[1]:
        other = "metres, set airway.units=m" if config.units == "mm" else "millimetres, set airway.units=mm"
        raise NavError(f"{path} is {across:.3g} mm across, but an airway is 100 to 400 mm. If it is in {other}.")
    return Surface.facing_out(vertices, triangles)


def save_surface(surface: Surface, path: Path) -> None:
    """Write a mesh in millimetres, LPS."""
    import trimesh

    trimesh.Trimesh(surface.vertices / MM, surface.triangles, process=False).export(path)


def _without_islands(vertices: Array, triangles: Array) -> tuple[Array, Array]:
    """Specks that a segmentation leaves would show in the views. A mesh that is all patches is left as it is."""
    edges = triangles[:, [0, 0]].ravel(), triangles[:, 1:].ravel()
    graph = sparse.csr_matrix((np.ones(len(edges[0]), bool), edges), shape=(len(vertices),) * 2)
    count, parts = sparse.csgraph.connected_components(graph, directed=False)
    sizes = np.bincount(parts[triangles[:, 0]], minlength=count)
    kept = sizes[parts] > _ISLAND * len(triangles) * (sizes.max() > len(triangles) / 2)
    if kept.all():
        return vertices, triangles
    return vertices[kept], (kept.cumsum() - 1)[triangles[kept[triangles[:, 0]]]]
