"""Segmentations as their makers write them, and solids round a lumen."""

import json

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
import trimesh
from balls import CENTRE, assert_is_the_ball, mask
from pydicom.dataset import Dataset, FileMetaDataset
from scipy import ndimage
from skimage.measure import marching_cubes

from endo_pose_nav.airway.label_maps import read_label_map
from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.support.errors import NavError

NEAR = {"tolerance": 0.3}


def load(path, **settings):
    return load_surface(AirwayConfig(path=str(path), **settings))


def labelled(path, names=None):
    """The ball is label 16, its wall 2, and a block in the corner 10. The names go in as TotalSegmentator puts them."""
    image = nibabel.load(mask(path, inside=16))
    voxels = np.asarray(image.dataobj).copy()
    voxels[ndimage.binary_dilation(voxels, iterations=2) & (voxels == 0)] = 2
    voxels[:6, :6, :6] = 10
    image = nibabel.Nifti1Image(voxels, image.affine)
    if names:
        table = "".join(
            f'<Label Key="{key}" Red="1" Alpha="1"><![CDATA[{name}]]></Label>\n' for key, name in names.items()
        )
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, f"<LabelTable>{table}</LabelTable>".encode()))
    nibabel.save(image, path)
    return path


def test_unnamed_labels_are_listed_and_can_be_chosen(tmp_path):
    path = labelled(tmp_path / "a.nii.gz")
    with pytest.raises(NavError, match=r"10 \(0\.05\d* ml\), 16 \(4\.\d+ ml\), 2 .*not plain.*airway\.segments"):
        load(path)
    with pytest.raises(NavError, match="do not include all of '16, 17'"):
        load(path, segments="16, 17")
    for segments in (16, "16", [16], "11-40"):
        assert_is_the_ball(path, segments=segments, **NEAR)


@pytest.mark.parametrize(
    "names",
    [
        {16: "trachea", 2: "heart", 10: "lung_upper_lobe_left"},
        {16: "lung_airways", 2: "lung_airways_wall", 10: "lung_arteries"},
        {16: "lung_trachea_bronchia", 2: "lung_vessels", 10: "lung_vessels"},
    ],
)
def test_totalsegmentators_and_nnunets_names_are_followed(tmp_path, names):
    assert_is_the_ball(labelled(tmp_path / "a.nii.gz", names), **NEAR)
    labels = {"background": 0} | {name: label for label, name in names.items()}
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    if len(labels) == 4:
        assert_is_the_ball(labelled(tmp_path / "b.nii.gz"), **NEAR)


def test_a_name_that_may_be_a_part_of_the_lumen_is_not_guessed(tmp_path):
    with pytest.raises(NavError, match=r"RUL = 10.*not plain"):
        load(labelled(tmp_path / "a.nii.gz", {16: "trachea", 2: "wall", 10: "RUL"}))


def test_totalsegmentators_folder_and_probabilities(tmp_path):
    image = SimpleITK.ReadImage(str(mask(tmp_path / "lung_airways_wall.nii.gz")), SimpleITK.sitkFloat32)
    SimpleITK.WriteImage(SimpleITK.DiscreteGaussian(image, 0.2), str(tmp_path / "lung_airways.nii.gz"))
    assert_is_the_ball(tmp_path, **NEAR)


def test_a_lung_is_no_airway(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.pad(np.ones((20,) * 3, "u1"), 2), np.diag([5, 5, 5, 1])), tmp_path / "a.nii")
    with pytest.raises(NavError, match="1000 ml is more like lung"):
        load(tmp_path / "a.nii")


@pytest.mark.parametrize("codes", [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (2, 1), (1, 2), (1, 4)])
@pytest.mark.parametrize("unit", ["mm", "meter"])
def test_a_nifti_lies_where_itk_puts_it(tmp_path, codes, unit):
    image = nibabel.Nifti1Image(np.ones((4, 5, 6), "u1"), None)
    image.header.set_qform(nibabel.affines.from_matvec(np.diag([-1.0, 2, 3]), [5, 6, 7]), codes[0])
    image.header.set_sform(nibabel.affines.from_matvec(np.diag([1.0, -2, 3]), [8, 9, 1]), codes[1])
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path := tmp_path / "a.nii")
    expected = SimpleITK.ReadImage(str(path)).TransformIndexToPhysicalPoint((1, 2, 3))
    assert (read_label_map(path).lps_from_index @ [1, 2, 3, 1])[:3] == pytest.approx(expected, rel=1e-5)


def test_a_sheared_nifti(tmp_path):
    affine = nibabel.affines.from_matvec([[-0.6, 0, 0], [0, -0.6, 0.1], [0, 0, 0.7]], [-10, 35, 85])
    points = nibabel.affines.apply_affine(affine, np.indices((70, 60, 45)).transpose(1, 2, 3, 0)) * [-1, -1, 1]
    voxels = np.linalg.norm(points - CENTRE, axis=-1) < 10
    nibabel.save(nibabel.Nifti1Image(voxels.astype("u1")[..., None], affine), tmp_path / "a.nii.gz")
    assert_is_the_ball(tmp_path / "a.nii.gz", **NEAR)


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.nii", "a.nii.gz"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_mask_that_is_cut_off_is_never_read_in_part(tmp_path, capfd, name, compressed):
    SimpleITK.WriteImage(SimpleITK.ReadImage(str(mask(tmp_path / "b.nrrd"))), str(path := tmp_path / name), compressed)
    assert_is_the_ball(path, **NEAR)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(NavError, match=r"unreadable|cut off"):
        load(path)
    assert capfd.readouterr() == ("", "")


