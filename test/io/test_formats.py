from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from helpers import INFO, messages_of
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from endo_pose_nav.config.settings import build_config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.calibration import calibration_text, configured_camera, read_calibration
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.support.errors import NavError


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


LENS = Camera(640, 480, 300, 301, 320, 240, "plumb_bob", (-0.1, 0.01, 0.001, 0.002, 0))
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [300, 301, 320, 240]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 1e-2, 0.001, 0.002]
  resolution: [640, 480]
  rostopic: /endoscope/image_raw
"""


def by_opencv(path, matrix=LENS.matrix, names=("camera_matrix", "distortion_coefficients")):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in zip(
        ("image_width", "image_height", *names), (640, 480, matrix, np.array(LENS.distortion)), strict=True
    ):
        storage.write(name, value)
    storage.release()
    return path


@pytest.mark.parametrize("name", ["a.xml", "a.yml", "a.json"])
def test_what_opencv_writes(tmp_path, name):
    assert read_calibration(by_opencv(tmp_path / name)) == LENS
    assert read_calibration(by_opencv(tmp_path / name, names=("cameraMatrix", "dist_coeffs"))) == LENS
    with pytest.raises(NavError, match="MATLAB's transposed layout"):
        read_calibration(by_opencv(tmp_path / name, LENS.matrix.T.copy()))


def test_what_kalibr_writes(tmp_path):
    (path := tmp_path / "camchain.yaml").write_text(KALIBR)
    assert read_calibration(path) == LENS
    path.write_text(KALIBR.replace("radtan", "equidistant"))
    assert (read_calibration(path).model, read_calibration(path).distortion) == ("equidistant", LENS.distortion[:4])
    path.write_text(KALIBR.replace("endoscope", "room").replace("300", "900") + KALIBR.replace("cam0", "cam1"))
    assert configured_camera(build_config({"camera.calibration_file": str(path)})) == LENS
    with pytest.raises(NavError, match="cameras for /endoscope/image_raw, /room/image_raw"):
        read_calibration(path, "/other")
    path.write_text(KALIBR.replace("pinhole", "omni"))
    with pytest.raises(NavError, match="omni-radtan is unknown"):
        read_calibration(path)


@pytest.mark.parametrize(
    ("settings", "focal"),
    [
        ({"topics.image": "/scope/image_rect_color"}, 250),
        ({"camera.rectified": "true"}, 250),
        ({"topics.image": "/scope/image_rect", "camera.rectified": False}, 300),
        ({"topics.image": "/direct/colour_corrected"}, 300),
    ],
)
def test_rectified_video_takes_the_projection_and_no_distortion(settings, focal):
    tree = yaml.safe_load(calibration_text(LENS, ""))
    tree["projection_matrix"]["data"][0] = 250
    camera = configured_camera(build_config(settings | {"camera.calibration": yaml.dump(tree)}))
    assert (camera.fx, any(camera.distortion)) == (focal, focal == 300)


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
