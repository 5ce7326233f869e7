from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import INFO, messages_of
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.calibration import read_calibration
from endo_pose_nav.io.images import Decoder, image_fields, to_jpeg
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.support.errors import BadMessageError, NavError
from endo_pose_nav.support.outputs import staged

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def message(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(encoding=encoding, is_bigendian=pixels.dtype.byteorder == ">", data=rows.ravel(), **size)


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("rgba8", RGB[..., [0, 1, 2, 0]]),
        ("bgra8", RGB[..., [2, 1, 0, 0]]),
        ("rgb16", (RGB.astype(int) * 257 - (RGB > 0) * 100).astype("<u2")),
        ("rgb16", (RGB.astype(int) * 257 - (RGB > 0) * 100).astype(">u2")),
    ],
)
def test_raw_encodings(encoding, pixels, padding):
    assert (Decoder().decode(message(encoding, pixels, padding)) == RGB).all()


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    colour = {"r": 200, "g": 100, "b": 30}
    mosaic = np.tile(np.array([colour[c] for c in pattern], np.uint8).reshape(2, 2), (4, 4))
    assert (Decoder().decode(message(f"bayer_{pattern}8", mosaic)) == [200, 100, 30]).all()


@pytest.mark.parametrize("side", [7000, 60000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    jpeg = bytearray(to_jpeg(RGB))
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = side.to_bytes(2, "big") * 2
    with pytest.raises(BadMessageError, match="over the limit"):
        Decoder().decode(SimpleNamespace(format="jpeg", data=jpeg))


def test_bad_images_are_named():
    cut = message("rgb8", RGB)
    cut.data = cut.data[:-1]
    jpeg = to_jpeg(cv2.resize(RGB, (200, 200)))
    for bad, text in [
        (cut, "143 bytes"),
        (message("nv24", RGB), "'nv24' is unknown"),
        (SimpleNamespace(format="jpeg", data=b""), "0 bytes"),
        (SimpleNamespace(format="jpeg", data=jpeg[: len(jpeg) // 2]), "no whole JPEG"),
    ]:
        with pytest.raises(BadMessageError, match=text):
            Decoder().decode(bad)


@pytest.fixture
def bridge():
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    try:
        bridge.cv2_to_imgmsg(RGB, "rgb8")
    except KeyError:
        pytest.skip("this cv_bridge does not work with this OpenCV")
    return bridge


@pytest.mark.parametrize(
    ("encoding", "channels"),
    [("rgb8", 3), ("bgr8", 3), ("rgba8", 4), ("bgra8", 4), ("mono8", 1), ("bayer_rggb8", 1), ("yuv422", 2)],
)
def test_images_read_agree_with_cv_bridge(bridge, encoding, channels):
    image = bridge.cv2_to_imgmsg(RGB[..., [0, 1, 2, 0][:channels]].squeeze().copy(), encoding)
    assert (Decoder().decode(image) == bridge.imgmsg_to_cv2(image, "rgb8")).all()


def test_images_written_agree_with_cv_bridge(bridge):
    for pixels, encoding in ((RGB, "rgb8"), (RGB[..., 0].astype(np.float32), "32FC1")):
        theirs, ours = bridge.cv2_to_imgmsg(pixels, encoding), image_fields(pixels)
        assert ours == {name: getattr(theirs, name) for name in ours}
    compressed = bridge.cv2_to_compressed_imgmsg(RGB, "png")
    assert (Decoder().decode(compressed) == bridge.compressed_imgmsg_to_cv2(compressed)[..., ::-1]).all()


def test_binning_and_a_region_shrink_the_camera(short):
    info = messages_of(short, INFO)[0]
    whole = camera_of(info)
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = 10, 20, 90, 60
    info.binning_x = info.binning_y = 3
    assert camera_of(info).rays()[2, 5] == pytest.approx(whole.rays()[27, 26], abs=1e-5)


CALIBRATION = """image_width: 640
image_height: 480
camera_matrix: {tag}
  data: [300., 0, 3.2e+02, 0, 301, 240, 0, 0, 1]
distortion_coefficients: {tag}
  data: [-0.1, 1e-2, 0, 0{last}]
"""


def test_calibration_files(tmp_path):
    path, expected = tmp_path / "c.yaml", Camera(640, 480, 300, 301, 320, 240, "plumb_bob", (-0.1, 0.01, 0, 0, 0))
    for head, tag in (("distortion_model: plumb_bob\n", ""), ("%YAML:1.0\n---\n", "!!opencv-matrix")):
        path.write_text(head + CALIBRATION.format(tag=tag, last=", 0"))
        assert read_calibration(path) == expected
    path.write_text(CALIBRATION.format(tag="", last=""))
    with pytest.raises(NavError, match="equidistant for a fisheye"):
        read_calibration(path)
    path.write_text("width: 640")
    with pytest.raises(NavError, match=r"lacks image_width.*it has width"):
        read_calibration(path)


def test_trajectories_as_people_save_them(tmp_path):
    path = tmp_path / "t.tum"
    path.write_bytes(b"\xef\xbb\xbf# note\r\n2,4,5,6,0,0,0,1\r\n\r\n1\t1 2  3 0 0 0 1 # first\r\n")
    stamps, poses = read_tum(path)
    assert (stamps.tolist(), poses[:, :3, 3].tolist()) == ([1, 2], [[1, 2, 3], [4, 5, 6]])
    for bad in ("1 0,5 0 0 0 0 0 1", "1 nan 0 0 0 0 0 1", "1 0 0 0 0 0 0 0", "time x y z"):
        path.write_text(f"# note\n{bad}")
        with pytest.raises(NavError, match="line 2"):
            read_tum(path)


@pytest.mark.parametrize(
    ("message", "digest"),
    [
        ("NavigationStatus", "42394ab1ed8fa46554367c473c0792e78aab053758af116d104d0e9ee47ae873"),
        ("Guidance", "2f7f020b7840979dc1b9af4c4e88f217caf58ddd6a79113b187eb11bde340261"),
    ],
)
def test_the_status_message_is_the_one_in_users_bags(message, digest):
    """Another hash means that recorded messages need a migration."""
    types, name = get_typestore(Stores.ROS2_JAZZY), f"endo_pose_nav/msg/{message}"
    types.register(get_types_from_msg((Path(__file__).parents[2] / f"msg/{message}.msg").read_text(), name))
    assert types.hash_rihs01(name) == f"RIHS01_{digest}"


def test_a_bag_is_never_overwritten(short):
    with pytest.raises(NavError, match="never overwritten"):
        BagWriter(short / "bag")


def test_results_are_replaced_whole_or_not_at_all(tmp_path):
    def write(fail):
        with staged(tmp_path) as folder:
            (folder / "result").write_text("new")
            if fail:
                raise KeyboardInterrupt

    (tmp_path / "result").write_text("old")
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        write(fail=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "old", "notes": "mine"}
    write(fail=False)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "new", "notes": "mine"}
