import json
import re
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import (
    IMAGE,
    INFO,
    POSE,
    command,
    errors_mm,
    frames,
    in_millimetres,
    messages_of,
    processed,
    rewritten,
)

from endo_pose_nav.config_sources import load_config
from endo_pose_nav.errors import NavError
from endo_pose_nav.evaluation.evaluate import evaluate
from endo_pose_nav.evaluation.report import EvenSample
from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import exp, inverse, rigid, to_row
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.recording.bags import BagWriter, read_bag, standard_types
from endo_pose_nav.recording.images import decode_image, image_fields, to_jpeg
from endo_pose_nav.recording.messages import pose_of, stamp_of, time_fields
from endo_pose_nav.recording.topics import input_topics
from endo_pose_nav.recording.trajectories import read_tum
from endo_pose_nav.replay import replay
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.simulation.rig import transform_message

TYPES = standard_types().types
ELSEWHERE = rigid(exp([0.3, -1, 2]), [0.1, 0.2, -0.3])


def tf(*links):
    return TYPES["tf2_msgs/msg/TFMessage"]([transform_message(*link) for link in links])


@pytest.fixture(scope="module")
def clean(short, config, tmp_path_factory):
    out = tmp_path_factory.mktemp("clean")
    replay(short / "bag", config, out)
    return out / "refined.tum"


@pytest.fixture
def replay_edited(short, config, tmp_path):
    def run(edit, settings=None, source=short):
        bag = rewritten(source, tmp_path / "bag", edit)
        return replay(bag, config.changed(settings or {}), tmp_path / "out"), tmp_path / "out"

    return run


def test_the_pose_is_corrected_and_honestly_bounded(recording, replayed):
    error, rows = errors_mm(replayed / "refined.tum", recording / "truth.tum"), frames(replayed)
    tracking = np.array([row["state"] == "tracking" for row in rows])
    bound = np.array([float(row["error_bound_mm"]) for row in rows])
    assert len(error) == 300
    assert error.mean() < 1.2 < 3 < errors_mm(replayed / "tracker.tum", recording / "truth.tum").mean()
    assert tracking.mean() > 0.6
    assert max(error[tracking].max(), bound[tracking].max()) <= 3
    assert (error <= bound).mean() > 0.85
    assert all(bool(row["reason"]) == (row["state"] != "tracking") for row in rows)


def test_the_results_stand_alone(replayed, config):
    assert load_config(replayed / "config.yaml") == config
    page = (replayed / "report.html").read_text()
    assert not re.search(r"<(script|link|img)[^>]* (src|href)=\"(?!data:)", page[page.index("</script>") :])
    assert page.count('alt="uncorrected"') == page.count('alt="refined"') == page.count('attention" src') >= 6


def test_cutting_the_bag_short_changes_no_earlier_row(replay_edited, recording, replayed):
    end = read_tum(recording / "truth.tum").stamps[100].item() + 0.1
    delays = {IMAGE: 0.03, INFO: 0.03, POSE: 0.008}
    _, out = replay_edited(
        lambda topic, _, m: [(topic, m)] * (topic not in delays or stamp_of(m) + delays[topic] <= end), source=recording
    )
    for name in ("refined.tum", "frames.csv"):
        assert (out / name).read_text().splitlines()[:102] == (replayed / name).read_text().splitlines()[:102]


def test_single_frames_have_no_memory(config, tmp_path):
    simulate(Procedure("pairs", seed=3, seconds=0.7, size=160), tmp_path)
    replay(tmp_path / "bag", config.changed({"single_frame": True}), tmp_path / "out")
    assert errors_mm(tmp_path / "out" / "refined.tum", tmp_path / "truth.tum").mean() < 1.2
    assert errors_mm(tmp_path / "em.tum", tmp_path / "truth.tum").mean() > 3


def raw_video(topic, _, m):
    if topic != IMAGE:
        return [(topic, m)]
    pixels = decode_image(m)
    raw = TYPES["sensor_msgs/msg/Image"](header=m.header, data=pixels.ravel(), **image_fields(pixels))
    return [("/endoscope/image_raw", raw), (topic, m)]


def tracker_on_tf(topic, _, m):
    """Through a reference frame, whose link comes last in the message."""
    if topic != POSE:
        return [(topic, m)]
    sensor = stamp_of(m), "reference", "em_sensor", inverse(ELSEWHERE) @ pose_of(m)
    return [("/tf", tf(sensor, (stamp_of(m), "em_tracker", "reference", ELSEWHERE)))]


