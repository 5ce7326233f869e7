from itertools import combinations

import numpy as np
import pytest
from estimation.beliefs import CONFIG, OFF, deg_between, mm_between, step
from frontend.tubes import picture, pouch, tube, view_of
from helpers import IMAGE, INFO, messages_of

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.frontend.frontend import Frontend, Viewfinder
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.frontend.pyramid import MEDIUM
from endo_pose_nav.frontend.search import search
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import DEG, MM, retract, separation, six
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.io.messages import camera_of
from endo_pose_nav.io.trajectories import read_tum

WIDE = np.diag(np.append(six(9 * MM, 6 * DEG), 0.2 * MM) ** 2)
POSE = retract(np.eye(4), step(2, -1, 3, 5, -10, 40))


def aligner_of(wall, view):
    return Frontend(wall, CONFIG, NetworkFrontend(wall, CONFIG.cues, None)).observe(view).aligner


def aligned(wall, start):
    aligner = aligner_of(wall, view_of(picture(wall, POSE, np.random.default_rng(0))))
    fits = aligner.start(start[None], start, 0.0, WIDE)
    aligner.improve(fits, MEDIUM, 5)
    aligner.settle(fits)
    aligner.settle(fits)
    return fits.each()[0]


def spread_mm(fit, direction):
    """Of the video alone, along a direction of `ct`."""
    own = direction @ fit.pose[:3, :3]
    return np.sqrt(own @ np.linalg.inv(fit.information + np.linalg.inv(WIDE) / 100)[:3, :3] @ own) / MM


def test_the_aligner_converges_from_nearby():
    fit = aligned(pouch(), retract(POSE, step(1, -1, 1.5, 3, -2, 4)))
    assert mm_between(fit.pose, POSE) < 0.3
    assert deg_between(fit.pose, POSE) < 1
    assert max(spread_mm(fit, axis) for axis in np.eye(3)) < 1


def test_in_a_plain_tube_the_aligner_finds_the_wall_and_sees_that_the_misfit_is_flat_along_it():
    start = POSE.copy()
    start[:3, 3] += np.array([1, 0.5, 4]) * MM
    fit = aligned(tube(), start)
    assert np.hypot(*fit.pose[:2, 3]) == pytest.approx(np.hypot(*POSE[:2, 3]), abs=0.2 * MM)
    assert abs(fit.axis @ fit.pose[2, :3]) > 0.95
    assert fit.curvature < CONFIG.estimator.aligner.aliasing
    assert spread_mm(fit, np.eye(3)[2]) > 5 * spread_mm(fit, np.eye(3)[0])


def test_a_start_in_the_tissue_is_brought_into_the_lumen():
    wall = tube()
    assert wall.distance_outside(aligned(wall, retract(POSE, step(x=9))).pose[:3, 3]) < 0


@pytest.fixture(scope="module")
def found(scene, short):
    """Searches a simulated frame from a prior that is so far off, and returns the fits and the truth."""
    image, camera = Decoder().decode(messages_of(short, IMAGE)[0]), camera_of(messages_of(short, INFO)[0])
    wall, truth = Scene(scene.surface.widened(0.25 * MM)), read_tum(short / "truth.tum").poses[0]

    def fits(offset, look=lambda image: image, hints=(), covariance=WIDE):
        view = Viewfinder(56).view(Frame(0.0, np.clip(look(image), 0, 255).astype(np.uint8, "C"), camera))
        prior = retract(truth, offset), 0.0, covariance
        return search(
            aligner_of(wall, view), [retract(truth, h) for h in hints], prior, CONFIG.estimator, polish=2
        ), truth

    return fits


@pytest.mark.parametrize("shift", [step(), step(z=-18), step(14, 10)], ids=["near", "back", "aside"])
def test_one_frame_is_found_from_far_off(found, shift):
    fits, truth = found(OFF + shift)
    assert mm_between(fits[0].pose, truth) < 1
    assert deg_between(fits[0].pose, truth) < 2.5
    assert all(separation(a.pose, b.pose, CONFIG.estimator.hypotheses.same) > 1 for a, b in combinations(fits, 2))


@pytest.mark.parametrize(
    "look",
    [lambda i: i[..., ::-1], lambda i: i[..., [1, 1, 1]], lambda i: 255 * (i / 255) ** 1.5, lambda i: i * [3, 1, 1]],
    ids=["blue", "grey", "gamma", "red blown out"],
)
def test_nothing_depends_on_one_channel_or_gamma(found, look):
    fits, truth = found(OFF, look)
    assert mm_between(fits[0].pose, truth) < 1


def test_a_hint_is_one_more_start(found):
    any_angle = np.diag(np.append(six(9 * MM, 60 * DEG), 0.2 * MM) ** 2)
    (alone, truth), (hinted, _) = (found(step(roll=100), hints=h, covariance=any_angle) for h in ([], [OFF / 4]))
    assert deg_between(hinted[0].pose, truth) < 2.5 < deg_between(alone[0].pose, truth)
