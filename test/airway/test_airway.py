import numpy as np
import open3d as o3d
import pytest
import SimpleITK
import trimesh
from balls import CENTRE, assert_is_the_ball, mask
from vtkmodules import vtkCommonCore, vtkFiltersCore, vtkFiltersSources, vtkIOLegacy, vtkIOXML

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, rigid
from endo_pose_nav.support.errors import NavError


def ball(path, *, scale=1.0, inward=False):
    """A ball of radius 10 mm round CENTRE."""
    mesh = o3d.geometry.TriangleMesh.create_sphere(10, 40).translate(CENTRE).scale(scale, [0, 0, 0])
    if inward:
        mesh.triangles = o3d.utility.Vector3iVector(np.asarray(mesh.triangles)[:, ::-1].copy())
    o3d.io.write_triangle_mesh(str(path), mesh.compute_triangle_normals())
    return path


@pytest.mark.parametrize("name", ["a.ply", "a.stl", "a.obj", "Lunge ä.STL"])
@pytest.mark.parametrize("inward", [False, True])
def test_meshes(tmp_path, name, inward):
    assert_is_the_ball(ball(tmp_path / name, inward=inward))


def slicers_ball(path, space, *, as_text=False):
    """In triangle strips, as 3D Slicer's model maker leaves them."""
    source, strips, tag = (
        vtkFiltersSources.vtkSphereSource(),
        vtkFiltersCore.vtkStripper(),
        vtkCommonCore.vtkStringArray(),
    )
    source.SetCenter(CENTRE), source.SetRadius(10), source.SetThetaResolution(40), source.SetPhiResolution(40)
    strips.SetInputConnection(source.GetOutputPort()), strips.Update()
    if path.suffix.lower() == ".vtp":
        writer = vtkIOXML.vtkXMLPolyDataWriter()
        tag.SetName("SPACE"), tag.InsertNextValue(space), strips.GetOutput().GetFieldData().AddArray(tag)
    else:
        writer = vtkIOLegacy.vtkPolyDataWriter()
        writer.SetHeader(f"3D Slicer output. SPACE={space}"), writer.SetFileType(1 if as_text else 2)
    writer.SetInputData(strips.GetOutput()), writer.SetFileName(str(path)), writer.Write()
    return path


@pytest.mark.parametrize(("name", "as_text"), [("a.vtk", False), ("a.vtk", True), ("气道.VTP", False)])
@pytest.mark.parametrize(("space", "signs"), [("LPS", 1), ("RAS", [-1, -1, 1])])
def test_slicers_models(tmp_path, name, as_text, space, signs):
    assert_is_the_ball(slicers_ball(tmp_path / name, space, as_text=as_text), CENTRE * signs)


def test_text_stl_with_an_open_end_and_islands(tmp_path):
    whole = trimesh.load_mesh(ball(tmp_path / "a.ply"))
    whole.update_faces(whole.triangles_center[:, 2] < CENTRE[2] + 8)
    specks = [trimesh.creation.box().apply_translation(place) for place in (CENTRE, [3000, 0, 0])]
    trimesh.util.concatenate([whole, *specks]).export(tmp_path / "a.stl", "stl_ascii")
    assert_is_the_ball(tmp_path / "a.stl")


def test_obj_with_quads(tmp_path):
    around, up = np.meshgrid(np.arange(60) * np.pi / 30, np.linspace(-1.4, 1.4, 30))
    points = CENTRE + 10 * np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], -1)
    ids = 1 + np.arange(1800).reshape(30, 60)
    quads = np.stack([ids[:-1], np.roll(ids, -1, 1)[:-1], np.roll(ids, -1, 1)[1:], ids[1:]], -1)
    lines = [
        f"{kind} {' '.join(map(str, row))}\r\n"
        for kind, rows in (("v", points), ("f", quads))
        for row in np.vstack(rows)
    ]
    assert_is_the_ball(write(tmp_path / "a.obj", "".join(lines).encode()))


def test_slicers_ras_tag_is_followed(tmp_path):
    path = ball(tmp_path / "a.stl")
    path.write_bytes(b"3D Slicer output. SPACE=RAS".ljust(80) + path.read_bytes()[80:])
    assert_is_the_ball(path, CENTRE * [-1, -1, 1])


def test_metres_are_named_and_can_be_set(tmp_path):
    path = ball(tmp_path / "a.ply", scale=1e-3)
    with pytest.raises(NavError, match=r"0\.02 mm across.*airway\.units=m\b"):
        load_surface(AirwayConfig(path=str(path)))
    assert_is_the_ball(path, units="m")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.seg.nrrd", "a.mha", "Lunge ä.NII.GZ", "A.NRRD"])
