"""Meshing a segmentation of the airway."""

from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from skimage.measure import marching_cubes

from endo_pose_nav.airway.label_maps import read_label_map
from endo_pose_nav.airway.meshes import refuse_many
from endo_pose_nav.airway.segments import lumen_of
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import NavError

_MOST_IN_BOX = 400e6  # voxels in the box round the airway
_SMOOTHING = 0.8  # voxels: enough to remove the steps, which would show in the shading
_TAUBIN_ROUNDS = 20
_MARGIN = 4  # voxels


def mesh_mask(path: Path, segments: str = "") -> tuple[Array, Array]:
    """Vertices (mm, LPS) and triangles of the surface round those segments, or else round the airway's."""
    labels = read_label_map(path)
    voxels, matrix = lumen_of(labels, segments, path), labels.lps_from_index
    del labels  # which may be gigabytes
    extent = [np.flatnonzero(voxels.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    box = voxels[tuple(slice(e[0], e[-1] + 1) for e in extent)]
    if box.size > _MOST_IN_BOX:
        raise NavError(f"The marks in {path} span {box.size:,} voxels; the limit is {_MOST_IN_BOX:,.0f}.")
    inside = np.pad(box, _MARGIN)
    refuse_many(2 * sum(int(np.count_nonzero(np.diff(inside, axis=axis))) for axis in range(3)), path)
    smooth = ndimage.gaussian_filter(inside, _SMOOTHING, output=np.float32)
    if smooth.max() <= 0.5:
        raise NavError(f"The mask {path} marks only {inside.sum()} scattered voxels.")
    corners, triangles, _, _ = marching_cubes(smooth, 0.5)
    corners = _smoothed(corners, triangles)
    indices = (corners + [e[0] - _MARGIN for e in extent])[:, ::-1]
    return indices @ matrix[:3, :3].T + matrix[:3, 3], triangles


def _smoothed(vertices: Array, triangles: Array) -> Array:
    """Taubin's filter takes out what is left of the steps, and unlike more blur it spares thin walls and branches."""
    edges = triangles.ravel(), triangles[:, [1, 2, 0]].ravel()
    neighbours = sparse.csr_matrix((np.ones(len(edges[0])), edges), shape=(len(vertices),) * 2)
    mean = sparse.diags(1 / np.maximum(np.diff(neighbours.indptr), 1)) @ (neighbours > 0)
    for share in (0.5, -0.53) * _TAUBIN_ROUNDS:
        vertices = vertices + share * (mean @ vertices - vertices)
    return vertices
