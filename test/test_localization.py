from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import IMAGE, INFO, messages_of

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.estimation.hypotheses import Hypothesis
from endo_pose_nav.estimation.lag import LagEstimator
from endo_pose_nav.estimation.localizer import Localizer
from endo_pose_nav.estimation.veto import Veto
from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.frontend.frontend import Frame, Viewer
from endo_pose_nav.frontend.networks import NetworkFrontend, Proposal
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import DEG, MM, exp, local_coordinates, retract, rigid
from endo_pose_nav.integrity.estimate import State, bound95
from endo_pose_nav.io.images import decode_image
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.stamps import StampGuard
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.networks.inference import InferenceError
from endo_pose_nav.support.errors import BadMessageError

OFF = np.array([1.5 * MM, -1 * MM, 6 * MM, 4 * DEG, -3 * DEG, 5 * DEG])


@pytest.fixture(scope="module")
def view(short):
    """A frame, and its true pose."""
    camera = camera_of(messages_of(short, INFO)[0])
    return Frame(0.0, decode_image(messages_of(short, IMAGE)[0]), camera), read_tum(short / "truth.tum").poses[0]


def located(scene, config, frame, tracked, ask=None):
    localizer = Localizer(scene, config.changed({"single_frame": True}), ask=ask)
    localizer.on_sample(frame.stamp, tracked)
    return localizer.on_frame(frame)


def distance_mm(a, b):
    return np.linalg.norm(a[:3, 3] - b[:3, 3]) / MM


@pytest.mark.parametrize("shift_mm", [(0, 0, 0), (0, 0, -18), (14, 10, 0)])
def test_one_frame_is_found_from_far_off(scene, config, view, shift_mm):
    frame, truth = view
    estimate = located(scene, config, frame, retract(truth, OFF + np.array([*shift_mm, 0, 0, 0]) * MM))
    assert distance_mm(estimate.pose, truth) < min(1, estimate.error_bound_mm)
    assert np.linalg.norm(local_coordinates(truth, estimate.pose)[3:]) < 2.5 * DEG


@pytest.mark.parametrize(
    "look",
    [lambda i: i[..., ::-1], lambda i: i[..., [1, 1, 1]], lambda i: 255 * (i / 255) ** 1.5, lambda i: i * [3, 1, 1]],
    ids=["blue", "grey", "gamma", "red blown out"],
)
def test_nothing_depends_on_one_channel_or_gamma(scene, config, view, look):
    frame, truth = view
    frame = replace(frame, image=np.clip(look(frame.image), 0, 255).astype(np.uint8, "C"))
    assert distance_mm(located(scene, config, frame, retract(truth, OFF)).pose, truth) < 1


def test_a_proposal_is_a_start_or_with_alignment_off_the_answer(scene, config, view, monkeypatch):
    frame, truth = view
    tracked = retract(truth, np.array([0, 0, 0, 0, 0, 100 * DEG]))  # too far round for the search alone
    monkeypatch.setattr(NetworkFrontend, "proposal", lambda *_: Proposal(truth, None, None, None))
    config = config.changed({"tracker.error_deg": 60})
    assert np.linalg.norm(local_coordinates(truth, located(scene, config, frame, tracked).pose)[3:]) < 2.5 * DEG
    assert located(scene, config.changed({"align.enabled": False}), frame, tracked).pose == pytest.approx(truth)


def test_depth_of_any_scale_can_stand_in_for_shading(scene, config, view, networks):
    def ask(query, given):
        return {name: 7 * x if name == "depths" else x for name, x in networks(query, given).items()}

    frame, truth = view
    config = config.changed({"cues.shading": False, "cues.daapnet": False})
    estimate = located(scene, config, frame, retract(truth, OFF), ask)
    assert (estimate.cues, distance_mm(estimate.pose, truth) < 2) == (("depth",), True)


def test_depth_is_scaled_to_metres_by_the_airway(scene, config, view, short, networks):
    (frame, truth), advisor = view, NetworkFrontend(scene, config.cues, networks)
    depth = advisor.in_metres(advisor.depth(Viewer(scene, config).sight(frame, None)), truth)
    true = cv2.imread(str(short / "depth" / "00000.png"), cv2.IMREAD_UNCHANGED) * 0.01 * MM
    ratios = depth.window.spread(depth.cells, frame.camera)[true > 0] / true[true > 0]
    assert np.isfinite(ratios).mean() > 0.9
    assert np.nanmean(np.abs(ratios - 1)) < 0.13


