import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.frames import FrameTree, MissingTransformError
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import exp, from_row, inverse, local_coordinates, log, retract, rigid, to_row
from endo_pose_nav.support.errors import NavError

steps = st.lists(st.floats(-1.5, 1.5, allow_subnormal=False), min_size=6, max_size=6).map(np.array)
poses = steps.map(lambda step: retract(np.eye(4), step))


@given(poses, steps)
def test_a_step_is_found_again(pose, step):
    assert local_coordinates(pose, retract(pose, step)) == pytest.approx(step, abs=2e-5)


@given(poses)
def test_rows_and_inverses(pose):
    assert from_row(to_row(pose)) @ inverse(pose) == pytest.approx(np.eye(4), abs=1e-9)


@given(poses, st.sampled_from([0, 1e-9, 1e-3, 1, 3, np.pi - 1e-6]))
def test_rotation_vectors_agree_with_scipy(pose, angle):
    vector = angle * pose[:3, 0]
    assert exp(vector) == pytest.approx(Rotation.from_rotvec(vector).as_matrix(), abs=1e-12)
    assert log(exp(vector)) == pytest.approx(vector, abs=1e-9)


def test_quaternions_are_xyzw():
    assert to_row(rigid(exp([0, 0, np.pi / 2]), [1, 2, 3])) == pytest.approx([1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5])


def test_quaternions_agree_with_tf_transformations():
    transformations = pytest.importorskip("tf_transformations")
    for quaternion in np.random.default_rng(0).normal(size=(50, 4)):
        matrix = transformations.quaternion_matrix(quaternion)
        assert from_row([0, 0, 0, *quaternion]) == pytest.approx(matrix)
        assert abs(to_row(matrix)[3:] @ transformations.quaternion_from_matrix(matrix)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", ()),
        ("plumb_bob", (-0.16, 0.02, 0.001, -0.0005, 0.0)),
        ("rational_polynomial", (0.3, 0.05, 0.0, 0.0, 0.0, 0.5, 0.05, 0.0)),
        ("equidistant", (-0.03, -0.02, 0.002, 0.001)),
    ],
)
def test_rays_project_onto_their_pixels(model, distortion):
    camera = Camera(80, 60, 50, 51, 41, 29, model, distortion)
    rays = camera.rays()
    assert np.linalg.norm(rays, axis=-1) == pytest.approx(1)
    assert camera.project(rays[7, 70][None])[0] == pytest.approx([70, 7], abs=1e-3)


def test_barrel_distortion_widens_the_view():
    ray = Camera(101, 101, 50, 50, 50, 50, "plumb_bob", (-0.1, 0, 0, 0, 0)).rays()[50, 95]
    assert ray[0] / ray[2] == pytest.approx(1, abs=1e-4)  # 1 - 0.1 * 1^3 = 45 / 50


def test_pixels_that_no_ray_reaches_are_zero():
    rays = Camera(100, 100, 40, 40, 49.5, 49.5, "plumb_bob", (-0.4, 0, 0, 0, 0)).rays()
    assert not rays[0, 0].any()
    assert rays[50, 50, 2] > 0.99


def test_resizing_keeps_the_view():
    camera = Camera(90, 60, 50, 50, 44, 31)
    assert camera.resized(30, 20).rays()[4, 9] == pytest.approx(camera.rays()[13, 28])


def test_an_uncalibrated_camera_is_refused():
    with pytest.raises(NavError, match="uncalibrated"):
        Camera(640, 480, 0, 0, 0, 0)


VELOCITY = np.array([0.01, 0, 0, 0.3, 0, 0])


def gliding(stamps, smoothing=0.035):
    timeline = PoseBuffer(smoothing)
    for stamp in stamps:
        timeline.add(stamp, retract(np.eye(4), VELOCITY * stamp))
    return timeline


@given(st.permutations([n / 40 for n in range(40)] + [0.5]), st.floats(0, 1.02, allow_subnormal=False))
def test_time_alignment_whatever_the_order(stamps, stamp):
    motion = gliding(stamps).at(stamp)
    assert local_coordinates(np.eye(4), motion.pose) == pytest.approx(VELOCITY * stamp, abs=1e-4)
    assert motion.velocity == pytest.approx(VELOCITY, abs=2e-3)


def test_nothing_is_made_up_in_a_hole_or_beyond_the_ends():
    timeline = gliding([0, 0.025, 0.05, 1.05, 1.075])
    assert [timeline.at(stamp) is not None for stamp in (-0.5, 0.04, 0.5, 1.06, 1.3)] == [0, 1, 0, 1, 0]


def test_a_lag_extends_the_reach_beyond_the_newest_sample():
    timeline = gliding(np.arange(21) / 40)
    assert timeline.at(0.65) is None
    assert timeline.at(0.45, lag=0.2).pose[0, 3] == pytest.approx(0.65 * VELOCITY[0])


@given(poses, poses, poses)
def test_frames_resolve_through_any_chain(base_from_tracker, tracker_from_ct, base_from_arm):
    tree = FrameTree()
    tree.add("base", "tracker", base_from_tracker)
    tree.add("tracker", "ct", tracker_from_ct)
    tree.add("base", "arm", base_from_arm, stamp=5.0)
    expected = inverse(base_from_tracker @ tracker_from_ct) @ base_from_arm
    assert tree.lookup("ct", "arm", 5.0) == pytest.approx(expected, abs=1e-9)
    assert tree.nearest_moving("ct", "arm") == "arm"


def test_missing_stale_and_circular_links_are_named():
    tree = FrameTree()
    tree.add("a", "b", np.eye(4), stamp=1.0)
    tree.add("x", "y", np.eye(4))
    tree.add("y", "x", np.eye(4))
    with pytest.raises(MissingTransformError, match="No transform a -> x; tf has a -> b, x -> y, y -> x"):
        tree.lookup("a", "x", 1.0)
    with pytest.raises(MissingTransformError, match=r"a -> b is 9\.0 s old"):
        tree.lookup("a", "b", 10.0)