def tracker_on_both(topic, _, m):
    return [(topic, m), *([("/tf", tf((stamp_of(m), "em_tracker", "em_sensor", pose_of(m))))] if topic == POSE else [])]


def tracker_as_transform(topic, _, m):
    return [(topic, transform_message(stamp_of(m), "/em_tracker", "em_sensor", pose_of(m)) if topic == POSE else m)]


def under_a_robot(topic, _, m):
    """The robot is the parent of both the tracker and the scan, and the camera is the sensor's."""
    if topic != "/tf_static":
        return [(topic, m)]
    ct_from_tracker, sensor_from_camera = map(pose_of, m.transforms)
    links = [
        ("robot", "em_tracker", ELSEWHERE),
        ("robot", "ct", ELSEWHERE @ inverse(ct_from_tracker)),
        ("endoscope_optical", "em_sensor", inverse(sensor_from_camera)),
    ]
    return [(topic, tf((0, *link))) for link in links]


def calibration_once(topic, index, m):
    return [(topic, m)] * (topic != INFO or index == 0)


def test_a_tracker_in_millimetres_gives_the_same_with_a_setting(replay_edited, clean):
    _, out = replay_edited(in_millimetres, {"tracker.units": "mm"})
    assert errors_mm(out / "refined.tum", clean).max() < 0.05


def test_mirrored_and_turned_video_gives_the_same_with_settings(replay_edited, clean):
    _, out = replay_edited(processed(Orientation(True, 1)), {"camera.mirrored": True, "camera.quarter_turns": 1})
    assert errors_mm(out / "refined.tum", clean).mean() < 0.1


@pytest.mark.parametrize(
    "edit", [raw_video, tracker_on_tf, tracker_on_both, tracker_as_transform, under_a_robot, calibration_once]
)
def test_other_rigs_give_the_same(replay_edited, clean, edit):
    summary, out = replay_edited(edit)
    assert errors_mm(out / "refined.tum", clean) == pytest.approx(np.zeros(60), abs=0.05)
    assert not summary.skipped


def test_video_that_grows_large_in_mid_run_gives_the_same(replay_edited, clean):
    def edit(topic, index, m):
        if topic == IMAGE and index >= 20:
            m.data = to_jpeg(cv2.resize(decode_image(m), None, fx=8, fy=8))
        return [(topic, m)]

    summary, out = replay_edited(edit)
    assert errors_mm(out / "refined.tum", clean).mean() < 0.15
    assert not summary.skipped


def test_transforms_and_calibration_may_come_from_the_configuration(replay_edited, short, clean, tmp_path):
    info, (static,) = messages_of(short, INFO)[0], messages_of(short, "/tf_static")
    matrices = {"camera_matrix": {"data": info.k.tolist()}, "distortion_coefficients": {"data": info.d.tolist()}}
    (tmp_path / "c.yaml").write_text(json.dumps({"image_width": info.width, "image_height": info.height, **matrices}))
    registration, hand_eye = (to_row(pose_of(link)).tolist() for link in static.transforms)
    settings = {"transforms.ct_from_tracker": registration, "transforms.sensor_from_camera": hand_eye}
    settings["camera.calibration_file"] = str(tmp_path / "c.yaml")
    _, out = replay_edited(lambda topic, _, m: [(topic, m)] * (topic in (IMAGE, POSE)), settings)
    assert errors_mm(out / "refined.tum", clean).max() < 0.05


def test_bad_messages_are_skipped_and_counted(replay_edited, short):
    def edit(topic, index, m):
        if topic == POSE and index in (0, 30):
            m.pose.position.x = np.nan
        elif topic == POSE and index == 40:
            m.pose.orientation.w = 7.0
        elif topic == POSE and index == 50:
            m.header.stamp.sec += 100_000
        elif topic == IMAGE and index == 20:
            m.data = m.data[:500]
        elif topic == IMAGE and index == 30:
            return [(topic, b"\x00\x01\x00\x00junk")]
        elif topic == INFO and index == 5:
            m.k = np.zeros(9)
        return [(topic, m)] * (2 if topic == IMAGE and index == 40 else 1)

    summary, out = replay_edited(edit)
    assert summary.skipped == {"tracker": 4, "image": 3, "camera_info": 1}
    error = errors_mm(out / "refined.tum", short / "truth.tum")
    assert (len(error), error.mean() < 0.8) == (59, True)


def test_the_video_alone_bridges_a_gap_in_the_tracker(replay_edited, short):
    _, out = replay_edited(lambda topic, index, m: [(topic, m)] * (topic != POSE or not 35 <= index < 70))
    in_gap = [row for row in frames(out) if "tracker is silent" in row["reason"]]
    assert len(in_gap) > 18
    assert {row["state"] for row in in_gap} == {"coasting"}
    error = errors_mm(out / "refined.tum", short / "truth.tum")
    assert (len(error), error.max() < 2) == (60, True)


