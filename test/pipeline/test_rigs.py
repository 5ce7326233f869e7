"""What real rigs send, against the clean run of the same simulated procedure."""

import logging
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import IMAGE, INFO, POSE, estimates_of, messages_of, processed, rewritten
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import SAME, five_dof, frozen, on, posed, raw, renamed, rigs, spoilt

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.frontend.frontend import Viewfinder
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import DEG, MM, local_coordinates, retract, rigid
from endo_pose_nav.integrity.estimate import State
from endo_pose_nav.integrity.stale_tracker import StaleTrackerCheck
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.io.messages import camera_of, pose_of
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.pipeline.feed import Feed
from endo_pose_nav.support.errors import NavError


@pytest.fixture(scope="module")
def played(scene, config, networks):
    """A bag's estimates, and the feed with its counts."""

    def run(bag, changes=None, airway=scene):
        with Navigator(airway, settings=config.changed(changes or {}), inference=networks) as navigator:
            return estimates_of(bag, feed := Feed(navigator)), feed

    return run


@pytest.fixture
def edited(played, short, tmp_path):
    return lambda edit, changes=None, source=short: played(rewritten(source, tmp_path / "bag", edit), changes)


@pytest.fixture(scope="module")
def clean(played, short):
    return played(short / "bag")[0]


def apart_mm(estimates, others):
    poses = {round(e.stamp, 3): e.pose for e in others}
    return np.mean([np.linalg.norm(local_coordinates(e.pose, poses[round(e.stamp, 3)])[:3]) / MM for e in estimates])


def tracked_rightly(estimates, recording):
    """How many are `tracking`. None of them may be wrong."""
    stamps, poses = read_tum(recording / "truth.tum")
    trusted = [e for e in estimates if e.state is State.TRACKING]
    for estimate in trusted:
        step = local_coordinates(estimate.pose, poses[np.abs(stamps - estimate.stamp).argmin()])
        assert np.linalg.norm(step[:3]) < 3 * MM
        assert np.linalg.norm(step[3:]) < 10 * DEG
    return len(trusted)


@pytest.mark.parametrize("name", rigs())
def test_other_rigs_give_the_same(edited, clean, short, name):
    edit, changes, tolerance = rigs()[name]
    estimates, feed = edited(edit, changes)
    usable = estimates[9 * (name == "CameraInfo late") :]
    assert len(estimates) == 60
    assert apart_mm(usable, clean) < tolerance
    assert tracked_rightly(usable, short) > 0.9 * len(usable)
    assert bool(feed.skipped) == (
        name.startswith(("bad poses", "CameraInfo late", "a reference that gets", "RigidArray"))
    )


def test_bad_poses_are_counted_with_one_warning(edited, caplog):
    _, feed = edited(on(POSE, spoilt))
    assert feed.skipped == {"tracker": 15}
    assert len([r for r in caplog.records if r.levelno == logging.WARNING]) == 1


def test_a_tracker_on_another_clock_is_named(edited):
    def shifted(_, m):
        m.header.stamp.sec -= 3600
        return [(POSE, m)]

    with pytest.raises(NavError, match=r"3\.6e\+03 s from the tracker's: stamp both on one clock"):
        edited(on(POSE, shifted))


def test_bad_frames_are_skipped_and_counted(edited, short):
    def damage(topic, index, m):
        ((topic, m),) = raw("rgb8", np.copy)(topic, index, m)
        faults = {10: {"step": 0}, 20: {"data": np.zeros(99, np.uint8)}, 30: {"encoding": "nv24"}}
        return [(topic, replace(m, **faults.get(index, {})) if "image" in topic else m)]

    estimates, feed = edited(damage)
    assert (feed.skipped, tracked_rightly(estimates, short) > 50) == ({"image": 3}, True)
    assert "'nv24' is unknown" in feed.complaints["image"]


def test_a_frozen_tracker_is_reported_and_not_used(edited, recording):
    estimates, _ = edited(frozen(50, 170), source=recording)
    hole = estimates[46:115]
    assert all(e.code == "stale_tracker" and e.tracked is None for e in hole)
    assert {e.state for e in hole} == {State.COASTING, State.LOST}
    assert tracked_rightly(estimates[:150], recording) > 20
    assert tracked_rightly(estimates[150:], recording) > 90


def test_a_noiseless_tracker_at_rest_is_used_until_the_picture_moves(short, config):
    check, viewfinder = StaleTrackerCheck(config.estimator), Viewfinder(config.align.grid)
    camera, pictures = camera_of(messages_of(short, INFO)[0]), [Decoder().decode(m) for m in messages_of(short, IMAGE)]

    def accepted(stamps, picture):
        views = [viewfinder.view(Frame(stamp, picture, camera)) for stamp in stamps]
        return [(check.add(view), check.accepts(t, b"at rest"))[1] for t, view in zip(stamps, views, strict=True)]

    assert check.accepts(-0.1, b"moving")
    accepted(np.arange(30) / 30, 0 * pictures[0])
    assert all(accepted(1 + np.arange(30) / 30, pictures[0])[5:])
    assert not any(accepted(2 + np.arange(30) / 30, pictures[30]))
    assert check.is_stale


