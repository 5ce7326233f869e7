"""Rigid transforms in ITK's files, .tfm, .h5 and .mat: millimetres and LPS.

Such a file holds the map that resampling needs, from the fixed space to the moving one. So a registration of the
tracker to the scan stands in it as `tracker_from_ct`, which is also how 3D Slicer saves a TrackerToCT transform.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import SimpleITK
from scipy.spatial.transform import Rotation

from endo_pose_nav.geometry.poses import MM, Array, inverse, rigid
from endo_pose_nav.support.errors import NavError, existing
from endo_pose_nav.support.files import read_text
from endo_pose_nav.support.process import native_complaints

BINARY = ".h5", ".hdf5", ".mat"
_RIGID = 0.002  # how far the matrix may stretch, for rounding


class ItkRegistration(NamedTuple):
    """What a file holds. Only one that we wrote has the last two, in comments."""

    ct_from_tracker: Array  # of the tracker's numbers as they lie in the file
    tracker_space: str = ""
    airway_hash: str = ""


def read_registration(path: Path) -> ItkRegistration:
    """From a file of any of the three kinds."""
    if (suffix := path.suffix.lower()) in BINARY:
        text, content = "", existing(path, "transform").read_bytes()
    else:
        text = "".join(line.strip() + "\n" for line in read_text(path, "transform").splitlines())
        suffix, content = ".tfm", text.encode()
    with TemporaryDirectory() as scratch, native_complaints():
        # ITK trips over a byte order mark, stray blanks and the name's case.
        (clean := Path(scratch, f"clean{suffix}")).write_bytes(content)
        try:
            transform = SimpleITK.ReadTransform(str(clean))
        except RuntimeError:
            raise NavError(
                f"{path} is no ITK transform file, with a Transform and its whole Parameters and FixedParameters."
            ) from None
    notes = dict(re.findall(r"^# (tracker_space|airway_hash) (\w+)$", text, re.MULTILINE))
    return ItkRegistration(inverse(_rigid(transform, path)), **notes)


def _rigid(transform: SimpleITK.Transform, path: Path) -> Array:
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise NavError(f"{path} holds a {transform.GetName()}, but a registration is a rigid transform in 3D.")
    origin, *axes = np.array([transform.TransformPoint(point) for point in np.eye(4, 3, -1).tolist()])
    matrix = np.transpose(axes - origin)
    stretches = np.linalg.svd(np.nan_to_num(matrix), compute_uv=False)
    if not np.isfinite(origin).all() or np.abs(stretches - 1).max() > _RIGID or np.linalg.det(matrix) < 0:
        raise NavError(
            f"{path} stretches by {stretches.min():.3f} to {stretches.max():.3f} or mirrors, but must be rigid."
        )
    return rigid(Rotation.from_matrix(matrix).as_matrix(), origin * MM)


def tfm_text(registration: ItkRegistration) -> str:
    """A file's content."""
    back = inverse(registration.ct_from_tracker)
    notes = "".join(f"# {key} {value}\n" for key in registration._fields[1:] if (value := getattr(registration, key)))
    numbers = " ".join(f"{x:.12g}" for x in (*back[:3, :3].ravel(), *back[:3, 3] / MM))
    return (
        f"#Insight Transform File V1.0\n{notes}#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {numbers}\nFixedParameters: 0 0 0\n"
    )
