"""Meshing a segmentation of the airway."""

from pathlib import Path

import numpy as np
import SimpleITK
from scipy import ndimage
from skimage.measure import marching_cubes

from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.poses import Array

_MOST_VOXELS = 1024 * 1024 * 1500
_MOST_LABELS = 255
_SMOOTHING = 0.8  # voxels: enough to remove the steps, which would show in the shading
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
    indices = (corners + [e[0] - _MARGIN for e in extent])[:, ::-1]
    return (indices * image.GetSpacing()) @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin(), triangles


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