def test_prism_tells_the_motion_between_two_frames(scene, config, view, short, networks):
    (frame, _), poses, viewer = view, read_tum(short / "truth.tum").poses, Viewer(scene, config)
    sights = [viewer.sight(replace(frame, image=decode_image(m)), None) for m in messages_of(short, IMAGE)]
    advisor, still, left = NetworkFrontend(scene, config.cues, networks), [], []
    for n in range(0, 50, 5):
        still.append(local_coordinates(poses[n], poses[n + 8]))
        left.append(local_coordinates(advisor.stepped(sights[n], poses[n], sights[n + 8]), poses[n + 8]))
    for part in (np.s_[:, :3], np.s_[:, 3:]):
        assert np.linalg.norm(np.array(left)[part]) < 0.7 * np.linalg.norm(np.array(still)[part])


def test_failing_networks_leave_the_shading_and_show_in_the_cues(scene, config, view, networks):
    def ask(query, given):
        if 1 < stamp < 2:
            raise InferenceError("The GPU has gone.")
        return networks(query, given)

    (frame, truth), rng, localizer, seen = view, np.random.default_rng(0), Localizer(scene, config, ask=ask), {}
    for stamp in np.arange(30) / 10:
        localizer.on_sample(stamp, retract(truth, OFF))
        image = cv2.add(frame.image, rng.integers(0, 3, frame.image.shape, np.uint8))
        estimate = localizer.on_frame(Frame(stamp, image, frame.camera))
        seen[stamp] = estimate.state, estimate.cues[:2], localizer.advisor.problem
    assert seen[1.9] == (State.TRACKING, ("shading",), "The GPU has gone.")
    assert seen[0.9] == seen[2.9] == (State.TRACKING, ("shading", "depth"), "")


def test_daapnet_vetoes_a_pose_that_it_sees_elsewhere(scene, config, view, networks):
    frame, truth = view
    sight = Viewer(scene, config).sight(frame, None)

    def objection(pose, confirmed, standing=50, ask=networks):
        leader = Hypothesis((0, 0), None, SimpleNamespace(pose=pose), 1.0, standing=standing, margin=0.1)
        return Veto(NetworkFrontend(scene, config.cues, ask)).objection(sight, leader, confirmed)

    assert not objection(truth, -np.inf, standing=0)
    assert not objection(retract(truth, OFF), frame.stamp - 0.03)  # not asked while a tried place is trusted
    assert "does not match" in objection(retract(truth, OFF), frame.stamp - 0.03, standing=0)
    assert objection(retract(truth, OFF), -np.inf)
    assert not objection(retract(truth, OFF), -np.inf, ask=None)


def test_a_panel_that_touches_the_field_is_left_out(view):
    rng, image = np.random.default_rng(0), cv2.resize(view[0].image[30:100, 30:100], (200, 200))
    panel = cv2.blur(rng.integers(20, 60, (200, 150, 3), np.uint8), (9, 9))
    panel[:, 100:] = 0
    field = FieldOfViewFinder().update(np.hstack([np.maximum(image, 100), panel]))
    assert field.mean() == pytest.approx(200 / 350, abs=0.03)


def test_a_plain_tube_never_claims_to_know_how_deep_the_scope_is(config):
    along, around = np.meshgrid(np.arange(-300, 301, 2), np.arange(90) * 4 * DEG, indexing="ij")
    vertices = np.stack([7 * np.cos(around), 7 * np.sin(around), along], axis=-1).reshape(-1, 3) * MM
    a = np.arange(len(vertices) - 90)
    b = a // 90 * 90 + (a + 1) % 90
    scene = Scene(Surface.facing_out(vertices, np.concatenate([np.c_[a, b, a + 90], np.c_[b, b + 90, a + 90]])))
    camera, truth = Camera(96, 96, 48, 48, 47.5, 47.5), rigid(exp([0.1, 0, 0]), [2 * MM, 0, 0])
    image = Renderer(scene, camera).render(truth).image
    localizer, rng = Localizer(scene, config), np.random.default_rng(0)
    for stamp in np.arange(90) / 30:
        localizer.on_sample(stamp, rigid(truth[:3, :3], [-1 * MM, 0, 5 * MM]))
        estimate = localizer.on_frame(Frame(stamp, cv2.add(image, rng.integers(0, 4, image.shape, np.uint8)), camera))
        assert estimate.state is State.COASTING
        assert distance_mm(estimate.pose, truth) < estimate.error_bound_mm
    assert np.hypot(*estimate.pose[:2, 3]) / MM == pytest.approx(2, abs=0.4)
    assert abs(estimate.pose[2, 3] - 5 * MM) < 5 * MM


