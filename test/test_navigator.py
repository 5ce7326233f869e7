import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from estimation.beliefs import OFF, deg_between, mm_between, step
from frontend.tubes import CAMERA, picture, tube
from helpers import IMAGE, INFO, messages_of

import endo_pose_nav
from endo_pose_nav import BadMessageError, Camera, Estimate, NavError, Navigator, State
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.estimation import relocalizer
from endo_pose_nav.estimation.estimator import Estimator
from endo_pose_nav.frontend.frontend import Frontend
from endo_pose_nav.geometry.poses import MM, exp, inverse, retract, rigid, to_row
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.networks.inference import InferenceError
from endo_pose_nav.simulation.trees import grow_airway
from endo_pose_nav.simulation.wrong_airways import lined_up, mirrored

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
NO_NETWORKS = {"cues.depth": False, "cues.daapnet": False}


class Moment(NamedTuple):
    stamp: float
    tracked: np.ndarray
    bgr: np.ndarray
    truth: np.ndarray


def moments_of(folder):
    """With the tracker's camera pose at each frame, so that no transform is needed."""
    images = [Decoder().decode(m)[..., ::-1] for m in messages_of(folder, IMAGE)]
    tracked, truth = (read_tum(folder / name).poses for name in ("em.tum", "truth.tum"))
    return [Moment(100 + n / 30, *each) for n, each in enumerate(zip(tracked, images, truth, strict=True))]


def fed(navigator, moments):
    """Each frame's estimate."""
    return [(navigator.add_pose(m.stamp, m.tracked), navigator.add_frame(m.stamp, m.bgr))[1] for m in moments]


def share_tracking(estimates):
    return np.mean([estimate.state is State.TRACKING for estimate in estimates])


def assert_same(estimates, others):
    assert [(e.stamp, e.reason, e.error_bound_mm) for e in estimates] == [
        (e.stamp, e.reason, e.error_bound_mm) for e in others
    ]
    assert np.array_equal([e.pose for e in estimates], [e.pose for e in others])


@pytest.fixture(scope="module")
def moments(short):
    return moments_of(short)


@pytest.fixture(scope="module")
def camera(short):
    return camera_of(messages_of(short, INFO)[0])


@pytest.fixture(scope="module")
def built(scene, camera):
    with Navigator(scene, camera, NO_NETWORKS) as navigator:
        yield navigator


@pytest.fixture
def navigator(built):
    built.reset()
    return built


@pytest.fixture(scope="module")
def plain(built, moments):
    """The estimates of an undisturbed run."""
    built.reset()
    return fed(built, moments)


def test_the_pages_example_runs_without_ros_or_thread_set_up(short, networks, tmp_path):
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL) if "add_frame" in code
    ]
    before = "import sys, json, threading, threadpoolctl, scipy.linalg\nsys.modules['rclpy'] = None\n"
    after = """
blas = {each["num_threads"] for each in threadpoolctl.threadpool_info() if "scipy" in each["filepath"]}
messages = [name for name in sys.modules if name.endswith((".msg", "_msgs")) and not name.startswith("rosbags")]
print(json.dumps([sorted(blas), messages, threading.active_count()]))"""
    (tmp_path / "sim").symlink_to(short)
    bare = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    script = before + "threadpoolctl.threadpool_limits(2)\n" + example + after
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=bare, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    *lines, left_behind = done.stdout.splitlines()
    assert json.loads(left_behind) == [[2], [], 1]
    positions = [np.array(line[1:].partition("]")[0].split(), float) for line in lines if " m, within " in line]
    path = read_tum(short / "truth.tum").poses[:, :3, 3]
    assert len(positions) > len(lines) / 2
    assert np.median([np.linalg.norm(path - position, axis=1).min() for position in positions]) < 1 * MM


def test_the_page_names_all_that_is_public():
    page = PAGE.read_text()
    assert f"from endo_pose_nav import {', '.join(endo_pose_nav.__all__)}\n" in page
    assert [field.name for field in fields(Estimate) if f"`{field.name}`" not in page] == []


