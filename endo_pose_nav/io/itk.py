"""Rigid transforms in ITK's .tfm files: millimetres and LPS.

Such a file holds the map that resampling needs, from the fixed space to the moving one. So a registration of the
tracker to the scan stands in it as `tracker_from_ct`, which is also how 3D Slicer saves a TrackerToCT transform.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK
from scipy.spatial.transform import Rotation

from endo_pose_nav.geometry.poses import MM, Array, inverse, rigid
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import read_text

_RIGID = 0.002  # how far the matrix may stretch, for rounding


def read_tfm(path: Path) -> Array:
    """`ct_from_tracker`."""
    lines = [line.strip() for line in read_text(path, "transform").splitlines()]
    with TemporaryDirectory() as scratch:  # ITK trips over a byte order mark, stray blanks and the name's case
        (clean := Path(scratch, "clean.tfm")).write_text("\n".join(lines) + "\n", encoding="utf-8")
        try:
            transform = SimpleITK.ReadTransform(str(clean))
        except RuntimeError:
            raise NavError(
                f"{path} is no ITK transform file, with a Transform line and its whole Parameters and FixedParameters."
            ) from None
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise NavError(f"{path} holds a {transform.GetName()}, but a registration is a rigid transform in 3D.")
    origin, *axes = np.array([transform.TransformPoint(point) for point in np.eye(4, 3, -1).tolist()])
    matrix = np.transpose(axes - origin)
    stretches = np.linalg.svd(np.nan_to_num(matrix), compute_uv=False)
    if not np.isfinite(origin).all() or np.abs(stretches - 1).max() > _RIGID or np.linalg.det(matrix) < 0:
        raise NavError(
            f"{path} stretches by {stretches.min():.3f} to {stretches.max():.3f} or mirrors, but must be rigid."
        )
    return inverse(rigid(Rotation.from_matrix(matrix).as_matrix(), origin * MM))


def tfm_text(ct_from_tracker: Array) -> str:
    """A file's content."""
    back = inverse(ct_from_tracker)
    numbers = " ".join(f"{x:.12g}" for x in (*back[:3, :3].ravel(), *back[:3, 3] / MM))
    return (
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0 0\n"
    )
