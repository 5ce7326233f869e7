"""The localizer's threads and queues, in lockstep with a bag."""

from contextlib import ExitStack

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("endo_pose_nav.msg")

from helpers import estimates_of
from lockstep import Gate, Lockstep
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from endo_pose_nav.calibration.registration import Registration
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.integrity.estimate import State
from endo_pose_nav.io.messages import stamp_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.pipeline.feed import Feed


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def plain(stack, config, monkeypatch):
    """Without the networks."""
    return Lockstep(stack, config.changed({"cues.depth": False, "cues.daapnet": False}), monkeypatch)


@pytest.fixture
def gate(stack, monkeypatch):
    """Holds whoever calls that attribute, at most until the test ends."""

    def close(owner, name):
        monkeypatch.setattr(owner, name, held := Gate(getattr(owner, name)))
        stack.callback(held.opened.set)
        return held

    return close


@pytest.fixture(scope="module")
def replayed_samples(short, scene, config, networks):
    estimates = []
    with Navigator(scene, settings=config, inference=networks) as navigator:
        estimates_of(short / "bag", Feed(navigator, on_estimate=estimates.append))
    return estimates


def split(messages, frame):
    """Before the frame with that number, and from it on."""
    row = [n for n, (role, _, _) in enumerate(messages) if role == "image"][frame]
    return messages[:row], messages[row:]


def frame_stamps(messages):
    return [stamp_of(message) for role, _, message in messages if role == "image"]


def errors(estimates, recording):
    stamps, poses = read_tum(recording / "truth.tum")
    true = np.column_stack([np.interp([e.stamp for e in estimates], stamps, axis) for axis in poses[:, :3, 3].T])
    return np.linalg.norm([e.pose[:3, 3] for e in estimates] - true, axis=1) / MM


@pytest.mark.parametrize("watched", [(), (f"{topics.DEPTH}/image", topics.ATTENTION)], ids=["alone", "debug images"])
def test_live_gives_replays_estimates_whoever_watches(stack, short, config, replayed_samples, monkeypatch, watched):
    live = Lockstep(stack, config, monkeypatch)
    images = [live.listen(Image, topic) for topic in watched]
    live.until(
        lambda: all(p.get_subscription_count() for p in live.localizer.publishers if p.topic_name[1:] in watched)
    )
    live.play(live.messages(short / "bag"))
    estimates = live.estimates()
    live.until(lambda: all(len(heard) > 2 for heard in images))

    assert (estimates[-1].state, estimates[-1].cues) == (State.TRACKING, ("shading", "depth", "daapnet"))
    for own, replayed in zip(estimates, replayed_samples, strict=True):
        assert (own.reason, own.cues, own.lag) == (replayed.reason, replayed.cues, replayed.lag)
        assert (own.error_bound_mm, own.error_bound_deg) == (replayed.error_bound_mm, replayed.error_bound_deg)
        assert own.pose == pytest.approx(replayed.pose, abs=1e-7)


@pytest.mark.parametrize(
    ("function", "code"),
    [
        ("frontend.frontend.Frontend.observe", "internal_error"),
        ("io.inputs.CameraInput.pixels", "late_video"),
    ],
)
def test_an_exception_in_the_video_thread_is_logged_once_and_the_pose_coasts_on(plain, short, caplog, function, code):
    before, rest = split(plain.messages(short / "bag"), 20)
    during, after = split(rest, 14)
    plain.play(before)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"endo_pose_nav.{function}", lambda *_: 1 / 0)
        plain.play(during)
    plain.play(after)
    estimates = plain.estimates()

    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    failing = [e for e in estimates if frame_stamps(during)[11] < e.stamp < frame_stamps(during)[-1]]
    assert {(e.state, e.code) for e in failing} == {(State.COASTING, code)}
    assert (errors(failing, short) < [e.error_bound_mm for e in failing]).all()
    assert (State.LOST not in {e.state for e in estimates}, estimates[-1].state) == (True, State.TRACKING)


