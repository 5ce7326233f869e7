"""Recordings from another simulator, and files from other programs."""

import pytest
from helpers import errors_mm

from endo_pose_nav.config import build_config
from endo_pose_nav.errors import NavError
from endo_pose_nav.recording.calibration import read_calibration
from endo_pose_nav.replay import replay


@pytest.mark.parametrize(("name", "airway", "most_mm"), [("rigid", "atm384.nii.gz", 0.8), ("hard", "atm224.ply", 2.0)])
def test_accuracy(shared, tmp_path, name, airway, most_mm):
    recording = shared / "recordings" / name
    replay(recording / "bag", build_config({"airway.path": str(shared / "airways" / airway)}), tmp_path)
    assert errors_mm(tmp_path / "refined.tum", recording / "truth.tum").mean() < most_mm


def test_calibrations(shared):
    assert read_calibration(shared / "formats" / "ros_test_calibration.yaml").fx == 1168.68
    assert read_calibration(shared / "formats" / "opencv_left_intrinsics.yml").cx == pytest.approx(342.283)


@pytest.mark.parametrize("bag", ["talker_mcap", "talker_sqlite3", "tf_example", "nav2_turtlebot.mcap"])
def test_bags_without_a_camera_list_their_topics(shared, config, tmp_path, bag):
    with pytest.raises(NavError, match=r"no video .* it has /\w+"):
        replay(shared / "formats" / bag, config, tmp_path)
