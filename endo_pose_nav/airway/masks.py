"""Meshing a segmentation of the airway."""

from pathlib import Path

import numpy as np
import SimpleITK
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.poses import Array

_MOST_VOXELS = 1024 * 1024 * 1500
_MOST_LABELS = 255
_SMOOTHING = 0.8  # voxels: enough to remove the steps, which would show in the shading
_TAUBIN_ROUNDS = 20
_MARGIN = 4  # voxels


def mesh_mask(path: Path) -> tuple[Array, Array]:
    """Vertices (mm, LPS) and triangles of the surface around all non-zero voxels of a NIfTI or NRRD file."""
    image = _read(path)
    voxels = SimpleITK.GetArrayViewFromImage(image)  # z, y, x
    lowest, highest = voxels.min(), voxels.max()
    if not 0 <= lowest <= highest <= _MOST_LABELS:
        raise NavError(f"{path} has values from {lowest} to {highest}, like a CT. Give the airway's segmentation.")
    if lowest == highest:
        raise NavError(f"The mask {path} is empty: every voxel is {lowest}.")

    threshold = min(highest / 2, 0.5)
    extent = [np.flatnonzero(voxels.max(axis=others) > threshold) for others in ((1, 2), (0, 2), (0, 1))]
    inside = np.pad(voxels[tuple(slice(e[0], e[-1] + 1) for e in extent)] > threshold, _MARGIN)
    smooth = ndimage.gaussian_filter(inside, _SMOOTHING, output=np.float32)
    if smooth.max() <= 0.5:
        raise NavError(f"The mask {path} marks only {inside.sum()} scattered voxels.")
    corners, triangles, _, _ = marching_cubes(smooth, 0.5)
    corners = _smoothed(corners, triangles)
    indices = (corners + [e[0] - _MARGIN for e in extent])[:, ::-1]
    return (indices * image.GetSpacing()) @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin(), triangles


def _smoothed(vertices: Array, triangles: Array) -> Array:
    """Taubin's filter takes out what is left of the steps, and unlike more blur it spares thin walls and branches."""
    edges = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
    neighbours = sparse.csr_matrix((np.ones(len(edges[0])), edges), shape=(len(vertices),) * 2)
    mean = sparse.diags(1 / np.maximum(np.diff(neighbours.indptr), 1)) @ (neighbours > 0)
    for share in (0.5, -0.53) * _TAUBIN_ROUNDS:
        vertices = vertices + share * (mean @ vertices - vertices)
    return vertices


def _read(path: Path) -> SimpleITK.Image:
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size, layers = reader.GetSize(), reader.GetNumberOfComponents()
        if len(size) != 3 or layers != 1 or np.prod(size, dtype=float) > _MOST_VOXELS:
            raise NavError(
                f"The mask {path} has {layers} layer(s) of {' x '.join(map(str, size))} voxels. "
                "It must be one 3D layer of at most 1024 x 1024 x 1500."
            )
        return reader.Execute()
    except RuntimeError as error:
        raise NavError(f"The mask {path} is unreadable: {str(error).strip().splitlines()[-1]}") from None
