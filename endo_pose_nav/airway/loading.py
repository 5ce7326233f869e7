"""Reading an airway's surface from a mesh or a mask. Inside the project it is in metres, LPS."""

from pathlib import Path

import numpy as np
import trimesh

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config import AirwayConfig
from endo_pose_nav.errors import NavError, one_line
from endo_pose_nav.geometry.poses import MM, Array

_MESHES = (".ply", ".stl", ".obj")
_MASKS = (".nii", ".nii.gz", ".nrrd", ".nhdr")
_ACROSS_MM = (15, 1000)


def load_surface(config: AirwayConfig) -> Surface:
    """The airway that the configuration names."""
    path = config.file()
    if path.name.lower().endswith(_MASKS):
        from endo_pose_nav.airway.masks import mesh_mask  # its libraries take a second to import

        vertices, triangles = mesh_mask(path)
        vertices = vertices * MM
    elif path.name.lower().endswith(_MESHES):
        vertices, triangles = _read_mesh(path, config)
    else:
        raise NavError(f"The airway {path} is of no known kind. Known: {', '.join(_MESHES + _MASKS)}.")

    across = np.ptp(vertices, axis=0).max() / MM
    if not _ACROSS_MM[0] <= across <= _ACROSS_MM[1]:
        other = "metres, set airway.units=m" if config.units == "mm" else "millimetres, set airway.units=mm"
        raise NavError(f"{path} is {across:.3g} mm across, but an airway is 100 to 400 mm. If it is in {other}.")
    return Surface.facing_out(vertices, triangles)


def save_surface(surface: Surface, path: Path) -> None:
    """Write a mesh in millimetres, LPS."""
    trimesh.Trimesh(surface.vertices / MM, surface.triangles, process=False).export(path)


def _read_mesh(path: Path, config: AirwayConfig) -> tuple[Array, Array]:
    try:  # not with Open3D, which hands back the part that it could read of a damaged file
        mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
    except Exception as error:  # each format's parser fails in its own way
        raise NavError(f"The airway {path} is cut off or damaged: {one_line(error)}") from None
    if not len(getattr(mesh, "faces", ())):
        raise NavError(f"The airway {path} has no triangles: it is empty, cut off, or only points.")
    if not np.isfinite(mesh.vertices).all() or not 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices):
        raise NavError(f"The airway {path} is damaged: its triangles name vertices that are absent or not finite.")
    if len(mesh.vertices) > len(mesh.faces):  # unwelded, as STL is: smooth shading needs shared vertices
        mesh.merge_vertices(merge_tex=True, merge_norm=True)
    with path.open("rb") as file:
        tagged_ras = b"SPACE=RAS" in file.read(512)  # 3D Slicer's comment in the header
    flip = -1 if config.space == "RAS" or (config.space == "auto" and tagged_ras) else 1
    scale = np.array([flip, flip, 1]) * (MM if config.units == "mm" else 1.0)
    return np.asarray(mesh.vertices) * scale, np.asarray(mesh.faces)
