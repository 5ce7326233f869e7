"""A recording's settings."""

from contextlib import closing
from functools import partial

import pytest
from helpers import INFO, command, errors_mm, frames, messages_of

from endo_pose_nav.config.sources import load_config
from endo_pose_nav.geometry.poses import to_row
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import calibration_text
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.io.messages import STRING, camera_of, pose_of
from endo_pose_nav.io.recorded import GUIDANCE_SETTINGS, SETTINGS, announcement, recorded_settings
from endo_pose_nav.io.trajectories import read_tum


def announce(bag, topic, config):
    bag.write(f"/left/{topic}", 1, standard_types().types[STRING](announcement(config)))


def test_the_readmes_line_replays_a_rig_that_was_described_by_settings_alone(short, config, scene, tmp_path):
    (lens := tmp_path / "lens.yaml").write_text(calibration_text(camera_of(messages_of(short, INFO)[0]), ""))
    registration, hand_eye = (to_row(pose_of(link)).tolist() for link in messages_of(short, "/tf_static")[0].transforms)
    rig = {
        "camera.calibration_file": str(lens),
        "networks.device": "cuda:7",
        "networks.weights": str(tmp_path / "gone"),
    }
    rig |= {"transforms.ct_from_tracker": registration, "transforms.sensor_from_camera": hand_eye}
    target = (read_tum(short / "truth.tum").poses[-1, :3, 3] * 1e3).tolist()
    with read_bag(short / "bag") as bag, closing(BagWriter(tmp_path / "bag")) as copy:
        announce(copy, SETTINGS, config.changed(rig).tied_to(scene.surface.hash))
        announce(copy, GUIDANCE_SETTINGS, config.changed({"guidance.target_mm": target}))
        for record in bag.records(bag.kinds.keys() - {INFO, "/tf_static"}):
            copy.write_record(record)
    lens.unlink()
    done = command("replay", tmp_path / "bag", "--airway", config.airway.path, "--out", tmp_path / "out")
    assert (done.returncode, "which is not here" in done.stderr) == (0, True), done.stderr
    assert errors_mm(tmp_path / "out" / "refined.tum", short / "truth.tum").mean() < 0.8
    assert float(frames(tmp_path / "out")[-1]["to_target_mm"]) < 1
    assert load_config(tmp_path / "out" / "config.yaml").guidance.airway_hash == scene.surface.hash


@pytest.mark.parametrize(("airway", "lag", "target"), [("/here/a.ply", 0.2, [1, 2, 3]), ("b.ply", 0.3, None)])
def test_the_last_settings_for_the_given_airway_count_unless_the_user_says_otherwise(
    config, tmp_path, airway, lag, target
):
    with closing(BagWriter(tmp_path / "bag")) as bag:
        announce(bag, SETTINGS, config.changed({"airway.path": "a.ply", "transforms.ct_from_tracker": [0] * 6 + [1]}))
        for name, seconds in (("a.ply", 0.1), ("a.ply", 0.2), ("b.ply", 0.3)):
            announce(bag, SETTINGS, config.changed({"airway.path": name, "tracker.lag_s": seconds, "align.grid": 40}))
        announce(bag, GUIDANCE_SETTINGS, config.changed({"airway.path": "a.ply", "guidance.target_mm": [1, 2, 3]}))
    with read_bag(tmp_path / "bag") as bag:
        found = load_config(None, ["align.grid=48"], {"airway.path": airway}, recorded=partial(recorded_settings, bag))
    assert (found.tracker.lag_s, found.guidance.target_mm, found.align.grid) == (lag, target, 48)
    assert bool(found.transforms.ct_from_tracker) == ("a.ply" in airway)