def test_the_pose_is_corrected_and_within_its_bound(plain, moments):
    assert mm_between(moments[-1].tracked, moments[-1].truth) > 3
    assert share_tracking(plain[15:]) > 0.9
    for estimate, moment in zip(plain[15:], moments[15:], strict=True):
        assert mm_between(estimate.pose, moment.truth) < min(estimate.error_bound_mm, 1.5)
        assert deg_between(estimate.pose, moment.truth) < min(estimate.error_bound_deg, 3)
        assert (estimate.stamp, estimate.cues) == (moment.stamp, ("shading",))


def test_poses_alone_come_back_uncorrected_until_they_are_lost_for_want_of_video(navigator, moments):
    first = navigator.add_pose(1.0, moments[0].tracked)
    assert (first.state, first.code, first.correction) == (State.COASTING, "no_video", pytest.approx((0, 0), abs=1e-3))
    assert mm_between(first.pose, moments[0].truth) < first.error_bound_mm
    assert (navigator.covers(1.0), navigator.covers(1.01)) == (True, False)
    late = navigator.add_pose(1.1 + navigator.config.limits.video_age_s, moments[1].tracked)
    assert (late.state, late.code, late.pose) == (State.LOST, "no_video", None)


def test_frames_alone_are_lost(navigator, moments):
    estimate = navigator.add_frame(1.0, moments[0].bgr)
    assert (estimate.state, estimate.code) == (State.LOST, "no_tracker")


def test_files_settings_and_transforms_give_the_same_as_plain_poses(short, camera, moments, plain, tmp_path):
    registration, hand_eye = rigid(exp([1, 2, 0.5]), [0.1, 0.2, -0.3]), retract(np.eye(4), 3 * OFF)
    settings = {
        "cues": {"depth": False, "daapnet": False},
        "transforms": {"ct_from_tracker": to_row(registration).tolist()},
    }
    (tmp_path / "rig.yaml").write_text(json.dumps(settings))
    own = Camera.from_matrix(camera.matrix, camera.distortion, (camera.width, camera.height), camera.model)
    with Navigator(short / "airway.ply", settings=tmp_path / "rig.yaml") as navigator:
        with pytest.raises(NavError, match="There is no camera"):
            navigator.add_frame(0.0, moments[0].bgr)
        for m in moments[:10]:
            sample = inverse(registration) @ m.tracked @ inverse(hand_eye)
            navigator.add_pose(m.stamp, sample.tolist(), sensor_from_camera=hand_eye)
            estimate = navigator.add_frame(m.stamp, m.bgr[..., ::-1], own, rgb=True)
    assert mm_between(estimate.pose, plain[9].pose) < 0.1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"airway": None}, "No airway is set"),
        ({"airway": "nowhere.stl"}, "nowhere.stl does not exist"),
        ({"settings": {"tracker.eror_mm": 3}}, "nearest are tracker.error_mm"),
        ({"settings": {"estimator.hypotheses.risk": 2}}, "Bad setting estimator.hypotheses.risk=2"),
        ({"settings": "nowhere.yaml"}, "nowhere.yaml does not exist"),
    ],
)
def test_a_bad_argument_gives_one_clear_line(scene, arguments, words):
    with pytest.raises(NavError, match=words) as error:
        Navigator(**{"airway": scene} | arguments)
    assert "\n" not in str(error.value)


def test_bad_input_gives_one_clear_line_and_loses_nothing(navigator, moments, plain):
    estimates, (stamp, pose, image, _) = fed(navigator, moments[:10]), moments[10]
    in_millimetres = rigid(pose[:3, :3], pose[:3, 3] / MM)
    for add, arguments, words in [
        (navigator.add_pose, (np.nan, pose), "finite number of seconds"),
        (navigator.add_pose, (1.7e18, pose), "finite number of seconds"),
        (navigator.add_pose, (0.0, pose[:3]), r"shape \(3, 4\)"),
        (navigator.add_pose, (0.0, None), "4 x 4"),
        (navigator.add_pose, (0.0, pose * np.nan), "no rigid transform"),
        (navigator.add_pose, (0.0, pose.T), "no rigid transform"),
        (navigator.add_pose, (0.0, pose * [-1, 1, 1, 1]), "no rigid transform"),
        (navigator.add_pose, (0.0, in_millimetres), "metres"),
        (navigator.add_frame, (np.inf, image), "finite number of seconds"),
        (navigator.add_frame, (0.0, None), "An image is uint8"),
        (navigator.add_frame, (0.0, image / 255), "float64"),
        (navigator.add_frame, (0.0, image[:0]), "An image is uint8"),
        (navigator.add_frame, (0.0, image[:50]), "the calibration is for"),
        (navigator.add_frame, (moments[9].stamp, image), "no later than the one before"),
        (navigator.add_frame, (stamp - 0.5, image), "no later than the one before"),
    ]:
        with pytest.raises(BadMessageError, match=words) as error:
            add(*arguments)
        assert "\n" not in str(error.value)
    assert_same(estimates + fed(navigator, moments[10:20]), plain[:20])