def test_too_much_video_is_dropped_oldest_first_and_holds_up_no_sample(plain, short, gate):
    before, rest = split(plain.messages(short / "bag"), 20)
    plain.play(before)
    held, (first, others) = gate(plain.feed.camera, "pixels"), split(split(rest, 20)[0], 2)
    plain.deliver(first)
    plain.until(held.reached.is_set)
    plain.deliver(others)
    newest = [stamp_of(message) for role, _, message in others if role == "tracker"][-1]
    plain.until(lambda: any(abs(stamp_of(status) - newest) < 0.02 for status in plain.statuses))

    count = len(plain.taken)
    held.opened.set()
    plain.settle()
    due = [stamp for stamp in frame_stamps(before + first + others) if plain.feed.covers(stamp)]
    assert plain.taken[count:] == due[-4:]
    plain.until(lambda: plain.report()["frames dropped as too many"] == str(len(due) - len(plain.taken)))
    assert len(due) - len(plain.taken) > 10


def test_a_clock_jump_empties_every_queue(plain, short, gate):
    lap = plain.messages(short / "bag")
    before, rest = split(lap, 50)
    plain.play(before)
    held, drawing, drawn = gate(plain.feed.camera, "pixels"), Gate(lambda: None), []
    plain.stack.callback(drawing.opened.set)
    plain.debug.put(drawing)
    plain.until(drawing.reached.is_set)
    plain.debug.put(lambda: drawn.append("an old frame"))
    queued, waiting = split(rest, 3)
    plain.deliver(queued)
    plain.until(held.reached.is_set)
    plain.deliver((role, queued[-1][1], message) for role, _, message in waiting if role == "image")
    count, relocalizations = len(plain.taken), plain.feed.navigator.latest.assessment.relocalizations

    again = [(role, received + queued[-1][1] - lap[0][1], message) for role, received, message in lap]
    jump = [entry for entry in again if entry[0] == "tracker"][:2]  # one stamp alone might be a wild one
    plain.deliver((role, queued[-1][1], message) for role, _, message in jump)
    held.opened.set()
    drawing.opened.set()
    plain.settle()
    assert (plain.taken[count:], plain.feed.history.segment().pictures) == ([], [])
    assert plain.feed.navigator.latest.frame is None  # not even the one that was being decoded

    plain.play(split(split(again, 30)[0], 2)[1])
    last = plain.estimates()[-1]
    assert (set(plain.taken[count:]) <= set(frame_stamps(lap)[2:30]), drawn) == (True, [])
    assert (last.state, last.relocalizations > relocalizations, errors([last], short) < 1) == (
        State.TRACKING,
        True,
        True,
    )


def test_deactivation_answers_a_pending_registration_and_its_result_goes_nowhere(plain, monkeypatch):
    slow = Gate(lambda *_: Registration(np.eye(4), 1.0, 0.0))
    plain.stack.callback(slow.opened.set)
    monkeypatch.setattr("endo_pose_nav.nodes.common.registration_service.register", slow)
    pending = plain.send(Trigger, topics.REGISTER)
    plain.until(slow.reached.is_set)
    plain.following(plain.statuses, 2)  # the node goes on meanwhile
    assert "under way" in plain.call(Trigger, topics.REGISTER).message

    assert plain.transition("deactivate")
    plain.until(pending.done)
    assert (pending.result().success, "deactivated" in pending.result().message) == (False, True)
    assert "inactive" in plain.call(Trigger, topics.REGISTER).message

    assert plain.transition("activate")
    monkeypatch.setattr("endo_pose_nav.nodes.common.registration_service.register", next_one := Gate(lambda *_: 1 / 0))
    plain.stack.callback(next_one.opened.set)
    pending = plain.send(Trigger, topics.REGISTER)
    plain.until(next_one.reached.is_set)
    slow.opened.set()
    plain.following(plain.statuses, 5)
    next_one.opened.set()
    plain.until(pending.done)
    assert (pending.result().success, "ZeroDivisionError" in pending.result().message) == (False, True)