def test_the_roll_of_a_5_dof_sensor_is_followed_through_a_whole_procedure(edited, recording):
    estimates, _ = edited(five_dof(1), {"tracker.measures_roll": False}, recording)
    assert tracked_rightly(estimates, recording) > 200


@pytest.mark.parametrize(
    "edit",
    [five_dof(), processed(Orientation(True, 0)), processed(Orientation(False, 1)), processed(Orientation(False, 2))],
)
def test_without_their_setting_none_is_tracking(edited, short, edit):
    assert tracked_rightly(edited(edit)[0], short) == 0


def test_an_untagged_ras_airway_is_named(played, recording, config):
    flipped = Scene(load_surface(config.changed({"airway.space": "RAS"}).airway))
    estimates, _ = played(recording / "bag", airway=flipped)
    assert tracked_rightly(estimates, recording) == 0
    assert estimates[-1].code == "airway_flipped"
    assert "swap RAS and LPS in airway.space" in estimates[-1].reason


def test_a_stand_in_is_named_and_a_setting_is_never_overruled(edited, config, tmp_path, caplog):
    edited(rigs()["other names"][0])
    assert caplog.text.count("Using /cam0/image/compressed, since there is no /endoscope/image_raw") == 1
    with (
        read_bag(tmp_path / "bag") as bag,
        pytest.raises(NavError, match=r"no video on /mine .* candidates are /cam0/"),
    ):
        input_topics(bag, config.changed({"topics.image": "/mine"}))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({IMAGE: ["/a/image/compressed", "/b/image"]}, r"candidates are /a/image, /b/image\. Set topics\.image"),
        ({POSE: ["/tool0", "/tool1"]}, r"candidates are /tool0, /tool1\. Set topics\.tracker"),
        ({POSE: ["/ground_truth/pose"]}, "no tracker poses"),
        ({IMAGE: [IMAGE, "/room/image"], INFO: ["/room/camera_info"]}, "no calibration"),
    ],
)
def test_without_a_clear_candidate_they_are_listed(edited, names, message):
    with pytest.raises(NavError, match=message):
        edited(renamed(names))


@pytest.mark.parametrize("clock", [lambda t: t - 1_699_990_000, lambda t: t + 86_400])
def test_receive_times_may_be_on_another_clock(played, short, clean, tmp_path, clock):
    with read_bag(short / "bag") as bag, closing(BagWriter(tmp_path / "bag")) as copy:
        for record in bag.records(bag.kinds):
            copy.write_record(record._replace(received=clock(record.received)))
    assert apart_mm(played(tmp_path / "bag")[0], clean) < SAME


def test_the_second_lap_of_a_looped_bag_matches_the_first(played, short, clean, tmp_path):
    with read_bag(short / "bag") as bag, closing(BagWriter(tmp_path / "bag")) as copy:
        for lap in range(2):
            for record in bag.records(bag.kinds):
                copy.write_record(record._replace(received=record.received + 2.3 * lap))
    estimates = played(tmp_path / "bag")[0]
    assert len(estimates) == 120
    assert apart_mm(estimates[60:], clean) < SAME
    assert estimates[60].relocalizations > estimates[59].relocalizations


@pytest.fixture(scope="module")
def navigator(scene, config):
    with Navigator(scene, settings=config.changed({"cues.depth": False, "cues.daapnet": False})) as navigator:
        yield navigator


@pytest.fixture(scope="module")
def first_second(short, config):
    with read_bag(short / "bag") as bag:
        roles = {topic: role for role, topic in input_topics(bag, config).items()}
        return [(roles[record.topic], record.received, record.message()) for record in bag.records(roles)][:70]


@settings(max_examples=12)
@given(seed=st.integers(0, 2**32), disorder=st.sampled_from([0.03, 0.3, 3]))
def test_estimates_stay_sound_whatever_the_order_of_messages(navigator, first_second, short, seed, disorder):
    rng, estimates = np.random.default_rng(seed), []
    arrivals = [
        (at + rng.uniform(0, disorder), role, m) for role, at, m in first_second for _ in range(rng.integers(3))
    ]
    navigator.reset()
    feed = Feed(navigator, on_estimate=estimates.append)
    for at, role, message in [
        (0, "tf_static", messages_of(short, "/tf_static")[0]),
        *sorted(arrivals, key=lambda a: a[0]),
    ]:
        least = -2 if disorder < 3 else 0  # among samples that arrive far apart, a centimetre may be true motion
        wild, sent = rng.normal(size=6) * 10.0 ** rng.integers(least, 3), message
        if role == "tracker" and rng.random() < 0.05:
            sent = posed(message, retract(pose_of(message), wild))
        estimates += [feed.process(due).estimate for due in feed.due(at)]
        feed.receive(role, sent, at)
    assert estimates
    for estimate in estimates:
        assert (estimate.pose is None) == (estimate.state is State.LOST)
        if estimate.pose is not None:
            assert estimate.pose == pytest.approx(rigid(estimate.pose[:3, :3], estimate.pose[:3, 3]))
            assert estimate.pose[:3, :3].T @ estimate.pose[:3, :3] == pytest.approx(np.eye(3), abs=1e-5)
            assert np.linalg.eigvalsh(estimate.covariance).min() > 0
    share = tracked_rightly(estimates, short) / len(estimates)
    assert share > 0.3 or disorder > 0.03  # within a frame's period, the order hardly matters