def test_a_tracker_that_lags_beyond_a_frames_patience_is_still_used(recording, config, tmp_path):
    def late(record):
        message = record.message()
        if record.topic == POSE:
            message.header.stamp = type(message.header.stamp)(**time_fields(stamp_of(message) + 0.2))
        return record.received + 0.2 * (record.topic == POSE), record.topic, message

    with read_bag(recording / "bag") as bag, closing(BagWriter(tmp_path / "bag")) as copy:
        for received, topic, message in sorted(map(late, bag.records(bag.kinds)), key=lambda entry: entry[0]):
            copy.write(topic, received, message)
    replay(tmp_path / "bag", config, tmp_path)
    rows = frames(tmp_path)
    assert float(rows[-1]["lag_s"]) > 0.1  # on its way from a prior of zero
    assert not [row for row in rows[3:] if row["state"] == "lost" or "silent" in row["reason"]]
    assert errors_mm(tmp_path / "refined.tum", recording / "truth.tum").mean() < 1.5


def test_live_frames_wait_for_a_slow_tracker_driver(short, scene, config):
    navigator, states = Navigator(scene, config, patience=0.5), []
    with read_bag(short / "bag") as bag:
        roles = {topic: role for role, topic in input_topics(bag, config).items()}
        records = [r._replace(received=r.received + 0.25 * (r.topic == POSE)) for r in bag.records(roles)]
    for record in sorted(records, key=lambda record: record.received):
        for message in navigator.due(record.received):
            navigator.process(message)
        if navigator.receive(roles[record.topic], record.message(), record.received):
            states.append(navigator.newest().state.value)
    assert states.count("tracking") > 0.6 * len(states)


def without(missing):
    return lambda topic, _, m: [("/other" if topic == missing else topic, m)]


def uncalibrated(topic, _, m):
    return [(topic, replace(m, k=np.zeros(9)) if topic == INFO else m)]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without(IMAGE), r"no video on /endoscope/image_raw .* /other \(CompressedImage\).*topics\.image"),
        (without(INFO), r"no calibration on /endoscope/camera_info.* /other \(CameraInfo\)"),
        (without(POSE), r"no tracker poses on /em_tracker/pose .* /other \(PoseStamped\)"),
        (without("/tf_static"), r"No transform ct -> em_tracker; tf has nothing.*transforms\.ct_from_tracker"),
        (uncalibrated, "uncalibrated"),
        (in_millimetres, "mm from the airway.*units"),
        (lambda t, _, m: [(t, replace(m, width=999) if t == INFO else m)], "calibration is for 999 x 128"),
    ],
)
def test_what_is_missing_is_named_and_the_old_result_stays(replay_edited, tmp_path, edit, message):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "refined.tum").write_text("old")
    with pytest.raises(NavError, match=message):
        replay_edited(edit)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"refined.tum": "old"}


def test_a_new_result_is_not_mixed_with_an_old_one_and_spares_the_users_files(short, config, tmp_path):
    (tmp_path / "config.yaml").write_text("# mine")
    with pytest.raises(NavError, match="no result of ours"):
        replay(short / "bag", config, tmp_path)
    (tmp_path / "config.yaml").rename(tmp_path / "mine.yaml")
    replay(short / "bag", config, tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    evaluate(tmp_path, short, tmp_path)
    replay(short / "bag", config, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == names > {"mine.yaml"}


def test_an_error_is_one_line_and_a_failing_status(config, tmp_path):
    done = command("replay", tmp_path / "nowhere", "--airway", config.airway.path, "--out", tmp_path / "out")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "nowhere does not exist" in done.stderr


def test_the_command_needs_no_ros_and_keeps_names_as_text(short, config, clean, tmp_path, monkeypatch):
    (tmp_path / "rclpy.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    (bag := tmp_path / "<img onerror=x>").symlink_to(short / "bag")
    done = command("replay", bag, "--airway", config.airway.path, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "refined.tum").read_text() == clean.read_text()
    assert "<img onerror" not in (tmp_path / "report.html").read_text()


def test_the_report_keeps_an_even_sample_in_bounded_memory():
    sample = EvenSample(12)
    for n in range(100_000):
        if sample.wants_next():
            sample.items.append(n)
    assert 6 <= len(sample.items) <= 13
    assert sample.items == list(range(0, 100_000, sample.stride))