def test_masks(tmp_path, name):
    assert_is_the_ball(mask(tmp_path / name.lower(), inside=255).rename(tmp_path / name), tolerance=0.3)


def segmentation(path, names):
    """The first segment is the ball. The second shares its layer, and the third overlaps it."""
    inside = SimpleITK.ReadImage(str(mask(path, inside=2)), SimpleITK.sitkUInt8)
    inside[:5, :5, :5] = 1
    image = SimpleITK.Compose(inside, inside * 0 + 1)
    for n, (name, layer, label) in enumerate(zip(names, "001", "211", strict=True)):
        for key, value in {"Name": name, "Layer": layer, "LabelValue": label}.items():
            image.SetMetaData(f"Segment{n}_{key}", value)
    SimpleITK.WriteImage(image, str(path))
    return path


def test_the_airway_is_taken_from_among_slicers_segments(tmp_path):
    assert_is_the_ball(segmentation(tmp_path / "a.seg.nrrd", ["Airways", "tumour", "left lung"]), tolerance=0.3)
    path = segmentation(tmp_path / "b.seg.nrrd", ["Segment_1", "Segment_2", "lung"])
    with pytest.raises(NavError, match=r"segments Segment_1 = 2 .*, Segment_2 = 1 .*, lung = 1 .*airway\.segments"):
        load_surface(AirwayConfig(path=str(path)))
    assert_is_the_ball(path, tolerance=0.3, segments="Segment_1")


HUGE_PLY = b"ply\nformat binary_little_endian 1.0\nelement vertex 9\nelement face 900000000\nend_header\n"
HUGE_NRRD = b"NRRD0004\ntype: double\ndimension: 3\nsizes: 1000 1000 1000\nencoding: gzip\nendian: little\n\n"
POINTS = b"ply\nformat ascii 1.0\nelement vertex 1\n"
POINTS += b"property float x\nproperty float y\nproperty float z\nend_header\n1 2 3\n"


def halved(path):
    return write(path, path.read_bytes()[: path.stat().st_size // 2])


def write(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: ball(folder / "b.ply").with_name("a.ply"), "does not exist.*holds b.ply"),
        (lambda folder: folder, "is a folder"),
        (lambda folder: write(folder / "a.ply", b""), "cut off"),
        (lambda folder: write(folder / "a.ply", ball(folder / "b.ply").read_bytes()[:-9000]), "cut off"),
        (lambda folder: halved(slicers_ball(folder / "a.vtk", "LPS")), "cut off"),
        (lambda folder: halved(slicers_ball(folder / "a.vtp", "LPS")), "cut off"),
        (lambda folder: write(folder / "a.ply", POINTS), "only points"),
        (lambda folder: write(folder / "a.ply", HUGE_PLY), "the limit is 10,000,000"),
        (lambda folder: write(folder / "a.nrrd", HUGE_NRRD), "4 GB in all"),
        (lambda folder: write(folder / "a.step", b""), "no known kind"),
        (lambda folder: write(folder / "a.nii.gz", b"junk"), "unreadable"),
        (lambda folder: mask(folder / "a.nii.gz", inside=0), "empty"),
        (lambda folder: mask(folder / "a.nii.gz", inside=-1000, outside=40), "like a CT"),
    ],
)
def test_bad_airways_are_named_in_one_line(tmp_path, make, message, capfd):
    with pytest.raises(NavError, match=message):
        load_surface(AirwayConfig(path=str(make(tmp_path))))
    assert capfd.readouterr() == ("", "")


def test_depth_is_along_z_and_clearance_is_signed(tmp_path):
    scene = Scene(load_surface(AirwayConfig(path=str(ball(tmp_path / "a.ply")))))
    camera = Camera(33, 33, 16, 16, 16, 16)
    view = Renderer(scene, camera).render(rigid(np.eye(3), CENTRE * MM))
    assert view.depth == pytest.approx(10 * MM * camera.rays()[..., 2], rel=3e-3)
    away = Renderer(scene, camera).render(rigid(np.eye(3), (CENTRE + np.array([0, 0, 50])) * MM))
    assert np.isnan(away.depth).all()

    points = (CENTRE + np.array([[7, 0, 0], [0, 13, 0]])) * MM
    assert scene.clearance(points)[0] / MM == pytest.approx([3, -3], abs=0.05)
    assert scene.clearance(scene.pushed_inside(points, MM))[0] / MM == pytest.approx([3, 1], abs=0.1)