def item(**fields):
    found = Dataset()
    found.update(fields)
    return [found]


def dicom(path, kind, modality="SEG"):
    """The ball, and a nodule that overlaps it, with empty slices left out and the others from the top down."""
    across, down, origin = np.array([0, 1, 0]), np.array([1, 0, 0]), CENTRE - [15, 14, 0]
    plane = origin + np.arange(47)[:, None, None] * 0.6 * down + np.arange(57)[:, None] * 0.5 * across
    frames, groups = [], []
    for number, centre, radius in ((2, CENTRE, 10), (1, CENTRE + np.array([0, 0, 30]), 3)):
        for z in np.arange(50.3, -20, -0.8):
            if (inside := np.linalg.norm(plane + np.array([0, 0, z]) - centre, axis=-1) < radius).any():
                frames.append(inside * {"BINARY": 1, "FRACTIONAL": 200, "LABELMAP": number}[kind])
                corner = item(ImagePositionPatient=(origin + np.array([0, 0, z])).round(4).tolist())
                groups += item(
                    PlanePositionSequence=corner, SegmentIdentificationSequence=item(ReferencedSegmentNumber=number)
                )
    bits, pixels = 1 if kind == "BINARY" else 8, np.array(frames, "u1")
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[*across.tolist(), *down.tolist()]),
        PixelMeasuresSequence=item(PixelSpacing=[0.6, 0.5]),
    )
    (file,) = item(
        Modality=modality, SOPClassUID=pydicom.uid.SegmentationStorage, SOPInstanceUID="1.2", SegmentationType=kind,
        Rows=47, Columns=57, NumberOfFrames=len(frames), SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=bits, BitsStored=bits, PixelRepresentation=0,
        SegmentSequence=item(SegmentNumber=1, SegmentLabel="Nodule") + item(SegmentNumber=2, SegmentLabel="Bronchus"),
        SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=groups,
        PixelData=pydicom.pixels.pack_bits(pixels) if bits == 1 else pixels.tobytes(),
        **{"MaximumFractionalValue": 255} if kind == "FRACTIONAL" else {},
    )  # fmt: skip
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_seg(tmp_path, kind):
    assert_is_the_ball(dicom(tmp_path / "a.dcm", kind), **NEAR)


def test_a_ct_in_any_form_gets_the_command_that_segments_it(tmp_path):
    ct = np.random.default_rng(0).integers(0, 3000, (30, 30, 30)).astype("i2")
    for name, voxels in (("a.mha", ct), ("b.nii.gz", ct - 1024)):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels), str(tmp_path / name))
    slices = [dicom(tmp_path / f"{n}.dcm", "BINARY", "CT") for n in range(2)]
    for path in (tmp_path / "a.mha", tmp_path / "b.nii.gz", slices[0], tmp_path):
        with pytest.raises(NavError, match=r"CT.*`TotalSegmentator -i CT -o segments -ta lung_vessels`"):
            load(path)


@pytest.mark.parametrize("wall", [1.2, 4, 99])
@pytest.mark.parametrize("mouths", [0, 1, 3])
def test_a_printed_phantom_gives_its_lumen(tmp_path, wall, mouths):
    """A fork, in a thin wall, a thick one or a block; closed, open at the top, or open at every end."""
    points = np.indices((110, 50, 130)).transpose(1, 2, 3, 0) * 0.6 - [33, 15, 40]
    ends = np.array(
        [
            [0, 0, 50 if mouths else 25],
            *([[20, 0, -50], [-20, 0, -50]] if mouths == 3 else [[12, 0, -30], [-12, 0, -30]]),
        ]
    )
    shares = np.clip(points @ ends.T / np.square(ends).sum(axis=1), 0, 1)
    outside = (np.linalg.norm(points[..., None, :] - shares[..., None] * ends, axis=-1) - [7, 4.5, 4.5]).min(axis=-1)
    vertices, triangles, *_ = marching_cubes(np.pad(np.minimum(outside, wall - outside), 1, constant_values=-1), 0)
    trimesh.Trimesh((vertices - 1) * 0.6 - [33, 15, 40], triangles).export(tmp_path / "a.stl")
    scene = Scene(load(tmp_path / "a.stl"))
    probes = np.array([[0, 0, 15], [8, 0, -20], [-8, 0, -20], [7.6, 0, 15], [0, 12, 15]])
    assert scene.clearance(probes * MM)[0] / MM == pytest.approx([7, 4.5, 4.5, -0.6, -5], abs=0.15)
