import cv2
import numpy as np
import pytest
from estimation.beliefs import deg_between, mm_between, step
from helpers import IMAGE, INFO, messages_of

from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.frontend.frontend import Frontend, Viewfinder
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import MM, local_coordinates, retract
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.networks.inference import InferenceError


@pytest.fixture(scope="module")
def video(short):
    """The frames, their true poses and the field."""
    camera = camera_of(messages_of(short, INFO)[0])
    frames = [Frame(n / 30, Decoder().decode(m), camera) for n, m in enumerate(messages_of(short, IMAGE))]
    return frames, read_tum(short / "truth.tum").poses, FieldOfViewFinder().update(frames[0].image)


@pytest.fixture
def frontend(scene, config, networks):
    return NetworkFrontend(scene, config.cues, networks)


def test_depth_is_scaled_to_metres_by_the_airway(frontend, video, short):
    frames, poses, field = video
    depth = frontend.in_metres(frontend.depth(frames[0], field), poses[0])
    true = cv2.imread(str(short / "depth" / "00000.png"), cv2.IMREAD_UNCHANGED) * 0.01 * MM
    ratios = depth.window.spread(depth.cells, frames[0].camera)[true > 0] / true[true > 0]
    assert np.isfinite(ratios).mean() > 0.9
    assert np.nanmean(np.abs(ratios - 1)) < 0.13


def test_prism_tells_the_motion_between_two_frames(frontend, video):
    (frames, poses, field), still, left = video, [], []
    for n in range(0, 50, 5):
        still.append(local_coordinates(poses[n], poses[n + 8]))
        left.append(local_coordinates(frontend.odometry(frames[n], frames[n + 8], field, poses[n]), poses[n + 8]))
    for part in (np.s_[:, :3], np.s_[:, 3:]):
        assert np.linalg.norm(np.array(left)[part]) < 0.7 * np.linalg.norm(np.array(still)[part])


def test_daapnet_proposes_a_pose_nearer_the_truth(frontend, video):
    frames, poses, field = video
    proposal = frontend.proposal(frames[0], field, retract(poses[0], step(1.5, -1, 3, 4, -3, 5)), 6)
    assert mm_between(proposal.pose, poses[0]) < 1.5
    assert deg_between(proposal.pose, poses[0]) < 3


def test_a_cue_that_is_off_is_never_asked_for(scene, config, video):
    frames, poses, field = video
    frontend = NetworkFrontend(scene, config.changed({"cues.depth": False, "cues.daapnet": False}).cues, pytest.fail)
    assert frontend.depth(frames[0], field) is frontend.proposal(frames[0], field, poses[0], 2) is None


def test_failing_networks_leave_the_shading_and_show_in_the_cues(scene, config, video, networks, caplog):
    def infer(query, given):
        if 0.5 < frame.stamp < 1.2:
            raise InferenceError("The GPU has gone.")
        return networks(query, given)

    client, finder, seen, with_depth = NetworkFrontend(scene, config.cues, infer), Viewfinder(56), [], 0
    frontend = Frontend(scene, config.changed({"networks.depth_rate_hz": 5}), client)
    for frame in video[0][::2]:
        with_depth += frontend.observe(finder.view(frame)).depth is not None
        seen.append((frontend.cues(frozenset({"daapnet"})), client.problem))
    assert seen[5] == seen[-1] == (("shading", "depth", "daapnet"), "")
    assert seen[15] == (("shading",), "The GPU has gone.")
    assert with_depth == 10 - 3
    assert caplog.text.count("The GPU has gone.") == 1