@pytest.mark.parametrize("first", ["pose", "frame"])
def test_a_stamp_that_jumps_back_resets(navigator, moments, plain, first):
    before = fed(navigator, moments[:45])[-1]
    if first == "frame":
        assert navigator.add_frame(moments[0].stamp - 0.1, moments[0].bgr).code == "no_tracker"
    estimate = navigator.add_pose(moments[0].stamp, moments[0].tracked)
    assert (estimate.correction_age, estimate.relocalizations) == (np.inf, before.relocalizations + 1)
    assert mm_between(estimate.pose, moments[0].tracked) < 1e-3
    again = [navigator.add_frame(moments[0].stamp, moments[0].bgr), *fed(navigator, moments[1:20])]
    assert_same(again, plain[:20])


def test_poses_go_on_in_one_thread_while_a_frame_is_held_up_in_another(navigator, moments, monkeypatch):
    def held_up(*arguments):
        inside.set()
        assert released.wait(60)
        return observe(*arguments)

    fed(navigator, moments[:20])
    inside, released, observe = threading.Event(), threading.Event(), Frontend.observe
    monkeypatch.setattr(Frontend, "observe", held_up)
    with ThreadPoolExecutor(1) as video:
        frame = video.submit(fed, navigator, moments[20:21])
        assert inside.wait(60)
        estimates = [navigator.add_pose(m.stamp, m.tracked) for m in moments[21:40]]
        assert not frame.done()
        released.set()
    assert [each.code for each in (estimates[0], estimates[-1], *frame.result())] == ["", "late_video", ""]
    assert all(mm_between(e.pose, m.truth) < e.error_bound_mm for e, m in zip(estimates, moments[21:40], strict=True))


def test_poses_and_frames_may_come_from_two_threads(navigator, moments, caplog):
    """The poses run up to four frames ahead of the video."""
    estimates, frames = [], []
    with ThreadPoolExecutor(1) as video:
        for n, m in enumerate(moments):
            estimates.append(navigator.add_pose(m.stamp, m.tracked))
            frames.append(video.submit(navigator.add_frame, m.stamp, m.bgr))
            frames[max(n - 4, 0)].result()
    for each in (estimates, [frame.result() for frame in frames]):
        assert share_tracking(each[20:]) > 0.9
        assert all(mm_between(e.pose, m.truth) < 1.5 for e, m in zip(each[20:], moments[20:], strict=True))
    assert not caplog.records


def broken(*_):
    raise ZeroDivisionError("on purpose")


@pytest.mark.parametrize(("stage", "name"), [(Frontend, "observe"), (Estimator, "update"), (Estimator, "finish")])
def test_a_stage_that_fails_is_logged_once_and_the_pose_coasts_on(navigator, moments, caplog, stage, name):
    fed(navigator, moments[:15])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, name, broken)
        for estimate, moment in zip(fed(navigator, moments[15:20]), moments[15:20], strict=True):
            assert (estimate.state, estimate.code) == (State.COASTING, "internal_error")
            assert mm_between(estimate.pose, moment.truth) < estimate.error_bound_mm < 3
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    assert fed(navigator, moments[20:25])[-1].state is State.TRACKING


def test_a_search_that_fails_is_logged_and_tried_again(navigator, moments, caplog):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(relocalizer, "search", broken)
        estimates = fed(navigator, moments[:15])
    assert (estimates[0].code, {e.state for e in estimates}) == ("internal_error", {State.COASTING})
    assert all(mm_between(e.pose, m.truth) < e.error_bound_mm for e, m in zip(estimates, moments[:15], strict=True))
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    assert fed(navigator, moments[15:50])[-1].state is State.TRACKING


