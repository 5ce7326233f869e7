"""Recordings from another simulator, and files from other programs."""

import re

import numpy as np
import pytest
from helpers import command, errors_mm

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.config.settings import AirwayConfig, build_config
from endo_pose_nav.evaluation.metrics import compare
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import read_calibration
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.support.errors import NavError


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


@pytest.mark.parametrize("name", ["talker_mcap", "talker_sqlite3"])
def test_rosbag2s_own_bags_are_read_whole(shared, name):
    with read_bag(shared / "formats" / name) as bag:
        assert len([record.message() for record in bag.records(["/topic"])]) == bag.count(["/topic"]) == 10


def test_slicers_vtk_export(shared):
    assert len(load_surface(AirwayConfig(path=str(shared / "airways" / "silicone_phantom.vtk"))).triangles) == 74584


def test_daapnet_alone_beats_the_tracker_sideways_too(shared, tmp_path):
    recording, settings = shared / "recordings" / "pairs", {"single_frame": True, "align.enabled": False}
    replay(
        recording / "bag", build_config({"airway.path": str(shared / "airways" / "atm384.ply"), **settings}), tmp_path
    )
    own, tracker = (
        compare(read_tum(tmp_path / f"{n}.tum"), read_tum(recording / "truth.tum")).mm for n in ("refined", "tracker")
    )
    assert np.linalg.norm(own, axis=1).mean() < 2
    assert np.abs(own[:, :2]).mean() < np.abs(tracker[:, :2]).mean()


def test_training_on_real_video_lowers_the_held_out_reprojection_error(shared, tmp_path):
    done = command("train", shared / "video" / "phantom_a.mp4", "--network=prism", "--steps=80", "--out", tmp_path)
    (before, _), (_, after) = re.findall(r"reprojection error ([\d.]+) -> ([\d.]+)", done.stdout)
    assert float(after) < float(before)
