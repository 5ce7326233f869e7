"""Meshing a segmentation of the airway."""

import re
from pathlib import Path

import numpy as np
import SimpleITK
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from endo_pose_nav.airway.meshes import refuse_many
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import NavError, listing

_MOST_VOXELS = 1024 * 1024 * 1500
_MOST_BYTES = 4e9
_MOST_IN_BOX = 400e6  # voxels in the box round the airway
_AIRWAY = re.compile("airway|trachea|bronch", re.IGNORECASE)
_MOST_LABELS = 255
_SMOOTHING = 0.8  # voxels: enough to remove the steps, which would show in the shading
_TAUBIN_ROUNDS = 20
_MARGIN = 4  # voxels


def mesh_mask(path: Path, segments: str = "") -> tuple[Array, Array]:
    """Vertices (mm, LPS) and triangles of the surface around all non-zero voxels of a NIfTI or NRRD file.

    Of 3D Slicer's named segments, it takes those in the comma-separated list, or else the airway's.
    """
    image = _read(path)
    voxels = _chosen(image, segments, path)  # z, y, x
    lowest, highest = voxels.min(), voxels.max()
    if not 0 <= lowest <= highest <= _MOST_LABELS:
        raise NavError(f"{path} has values from {lowest} to {highest}, like a CT. Give the airway's segmentation.")
    if lowest == highest:
        raise NavError(f"The mask {path} is empty: every voxel is {lowest}.")

    threshold = min(highest / 2, 0.5)
    extent = [np.flatnonzero(voxels.max(axis=others) > threshold) for others in ((1, 2), (0, 2), (0, 1))]
    box = voxels[tuple(slice(e[0], e[-1] + 1) for e in extent)]
    if box.size > _MOST_IN_BOX:
        raise NavError(f"The marks in {path} span {box.size:,} voxels; the limit is {_MOST_IN_BOX:,.0f}.")
    inside = np.pad(box > threshold, _MARGIN)
    refuse_many(2 * sum(int(np.count_nonzero(np.diff(inside, axis=axis))) for axis in range(3)), path)
    smooth = ndimage.gaussian_filter(inside, _SMOOTHING, output=np.float32)
    if smooth.max() <= 0.5:
        raise NavError(f"The mask {path} marks only {inside.sum()} scattered voxels.")
    corners, triangles, _, _ = marching_cubes(smooth, 0.5)
    corners = _smoothed(corners, triangles)
    indices = (corners + [e[0] - _MARGIN for e in extent])[:, ::-1]
    return (indices * image.GetSpacing()) @ np.reshape(image.GetDirection(), (3, 3)).T + image.GetOrigin(), triangles


def _chosen(image: SimpleITK.Image, wanted: str, path: Path) -> Array:
    voxels = SimpleITK.GetArrayViewFromImage(image)
    notes = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    names = {key.removesuffix("Name"): name for key, name in notes.items() if re.fullmatch(r"Segment\d+_Name", key)}
    if len(names) < 2 and not wanted and voxels.ndim == 3:
        return voxels
    if not names:
        lacks = "for airway.segments to choose from" if wanted else f"to tell its {voxels.shape[3]} layers apart"
        raise NavError(f"The mask {path} has no named segments {lacks}.")
    asked = {name.strip() for name in wanted.split(",") if name.strip()} or _airway_among(set(names.values()))
    if not asked or asked - set(names.values()):
        raise NavError(f"The mask {path} has the segments {listing(names.values())}. Name some in airway.segments.")
    layers, inside = voxels.reshape(*voxels.shape[:3], -1), np.zeros(voxels.shape[:3], bool)
    for n, (key, name) in enumerate(sorted(names.items(), key=lambda item: int(item[0][7:-1]))):
        if name in asked:  # before Slicer 4.11, each segment had a layer of its own
            inside |= layers[..., int(notes.get(f"{key}Layer", n))] == int(notes.get(f"{key}LabelValue", 1))
    return inside.view(np.uint8)


def _airway_among(names: set[str]) -> set[str]:
    """All if all are parts of it, or the one that is plainly the whole. A lobe's name could mean the lung."""
    if len(names) == 1 or all(map(_AIRWAY.search, names)):
        return names
    return {name for name in names if re.fullmatch("airways?( tree)?|bronchial tree", name, re.IGNORECASE)}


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
    reader.SetImageIO("NiftiImageIO" if ".nii" in "".join(path.suffixes[-2:]).lower() else "NrrdImageIO")
    try:
        reader.ReadImageInformation()
        size, layers = reader.GetSize(), reader.GetNumberOfComponents()
        count = np.prod(size, dtype=float) * layers
        each = SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        if len(size) != 3 or count > _MOST_VOXELS or count * each > _MOST_BYTES:
            raise NavError(
                f"The mask {path} has {layers} layer(s) of {' x '.join(map(str, size))} voxels of {each} byte(s). "
                "It must be 3D, with at most 1024 x 1024 x 1500 voxels and 4 GB in all."
            )
        return reader.Execute()
    except RuntimeError as error:
        raise NavError(f"The mask {path} is unreadable: {str(error).strip().splitlines()[-1]}") from None
