"""Reading a segmentation as it stands: NIfTI, NRRD, MetaImage or DICOM SEG."""

import json
import logging
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import RAS_FROM_LPS, Array, rigid
from endo_pose_nav.support.errors import NavError, one_line
from endo_pose_nav.support.process import native_complaints

SUFFIXES = ".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".dcm"
_MOST_VOXELS = 1024 * 1024 * 1500
_MOST_BYTES = 4e9
_MOST_GROWTH = 1040  # deflate shrinks nothing further
_NIFTI_UNITS = {"meter": 1e3, "micron": 1e-3}  # in millimetres


class Segment(NamedTuple):
    """The voxels of one layer that have one value."""

    name: str
    layer: int
    label: int


class LabelMap(NamedTuple):
    """A grid of labels in the scan."""

    layers: Sequence[Array]  # each (z, y, x); segments that overlap are in different ones
    lps_from_index: Array  # 4 x 4 in millimetres, from (x, y, z); it may be sheared
    segments: list[Segment]  # those that the file names


def read_label_map(path: Path) -> LabelMap:
    """The kind follows from the name."""
    name = path.name.lower()
    read = _nifti if name.endswith((".nii", ".nii.gz")) else _dicom if name.endswith(".dcm") else _by_itk
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about fields that we do not use
            found = read(path)
    except NavError:
        raise
    except Exception as error:  # each format's parser fails in its own way
        cause = str(error).strip().splitlines()[-1:] or [one_line(error)]
        raise NavError(f"The mask {path} is unreadable: {cause[0][:300]}") from None
    if not abs(np.linalg.det(found.lps_from_index)) > 0:
        raise NavError(f"The mask {path} is unreadable: its voxels have no size.")
    return found._replace(segments=found.segments or _named_by_nnunet(path))


def not_a_mask(path: Path, what: str) -> NavError:
    """For the scan itself."""
    return NavError(
        f"{path} {what}, and is no segmentation. Segment the airway first, for example with "
        "`TotalSegmentator -i CT -o segments -ta lung_vessels`, and give the folder segments."
    )


def _refuse_large(path: Path, size: Sequence[int], layers: int, each: float, stored: float) -> None:
    """Before the memory is taken. `each` is the bytes of a voxel, and `stored` those on disk."""
    count = np.prod(size, dtype=float) * layers
    found = f"The mask {path} has {layers} layer(s) of {' x '.join(map(str, size))} voxels of {each:g} byte(s)"
    if len(size) != 3 or count > _MOST_VOXELS or count * each > _MOST_BYTES:
        raise NavError(f"{found}. It must be 3D, with at most 1024 x 1024 x 1500 voxels and 4 GB in all.")
    if count * each > _MOST_GROWTH * stored:
        raise NavError(f"{found}, which its {stored:,.0f} bytes cannot hold: it is cut off.")


def _by_itk(path: Path) -> LabelMap:
    import SimpleITK

    suffix, reader = path.suffix.lower(), SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("MetaImageIO" if suffix.startswith(".m") else "NrrdImageIO")
    files = list(path.parent.iterdir()) if suffix in (".nhdr", ".mhd") else [path]  # a header's voxels lie beside it
    with native_complaints() as complaints:
        reader.ReadImageInformation()
        each = SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        stored = sum(file.stat().st_size for file in files if file.is_file())
        _refuse_large(path, reader.GetSize(), reader.GetNumberOfComponents(), each, stored)
        image = reader.Execute()
        if text := re.search(r"^(MetaImage|Uncompress).*", complaints(), re.MULTILINE):  # for which it raises nothing
            raise ValueError(f"it is cut off or damaged ({text[0]}).")
    notes = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    numbers = sorted(int(found[1]) for key in notes if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    segments = [  # 3D Slicer's; before 4.11, each had a layer of its own
        Segment(notes[f"{key}Name"], int(notes.get(f"{key}Layer", n)), int(notes.get(f"{key}LabelValue", 1)))
        for n, key in enumerate(f"Segment{number}_" for number in numbers)
    ]
    voxels = np.asarray(_Owner(image, SimpleITK.GetArrayViewFromImage(image).__array_interface__))
    matrix = rigid(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin())
    return LabelMap(list(np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), 3, 0)), matrix, segments)


class _Owner:
    """Keeps an ITK image alive for as long as an array views its voxels, which spares a copy of gigabytes."""

    def __init__(self, image: Any, interface: dict[str, Any]) -> None:
        self._image, self.__array_interface__ = image, interface


