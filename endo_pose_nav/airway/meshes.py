"""Reading a mesh file as it stands, in its own units."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import NavError, one_line

MOST_TRIANGLES = 10_000_000
_MOST_BYTES = 50 * MOST_TRIANGLES + 84  # a binary STL of so many
_HEADER = 4096  # bytes


class Mesh(NamedTuple):
    """Triangles that share their vertices."""

    vertices: Array
    triangles: Array
    is_ras: bool  # whether 3D Slicer has tagged it so


def read_mesh(path: Path) -> Mesh:
    """PLY, STL, OBJ, or VTK's polygon data. Each format's libraries are imported only for it."""
    with path.open("rb") as file:
        header = file.read(_HEADER)
    declared = re.search(rb"element face (\d+)|NumberOfPolys=\"(\d+)", header)
    refuse_many(int(declared[1] or declared[2]) if declared else 0, path)
    if path.stat().st_size > _MOST_BYTES:
        raise NavError(f"The airway {path} is over the limit of 500 MB. Decimate it, or save it in a binary format.")
    try:
        vertices, triangles, space = (_by_vtk if path.suffix.lower() in (".vtk", ".vtp") else _by_trimesh)(path)
    except Exception as error:  # each format's parser fails in its own way
        raise NavError(f"The airway {path} is cut off or damaged: {one_line(error)[:200]}") from None
    refuse_many(len(triangles), path)
    if not len(triangles):
        raise NavError(f"The airway {path} has no triangles: it is empty, cut off, or only points.")
    if not np.isfinite(vertices).all() or not 0 <= triangles.min() <= triangles.max() < len(vertices):
        raise NavError(f"The airway {path} is damaged: its triangles name vertices that are absent or not finite.")
    if len(vertices) > 0.55 * len(triangles):  # unwelded, as STL is: smooth shading needs shared vertices
        from trimesh.grouping import unique_rows

        kept, rows = unique_rows(vertices)
        vertices, triangles = vertices[kept], rows[triangles]
    return Mesh(vertices, triangles, space == "RAS" or b"SPACE=RAS" in header)


def refuse_many(triangles: int, path: Path) -> None:
    """The limit for meshes, and for the surfaces of masks."""
    if triangles > MOST_TRIANGLES:
        raise NavError(f"The airway {path} has about {triangles:,} triangles; the limit is {MOST_TRIANGLES:,}.")


def _by_trimesh(path: Path) -> tuple[Array, Array, str]:
    """Not by Open3D or VTK, which hand back the part that they could read of a damaged file."""
    import trimesh

    mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
    return np.asarray(mesh.vertices), np.asarray(getattr(mesh, "faces", ())), ""


def _by_vtk(path: Path) -> tuple[Array, Array, str]:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(complaints := vtkStringOutputWindow())  # VTK raises nothing
    reader = vtkXMLPolyDataReader() if path.suffix.lower() == ".vtp" else vtkPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    if text := complaints.GetOutput().strip():
        raise ValueError(text.split("\n\n")[0].splitlines()[-1].rpartition("): ")[2])
    triangulation = vtkTriangleFilter()
    triangulation.SetInputData(reader.GetOutput())
    triangulation.Update()
    mesh, space = triangulation.GetOutput(), reader.GetOutput().GetFieldData().GetAbstractArray("SPACE")
    if not mesh.GetNumberOfPolys():
        return np.empty((0, 3)), np.empty((0, 3), int), ""
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(mesh.GetPoints().GetData()).astype(float), triangles, space.GetValue(0) if space else ""