@pytest.mark.parametrize("fault", ["biased", "down"])
def test_a_faulty_network_does_not_lock_tracking_out(scene, camera, moments, networks, plain, fault):
    def inference(query, given):
        if fault == "down":
            raise InferenceError("The GPU has gone.")
        answer = networks(query, given)
        if query == "offset":
            return answer | {"second_from_first": retract(answer["second_from_first"], step(yaw=2))}
        return answer

    with Navigator(scene, camera, inference=inference) as navigator:
        estimates = fed(navigator, moments)
    assert share_tracking(estimates[15:]) > 0.9
    assert mm_between(estimates[-1].pose, moments[-1].truth) < 1
    assert estimates[-1].cues == (("shading",) if fault == "down" else ("shading", "depth", "daapnet"))
    if fault == "down":
        assert_same(estimates, plain)


@pytest.mark.parametrize(
    ("settings", "code", "cues"),
    [
        ({"cues.shading": False, "cues.daapnet": False}, None, ("depth",)),
        ({"align.enabled": False}, "disabled", ("daapnet",)),
    ],
    ids=["depth", "DaAPNet"],
)
def test_a_network_alone_corrects_a_single_frame(scene, camera, moments, networks, settings, code, cues):
    moment = moments[0]._replace(tracked=retract(moments[0].truth, OFF))
    with Navigator(scene, camera, settings | {"single_frame": True}, inference=networks) as navigator:
        (estimate,) = fed(navigator, [moment])
    assert (estimate.cues, estimate.code) == (cues, code or estimate.code)
    assert mm_between(estimate.pose, moment.truth) < min(2, estimate.error_bound_mm)


@pytest.mark.parametrize("kind", ["mirrored", "another"])
def test_a_wrong_airway_is_not_tracking_and_the_bound_holds(recording, scene, kind):
    moments, rng = moments_of(recording)[::2], np.random.default_rng(1)
    path = np.array([m.truth for m in moments])
    wrong = (
        mirrored(scene.surface, path)
        if kind == "mirrored"
        else lined_up(grow_airway(rng), scene.surface, path, rng, 100)
    )
    with Navigator(Scene(wrong), camera_of(messages_of(recording, INFO)[0]), NO_NETWORKS) as navigator:
        estimates = fed(navigator, moments)
    holds = [
        mm_between(e.pose, m.truth) < e.error_bound_mm
        for e, m in zip(estimates, moments, strict=True)
        if e.pose is not None
    ]
    assert share_tracking(estimates) <= 0.02
    assert len(holds) > len(moments) / 2
    assert np.mean(holds) >= 0.9


def test_a_plain_tube_never_claims_to_know_how_deep_the_scope_is():
    wall, rng, truth = tube(), np.random.default_rng(0), rigid(exp([0.1, 0, 0]), [2 * MM, 0, 0])
    tracked = rigid(truth[:3, :3], [-1 * MM, 0, 5 * MM])
    moments = [Moment(n / 15, tracked, picture(wall, truth, rng)[..., ::-1], truth) for n in range(45)]
    with Navigator(wall, CAMERA, NO_NETWORKS) as navigator:
        for estimate in fed(navigator, moments):
            assert estimate.state is State.COASTING
            assert mm_between(estimate.pose, truth) < estimate.error_bound_mm


def test_a_spike_in_the_tracker_is_not_tracking(navigator, moments):
    assert fed(navigator, moments[:20])[-1].state is State.TRACKING
    estimate = navigator.add_pose(moments[20].stamp, retract(moments[20].tracked, step(x=8)))
    assert (estimate.state, estimate.code) == (State.COASTING, "tracker_jump")
    assert mm_between(estimate.pose, moments[20].truth) < estimate.error_bound_mm


@pytest.mark.parametrize(("frozen", "code"), [("bgr", "frozen_video"), ("tracked", "stale_tracker")])
def test_a_frozen_input_is_named_and_the_bound_holds(navigator, moments, frozen, code):
    fed(navigator, moments[:30])
    estimates = fed(navigator, [m._replace(**{frozen: getattr(moments[29], frozen)}) for m in moments[30:]])
    assert {estimate.code for estimate in estimates[10:]} == {code}
    assert all(mm_between(e.pose, m.truth) < e.error_bound_mm for e, m in zip(estimates, moments[30:], strict=True))
