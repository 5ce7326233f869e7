"""Reading an airway's surface from a mesh or a mask. Inside the project it is in metres, LPS."""

import logging
from pathlib import Path

import numpy as np

from endo_pose_nav.airway.label_maps import SUFFIXES, not_a_mask
from endo_pose_nav.airway.meshes import read_mesh
from endo_pose_nav.airway.shells import connected_parts, inner_wall
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.errors import NavError, existing

_MESHES = (".ply", ".stl", ".obj", ".vtk", ".vtp")
_TOTAL_SEGMENTATOR = "lung_airways", "lung_trachea_bronchia", "trachea"  # its files that hold a lumen, best first
_ACROSS_MM = (15, 1000)
_ISLAND = 0.01  # of the triangles
_log = logging.getLogger(__name__)


def load_surface(config: AirwayConfig) -> Surface:
    """The airway that the configuration names."""
    path = _file_in(config.file())
    if path.name.lower().endswith(SUFFIXES):
        from endo_pose_nav.airway.masks import mesh_mask  # its libraries take a second to import

        vertices, triangles = mesh_mask(path, config.segments)
        vertices = vertices * MM
    elif path.name.lower().endswith(_MESHES):
        vertices, triangles, is_ras = read_mesh(path)
        flip = -1 if config.space == "RAS" or (config.space == "auto" and is_ras) else 1
        vertices = vertices * (np.array([flip, flip, 1]) * (MM if config.units == "mm" else 1.0))
    else:
        raise NavError(f"The airway {path} is of no known kind. Known: {', '.join(_MESHES + SUFFIXES)}.")

    vertices, triangles = _without_islands(vertices, triangles)
    across = np.ptp(vertices, axis=0).max() / MM
    if not _ACROSS_MM[0] <= across <= _ACROSS_MM[1]:
        other = "metres, set airway.units=m" if config.units == "mm" else "millimetres, set airway.units=mm"
        raise NavError(f"{path} is {across:.3g} mm across, but an airway is 100 to 400 mm. If it is in {other}.")
    surface = Surface.facing_out(vertices, triangles)
    if (inner := inner_wall(surface)) is None:
        return surface
    _log.warning("%s is a solid round the airway, as a printed phantom's model is. Its inner wall is used.", path)
    used, renumbered = np.unique(surface.triangles[inner], return_inverse=True)
    return Surface.facing_out(surface.vertices[used], renumbered.reshape(-1, 3))


def save_surface(surface: Surface, path: Path) -> None:
    """Write a mesh in millimetres, LPS."""
    import trimesh

    trimesh.Trimesh(surface.vertices / MM, surface.triangles, process=False).export(path)


def _file_in(path: Path) -> Path:
    """TotalSegmentator writes a folder, with a mask for each structure."""
    if path.is_dir() and len(list(path.glob("*.[dD][cC][mM]"))) > 1:
        raise not_a_mask(path, "is a series of DICOM files, as a CT is")
    masks = [file for name in _TOTAL_SEGMENTATOR if (file := path / f"{name}.nii.gz").is_file()]
    return masks[0] if masks else existing(path, "airway")


def _without_islands(vertices: Array, triangles: Array) -> tuple[Array, Array]:
    """Specks that a segmentation leaves would show in the views. A mesh that is all patches is left as it is."""
    parts = connected_parts(len(vertices), triangles)
    sizes = np.bincount(parts[triangles[:, 0]], minlength=parts.max() + 1)
    kept = sizes[parts] > _ISLAND * len(triangles) * (sizes.max() > len(triangles) / 2)
    if kept.all():
        return vertices, triangles
    return vertices[kept], (kept.cumsum() - 1)[triangles[kept[triangles[:, 0]]]]
