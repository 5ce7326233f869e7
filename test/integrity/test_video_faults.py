from types import SimpleNamespace

import numpy as np
import pytest
from estimation.beliefs import CONFIG, step, tracked, untracked
from frontend.tubes import picture, tube, view_of

from endo_pose_nav.frontend.frontend import Viewfinder
from endo_pose_nav.geometry.poses import retract
from endo_pose_nav.integrity.reasons import Code
from endo_pose_nav.integrity.stale_tracker import StaleTrackerCheck
from endo_pose_nav.integrity.video_faults import VideoCheck

START = retract(np.eye(4), step(x=2, yaw=35))


@pytest.fixture(scope="module")
def wall():
    return tube(lambda along, around: 7 + np.sin(along / 2) + np.sin(3 * around), 200)


@pytest.fixture(scope="module")
def film(wall):
    """Views in one field, of the wall from a step off the start, or of any image."""
    finder, rng = Viewfinder(56), np.random.default_rng(0)
    for _ in range(3):
        view_of(np.full((96, 96, 3), 99, np.uint8), finder=finder)

    def view(stamp, offset, is_noisy=True):
        is_image = offset.ndim == 3
        return view_of(
            offset if is_image else picture(wall, retract(START, offset), rng if is_noisy else None), stamp, finder
        )

    return view


@pytest.mark.parametrize(
    ("colour", "code"), [((3, 3, 3), Code.DARK), ((253, 253, 253), Code.OVEREXPOSED), ((200, 40, 30), Code.FEATURELESS)]
)
def test_a_picture_of_one_colour_says_nothing(film, colour, code):
    image = np.full((96, 96, 3), colour, np.uint8) + np.random.default_rng(0).integers(0, 3, (96, 96, 3), np.uint8)
    assert VideoCheck(CONFIG.estimator).fault(film(0.0, image), tracked(0.0)) is code


def test_video_that_has_always_been_black_is_dark():
    assert VideoCheck(CONFIG.estimator).fault(view_of(np.zeros((96, 96, 3), np.uint8)), tracked(0.0)) is Code.DARK


def test_a_view_that_is_mostly_hidden_is_obstructed():
    check = VideoCheck(CONFIG.estimator)
    assert [check.obstruction(SimpleNamespace(open=share)) for share in (0.95, 0.3)] == [None, Code.OBSTRUCTED]


@pytest.mark.parametrize(
    ("camera", "is_noisy", "tracker", "prior", "is_frozen"),
    [
        pytest.param(step(), False, step(z=4), tracked, True, id="one picture while the scope advances"),
        pytest.param(step(), False, step(roll=4), tracked, True, id="one picture while it only rolls"),
        pytest.param(step(), True, step(yaw=12), tracked, True, id="a grabber's noise while it turns"),
        pytest.param(step(), True, step(z=8), tracked, False, id="a live picture while the patient breathes"),
        pytest.param(step(), False, step(), tracked, False, id="one picture at rest"),
        pytest.param(step(), False, step(z=4), untracked, False, id="one picture with no tracker"),
        pytest.param(step(z=4, yaw=12), True, step(z=4, yaw=12), tracked, False, id="both move"),
    ],
)
def test_a_picture_is_frozen_if_it_stands_while_the_tracker_moves(film, camera, is_noisy, tracker, prior, is_frozen):
    check, stamps = VideoCheck(CONFIG.estimator), np.arange(15) / 15
    faults = [check.fault(film(t, camera * t, is_noisy), prior(t, retract(START, tracker * t))) for t in stamps]
    assert set(faults[10 if is_frozen else 0 :]) == {Code.FROZEN_VIDEO if is_frozen else None}
    assert check.fault(film(1.0, step(z=5, yaw=20)), prior(1.0, retract(START, tracker))) is None


def test_a_picture_that_a_converter_sends_twice_is_a_repeat_and_no_fault(film):
    check, velocity = VideoCheck(CONFIG.estimator), step(z=25)
    for n in range(8):
        view, motion = film(n / 60, velocity * (n // 2) / 30, False), tracked(n / 60, retract(START, velocity * n / 60))
        assert (check.fault(view, motion), check.is_repeat) == (None, n % 2 == 1)


def repeated(film, picture_at, moves_first=True):
    """The check, and which samples it accepted, when a tracker repeats one reading for 1.5 s from the stamp 0."""
    check, accepted = StaleTrackerCheck(CONFIG.estimator), []
    assert not moves_first or check.accepts(-0.1, b"elsewhere")
    for stamp in np.arange(23) / 15:
        accepted.append(check.accepts(stamp, b"here"))
        check.add(film(stamp, picture_at(stamp)))
    return check, accepted


@pytest.mark.parametrize("moves_first", [True, False])
def test_a_tracker_that_repeats_itself_while_the_picture_moves_is_stale_until_it_moves_too(film, moves_first):
    check, accepted = repeated(film, lambda stamp: step(z=5, yaw=15) * stamp, moves_first)
    assert (check.is_stale, any(accepted[1 if moves_first else 10 :])) == (True, False)
    assert (check.accepts(1.6, b"further"), check.is_stale) == (True, False)


@pytest.mark.parametrize("moves_first", [True, False])
def test_a_noiseless_tracker_at_rest_is_believed_while_the_picture_stands_too(film, moves_first):
    check, accepted = repeated(film, lambda _: step(), moves_first)
    assert (check.is_stale, all(accepted[10 if moves_first else 0 :])) == (False, True)


def test_a_black_picture_does_not_vouch_for_a_repeating_tracker(film):
    assert repeated(film, lambda _: np.zeros((96, 96, 3), np.uint8))[0].is_stale


def test_a_driver_that_polls_too_fast_has_its_repeats_dropped_but_is_not_stale():
    check = StaleTrackerCheck(CONFIG.estimator)
    verdicts = [(check.accepts(n / 120, bytes([n // 3])), check.is_stale) for n in range(60)]
    assert verdicts[3:] == [(n % 3 == 0, False) for n in range(3, 60)]
