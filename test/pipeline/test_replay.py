import json
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    IMAGE,
    INFO,
    POSE,
    codes,
    command,
    contents,
    errors_mm,
    frames,
    in_millimetres,
    messages_of,
    old_result,
    rewritten,
)

from endo_pose_nav.config.sources import load_config
from endo_pose_nav.evaluation.evaluate import evaluate
from endo_pose_nav.geometry.poses import to_row
from endo_pose_nav.integrity.estimate import State
from endo_pose_nav.integrity.reasons import Code
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.messages import pose_of, stamp_of, time_fields
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.pipeline.feed import Feed
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.reports.report import EvenSample
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.support.errors import NavError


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
    assert error.mean() < 0.6 < 3 < errors_mm(replayed / "tracker.tum", recording / "truth.tum").mean()
    assert tracking.mean() > 0.8
    assert max(error[tracking].max(), bound[tracking].max()) <= 3
    assert (error <= bound).mean() >= 0.95
    assert np.median(bound) < 2
    assert all(bool(row["reason"]) == (row["state"] != "tracking") for row in rows)
    assert set(codes(rows)) <= {"", *(code.name.lower() for code in Code)}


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


def test_single_frames_have_no_memory(replay_edited, config, tmp_path):
    simulate(Procedure("pairs", seed=3, seconds=0.7, size=160), pairs := tmp_path / "pairs")
    replay(pairs / "bag", config.changed({"single_frame": True}), whole := tmp_path / "whole")
    assert errors_mm(whole / "refined.tum", pairs / "truth.tum").mean() < 0.8
    assert errors_mm(pairs / "em.tum", pairs / "truth.tum").mean() > 3

    def others_misplaced(topic, index, m):
        if topic == POSE and index % 5 != 4:
            m.pose.position.x += 0.01
        return [(topic, m)]

    _, some = replay_edited(others_misplaced, {"single_frame": True}, pairs)
    assert frames(some)[4::5] == frames(whole)[4::5]
    assert np.loadtxt(some / "refined.tum")[4::5] == pytest.approx(np.loadtxt(whole / "refined.tum")[4::5], abs=1e-6)
    assert frames(some)[3::5] != frames(whole)[3::5]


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
    in_gap = [row for row in frames(out) if row["reason"].startswith("no_tracker:")]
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
    assert not [row for row in rows[3:] if row["state"] == "lost" or row["reason"].startswith("no_tracker:")]
    assert errors_mm(tmp_path / "refined.tum", recording / "truth.tum").mean() < 1.5


def test_live_frames_wait_for_a_slow_tracker_driver(short, scene, config, networks):
    with read_bag(short / "bag") as bag:
        roles = {topic: role for role, topic in input_topics(bag, config).items()}
        records = [r._replace(received=r.received + 0.25 * (r.topic == POSE)) for r in bag.records(roles)]
    estimates = []
    with Navigator(scene, settings=config, inference=networks) as navigator:
        feed = Feed(navigator, 0.5, estimates.append)
        for record in sorted(records, key=lambda record: record.received):
            for message in feed.due(record.received):
                feed.process(message)
            feed.receive(roles[record.topic], record.message(), record.received)
    assert np.mean([estimate.state is State.TRACKING for estimate in estimates]) > 0.6


def without(missing):
    return lambda topic, _, m: [(topic, m)] * (topic != missing)


def uncalibrated(topic, _, m):
    return [(topic, replace(m, k=np.zeros(9)) if topic == INFO else m)]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (without(IMAGE), r"no video on /endoscope/image_raw .* /em_tracker/pose \(PoseStamped\).*topics\.image"),
        (without(INFO), r"no calibration on /endoscope/camera_info.*camera\.calibration_file"),
        (without(POSE), r"no tracker poses on /em_tracker/pose .*topics\.tracker"),
        (without("/tf_static"), r"No transform ct -> em_tracker; tf has nothing.*transforms\.ct_from_tracker"),
        (lambda t, _, m: [(t, replace(m, format="h264") if t == IMAGE else m)], "'h264', a stream.*republish"),
        (uncalibrated, "uncalibrated"),
        (in_millimetres, r"m from the airway.*tracker\.units=mm"),
        (lambda t, _, m: [(t, replace(m, width=999) if t == INFO else m)], "calibration is for 999 x 128"),
    ],
)
def test_what_is_missing_is_named_and_the_old_result_stays(replay_edited, tmp_path, edit, message):
    old_result(tmp_path / "out")
    with pytest.raises(NavError, match=message):
        replay_edited(edit)
    assert contents(tmp_path / "out") == {"refined.tum": "old"}


def test_a_new_result_is_not_mixed_with_an_old_one_and_spares_the_users_files(short, config, tmp_path):
    (tmp_path / "config.yaml").write_text("# mine")
    with pytest.raises(NavError, match="did not write"):
        replay(short / "bag", config, tmp_path)
    (tmp_path / "config.yaml").rename(tmp_path / "mine.yaml")
    replay(short / "bag", config, tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    evaluate(tmp_path, short, tmp_path)
    replay(short / "bag", config, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == names > {"mine.yaml"}


def test_a_full_disk_is_one_line_and_the_old_result_stays(short, config, clean, tmp_path):
    old_result(tmp_path)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    words = ["replay", short / "bag", "--airway", config.airway.path, "--out", tmp_path]
    code = f"{limit}; from endo_pose_nav.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert str(tmp_path) in done.stderr
    assert contents(tmp_path) == {"refined.tum": "old"}


def test_ctrl_c_leaves_the_old_result_and_no_traceback(recording, config, clean, tmp_path):
    old_result(tmp_path)
    words = ["endo_pose_nav.cli.main", "replay", recording / "bag", "--airway", config.airway.path, "--out", tmp_path]
    with subprocess.Popen([sys.executable, "-m", *words], stderr=subprocess.PIPE, text=True) as process:
        while not any(tmp_path.glob(".unfinished*/frames.csv")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait() in (130, -signal.SIGINT)) == ("", True)
    assert contents(tmp_path) == {"refined.tum": "old"}


def test_names_in_a_bag_stay_text_in_the_report_and_the_table(replay_edited):
    def edit(topic, index, m):
        if topic == POSE and index < 20:
            m.header.frame_id = '=1+1",</script><img onerror=x>\n@A1'
        return [(topic, m)]

    _, out = replay_edited(edit)
    rows, page = frames(out), (out / "report.html").read_text()
    assert (len(rows), "<img onerror=x>" in rows[0]["reason"]) == (60, True)
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "@", "+"))]
    assert ("<img onerror" in page, "&lt;img onerror" in page) == (False, True)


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