def settled(scene, config, view):
    """A localizer that has been tracking one view, with fresh noise in each frame, up to the stamp 2."""
    (frame, truth), localizer, rng = view, Localizer(scene, config), np.random.default_rng(0)
    for stamp in np.arange(61) / 30:
        localizer.on_sample(stamp, truth)
        frame = replace(
            frame, stamp=stamp, image=cv2.add(view[0].image, rng.integers(0, 3, frame.image.shape, np.uint8))
        )
        estimate = localizer.on_frame(frame)
    assert estimate.state is State.TRACKING
    return localizer, frame, truth


def test_a_frozen_picture_is_noticed_when_the_scope_only_rolls(scene, config, view):
    localizer, frame, truth = settled(scene, config, view)
    for time in np.arange(1, 60) / 30:
        localizer.on_sample(2 + time, retract(truth, np.array([0, 0, 0, 0, 0, 4 * DEG * time])))
        estimate = localizer.on_frame(replace(frame, stamp=2 + time))
        assert estimate.reason == "the picture is frozen" or time < 0.5


def test_a_spike_in_the_tracker_is_not_tracking(scene, config, view):
    localizer, _, truth = settled(scene, config, view)
    localizer.on_sample(2.025, retract(truth, np.array([8 * MM, 0, 0, 0, 0, 0])))
    estimate = localizer.newest()
    assert (estimate.state, estimate.reason) == (State.COASTING, "the tracker has jumped")
    assert distance_mm(estimate.pose, truth) < estimate.error_bound_mm


@pytest.mark.parametrize("shape", ["round", "octagon"])
def test_the_field_is_found_beside_text_and_round_a_dark_lumen(shape):
    y, x = np.abs(np.indices((360, 640)) - np.reshape([180, 420], (2, 1, 1)))
    field = np.hypot(x, y) < 160 if shape == "round" else (np.maximum(x, y) < 160) & (x + y < 230)
    image = np.where(field & (np.hypot(x, y) > 60), 140, 16).astype(np.uint8)[..., None].repeat(3, axis=2)
    cv2.putText(image, "ID 12345", (10, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)
    finder = FieldOfViewFinder()
    assert finder.update(np.full_like(image, 16)) is None
    found = cv2.resize(finder.update(image).astype(np.uint8), (640, 360)) > 0
    assert not (found & ~field).any()
    assert found.sum() > 0.93 * field.sum()


@pytest.mark.parametrize("spread", [(1, 1, 1), (1, 1, 0.01), (5, 0.3, 0.3), (3, 2, 1)])
def test_the_bound_holds_95_percent(spread):
    errors = np.random.default_rng(0).normal(0, spread, (100_000, 3))
    assert np.mean(np.linalg.norm(errors, axis=1) < bound95(np.diag(spread) ** 2.0)) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("lag", [-0.19, 0.0, 0.12])
def test_the_lag_is_estimated(lag):
    def pose(time):
        return rigid(exp(0.2 * np.sin(np.array([1.3, 1.9, 0.7]) * time)), np.zeros(3))

    rng, tracker, estimator = np.random.default_rng(0), PoseBuffer(0.035), LagEstimator()
    for stamp in np.arange(600) / 30:
        tracker.add(stamp, retract(pose(stamp - lag), rng.normal(0, 0.2 * DEG, 6)))
        estimator.add(stamp, pose(stamp), tracker)
    assert estimator.lag == pytest.approx(lag, abs=0.01)


def test_one_wild_stamp_is_dropped_but_a_jump_is_followed():
    guard = StampGuard()
    assert not guard.has_jumped_back(100.0, 0.0)
    for wild in (1e9, 0.0):
        with pytest.raises(BadMessageError):
            guard.has_jumped_back(wild, 0.1)
        assert not guard.has_jumped_back(100.1, 0.1)
    assert not guard.has_jumped_back(130.0, 30.0)  # a pause
    with pytest.raises(BadMessageError):
        guard.has_jumped_back(50.0, 30.1)
    assert guard.has_jumped_back(50.1, 30.2)