def _nifti(path: Path) -> LabelMap:
    """By NiBabel, since ITK refuses a grid that is sheared, as by a tilted gantry."""
    import nibabel

    logging.getLogger("nibabel.global").disabled = True  # it reports the fields that it mends
    image: Any = nibabel.load(path, mmap=False)
    header, size = image.header, image.shape[:3]
    _refuse_large(path, size, int(np.prod(image.shape[3:])), header.get_data_dtype().itemsize, path.stat().st_size)
    # The choice between the two matrices is ITK's, so that the airway lies where 3D Slicer shows it.
    if header["sform_code"] == 1 or (header["sform_code"] and not header["qform_code"]):
        matrix = RAS_FROM_LPS @ header.get_sform()
    else:
        matrix = RAS_FROM_LPS @ header.get_qform() if header["qform_code"] else np.diag([*header.get_zooms()[:3], 1.0])
    matrix[:3] *= _NIFTI_UNITS.get(header.get_xyzt_units()[0], 1)
    table = b"".join(extension.content for extension in header.extensions).decode(errors="replace")
    named = re.findall(r'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)]]>', table)  # TotalSegmentator's
    voxels = np.asanyarray(image.dataobj).reshape(*size, -1, order="F").T
    return LabelMap(list(voxels), matrix, [Segment(name, 0, int(label)) for label, name in named])


def _named_by_nnunet(path: Path) -> list[Segment]:
    """nnU-Net copies its dataset.json beside its predictions."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        labels = json.loads(path.with_name("dataset.json").read_bytes())["labels"]
        return [Segment(name, 0, label) for name, label in labels.items() if isinstance(label, int) and label]
    return []


def _dicom(path: Path) -> LabelMap:
    """Each frame is one slice of one segment, or of all in a LABELMAP. Empty ones may be left out."""
    import pydicom

    file = pydicom.dcmread(path)
    if (modality := file.get("Modality")) != "SEG":
        raise not_a_mask(path, f"is a DICOM file of the modality {modality}, not SEG")
    frames, shared = file.PerFrameFunctionalGroupsSequence, file.SharedFunctionalGroupsSequence[0]

    def group(name: str, frame: Any = frames[0]) -> Any:
        return (frame.get(name) or shared[name].value)[0]

    across, down = np.reshape(group("PlaneOrientationSequence").ImageOrientationPatient, (2, 3)).astype(float)
    measures = group("PixelMeasuresSequence")
    corners = np.array([group("PlanePositionSequence", frame).ImagePositionPatient for frame in frames], float)
    heights = corners @ np.cross(across, down)
    first, last, gaps = corners[heights.argmin()], corners[heights.argmax()], np.diff(np.unique(heights.round(3)))
    if not len(gaps):
        raise NavError(f"The mask {path} has only one slice.")
    steps = (heights - heights.min()) / np.ptp(heights) * np.round(gaps / gaps.min()).sum()
    if np.abs(steps - steps.round()).max() > 0.1:
        raise NavError(f"The slices of {path} are unevenly spaced. Resample it, in 3D Slicer for example.")
    slices = steps.round().astype(int)
    axes = across * float(measures.PixelSpacing[1]), down * float(measures.PixelSpacing[0])

    is_one_layer = file.SegmentationType == "LABELMAP"
    numbers = {int(s.SegmentNumber): str(s.get("SegmentLabel", "")) for s in file.SegmentSequence if s.SegmentNumber}
    size = file.Columns, file.Rows, slices.max() + 1
    _refuse_large(path, (*size[:2], len(frames)), 1, file.BitsAllocated / 8, path.stat().st_size)
    _refuse_large(path, size, 1, 1 + is_one_layer, np.inf)  # the empty slices take no room on disk
    layers = [np.zeros(size[::-1], np.uint16 if is_one_layer else np.uint8)]
    segments: dict[int, int] = dict.fromkeys(numbers if is_one_layer else (), 0)  # the layer of each
    for frame, z, pixels in zip(frames, slices, file.pixel_array, strict=True):
        if is_one_layer:
            layers[0][z] = pixels
            continue
        number = int(group("SegmentIdentificationSequence", frame).ReferencedSegmentNumber)
        if segments.setdefault(number, len(segments)) == len(layers):
            layers.append(np.zeros(size[::-1], np.uint8))  # its pages take memory only once they are written
        layers[segments[number]][z][pixels > file.get("MaximumFractionalValue", 1) / 2] = min(number, 255)
    named = [Segment(numbers[n], layer, n if is_one_layer else min(n, 255)) for n, layer in segments.items()]
    return LabelMap(layers, rigid(np.column_stack([*axes, (last - first) / slices.max()]), first), named)
