import math
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from estimation.beliefs import (
    BAD,
    CONFIG,
    EVIDENCE,
    MODEL,
    OBSTRUCTED,
    SHARP,
    among,
    deg_between,
    mm_between,
    place,
    step,
    tracked,
    untracked,
)
from frontend.tubes import tube

from endo_pose_nav.estimation.hypotheses import Hypotheses
from endo_pose_nav.estimation.priors import Motion
from endo_pose_nav.geometry.poses import exp, retract, rigid
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM, State
from endo_pose_nav.integrity.monitor import Assessment, Inputs, IntegrityMonitor, explained
from endo_pose_nav.integrity.reasons import Code, Reason

LIMITS = CONFIG.limits
POSE = rigid(exp([0, 0, 0.5]), [0, 0, 0])  # in the middle of a tube of 7 mm radius, looking along it
NOW, OFF = tracked(10.0, POSE), step(2, -1, 4, 2, -1, 3)
FAR_OUT = tracked(10.0, retract(POSE, step(x=60)))
TRUE = retract(POSE, OFF)
TIGHT, WIDE, TRACKERS = (0, 1.5), (TRACKING_BOUND_MM, LIMITS.bound_mm), (2.7 * CONFIG.tracker.error_mm, LIMITS.bound_mm)


def at(offset=OFF, probability=0.999, rank=0, **more):
    return place(NOW, offset, probability, name=(0.0, rank), **more)


SURE, BLANK = among(at()), Hypotheses.unknown(CONFIG.estimator, EVIDENCE)


def following(hypotheses):
    """The assessment of a frame just before, which has confirmed the leader."""
    leader = hypotheses.places[0]
    return Assessment(9.97, doubt=None, confirmed=9.97, published=leader.filter, name=leader.name)


@dataclass
class Case:
    """A frame at the stamp 10, then a sample, and what must come of it."""

    state: State
    code: str
    bound_mm: tuple[float, float] = (math.inf, math.inf)
    hypotheses: Hypotheses = SURE
    inputs: Inputs = field(default_factory=Inputs)
    before: Assessment | None = None  # by default the leader has been followed
    frame: Motion = NOW
    sample: Motion | None = None  # by default the frame's own instant
    pose: np.ndarray | None = None  # that is published, if it matters
    possible: tuple[np.ndarray, ...] = (TRUE,)  # poses that the bound must reach


def tracking(*arguments, **more):
    return Case(State.TRACKING, "", *arguments, **more)


def coasting(*arguments, **more):
    return Case(State.COASTING, *arguments, **more)


def lost(*arguments, **more):
    return Case(State.LOST, *arguments, **more)


def with_rival(offset, probability):
    """The rival has been found from a prior that far off, so that it is as sure of itself as the leader."""
    there = retract(TRUE, offset)
    rival = place(tracked(10.0, there), step(), probability, name=(0.0, 1))
    return {"hypotheses": among(at(probability=0.999 - probability), rival), "possible": (TRUE, there)}


def vague(axis):
    information = SHARP.copy()
    information[axis, axis] /= 2500
    return among(at(step() + OFF * (np.arange(6) != axis), information=information))


FAULTS = Code.DARK, Code.OVEREXPOSED, Code.FEATURELESS, Code.FROZEN_VIDEO, Code.OBSTRUCTED, Code.INTERNAL_ERROR
CASES = {
    "a sure place that fits": tracking(TIGHT, pose=TRUE),
    "a sample soon after": tracking(TIGHT, sample=tracked(10.05, POSE), pose=TRUE),
    "a repeated picture": tracking(TIGHT, inputs=Inputs(is_repeat=True)),
    "a negligible rival": tracking(TIGHT, with_rival(step(z=10), 0.01)["hypotheses"]),
    "a rival within the bound": tracking((1.2, TRACKING_BOUND_MM), **with_rival(step(z=1.5), 0.3)),
    "a rival further on": coasting("ambiguous", WIDE, pose=TRUE, **with_rival(step(z=10), 0.3)),
    "a rival that is only rolled": coasting("ambiguous", (0, LIMITS.bound_mm), **with_rival(step(roll=40), 0.3)),
    "a rival too far for a bound": lost("ambiguous", **with_rival(step(z=40), 0.3)),
    "the place may be unfound": coasting("ambiguous", (10, LIMITS.bound_mm), among(at(probability=0.8)), pose=TRUE),
    "the airway may be wrong": coasting("ambiguous", (10, LIMITS.bound_mm), among(at(), none=0.2), pose=TRUE),
    "the airway is likely wrong": coasting("no_match", TRACKERS, among(at(), none=0.99), pose=POSE),
    "the place is likely unfound": coasting("ambiguous", TRACKERS, among(at(probability=0.05)), pose=POSE),
    "the same, with an anchor": coasting(
        "no_match", TRACKERS, among(at(step(z=-9), 0.05, misfit=BAD), anchor=at().filter), pose=TRUE
    ),
    "no place yet": coasting("no_match", TRACKERS, BLANK, before=Assessment(), pose=POSE),
    "a flipped airway fits": coasting(
        "airway_flipped", TRACKERS, among(at(is_flipped=True)), before=Assessment(), pose=POSE
    ),
    "a sure place with a bad fit": coasting("no_match", TIGHT, among(at(misfit=BAD))),
    "a sure place behind mucus": coasting("obstructed", TIGHT, among(at(view=OBSTRUCTED))),
    "a view that leaves the depth open": coasting("uncertain", WIDE, vague(2)),
    "a view that leaves the roll open": coasting("uncertain", TIGHT, vague(5)),
    "a place in the tissue": coasting("outside_lumen", TIGHT, among(at(step(x=8))), possible=()),
    "a first place": coasting("relocalized", TIGHT, before=Assessment(9.97), pose=TRUE),
    "another place": coasting("relocalized", TIGHT, before=following(among(at(step(z=-9), rank=1))), pose=TRUE),
    "a place from an earlier frame's search": coasting("relocalized", TIGHT, among(replace(at(), fitted=9.8))),
    "a repeat of a picture in doubt": coasting(
        "no_match", TIGHT, inputs=Inputs(is_repeat=True), before=replace(following(SURE), doubt=Code.NO_MATCH)
    ),
    **{f"a frame with the fault {c.name}": coasting(c.name.lower(), TIGHT, inputs=Inputs(c)) for c in FAULTS},
    "DaAPNet's pose alone": coasting(
        "disabled", TRACKERS, BLANK, Inputs(Code.DISABLED, proposed=OFF), Assessment(), pose=TRUE
    ),
    "a tracker that leaps": coasting("tracker_jump", WIDE, sample=tracked(10.02, retract(POSE, step(x=4)))),
    "a tracker that leaps too far": lost("tracker_jump", sample=tracked(10.02, retract(POSE, step(z=40)))),
    "a late frame": coasting("late_video", (0, 3), sample=tracked(10.01 + LIMITS.confirmation_age_s, POSE)),
    "no frame for long": lost("no_video", sample=tracked(10.01 + LIMITS.video_age_s, POSE)),
    "a gap in the tracker": coasting("no_tracker", (0, 5), sample=untracked(10.05), pose=TRUE),
    "a long gap": lost("no_tracker", sample=untracked(11.9)),
    "a gap with no place": lost("no_tracker", hypotheses=BLANK, before=Assessment(), frame=untracked(10.0)),
    "a tracker far from the airway": lost("outside_airway", hypotheses=BLANK, before=Assessment(), frame=FAR_OUT),
}


@pytest.fixture(scope="module")
def monitor():
    return IntegrityMonitor(tube(), MODEL)


@pytest.mark.parametrize("name", CASES)
def test_state_reason_and_bound(monitor, name):
    case = CASES[name]
    assessment = monitor.assess(
        case.before or following(case.hypotheses), 10.0, case.hypotheses, case.frame, case.inputs
    )
    estimate = monitor.estimate(assessment, case.sample or case.frame)
    assert (estimate.state, estimate.code) == (case.state, case.code)
    assert estimate.reason.partition(": ")[2] or estimate.state is State.TRACKING
    assert case.bound_mm[0] <= estimate.error_bound_mm <= case.bound_mm[1]
    assert (estimate.pose is None) == (estimate.covariance is None) == (case.state is State.LOST)
    if case.state is State.TRACKING:
        assert estimate.error_bound_deg <= TRACKING_BOUND_DEG
    if case.pose is not None:
        assert mm_between(estimate.pose, case.pose) + deg_between(estimate.pose, case.pose) < 0.5
    for pose in case.possible if estimate.pose is not None else ():
        assert mm_between(estimate.pose, pose) < estimate.error_bound_mm
        assert deg_between(estimate.pose, pose) < estimate.error_bound_deg


def test_every_code_has_a_case_or_another_source():
    below = {Code.BAD_FRAME, Code.CLOCK_MISMATCH, Code.STALE_TRACKER}
    of_the_inputs = {Code.INACTIVE, Code.NO_TRANSFORM, Code.NO_CALIBRATION}
    assert {case.code for case in CASES.values()} - {""} == {c.name.lower() for c in set(Code) - below - of_the_inputs}


def test_a_frame_that_could_not_be_read_coasts(monitor):
    estimate = monitor.estimate(following(SURE), NOW, Code.BAD_FRAME)
    assert (estimate.state, estimate.code) == (State.COASTING, "bad_frame")


@pytest.mark.parametrize(
    ("assessment", "newest_sample", "code"),
    [
        (Assessment(), -math.inf, "no_tracker"),
        (Assessment(), 7.0, "no_tracker"),
        (Assessment(), 1.7e9, "clock_mismatch"),
        (following(SURE), -100.0, "no_tracker"),
    ],
)
def test_without_a_prior_the_pose_is_lost(monitor, assessment, newest_sample, code):
    estimate = monitor.without_prior(assessment, 10.0, newest_sample)
    assert (estimate.state, estimate.code, estimate.pose) == (State.LOST, code, None)


def test_a_fault_of_the_inputs_replaces_a_reason_but_never_gives_one(monitor):
    fine, late = (monitor.estimate(following(SURE), tracked(stamp, POSE)) for stamp in (10.0, 12.0))
    assert explained(fine, Reason(Code.STALE_TRACKER)).reason == ""
    assert explained(late, Reason(Code.STALE_TRACKER)).code == "stale_tracker"


def test_only_a_step_of_the_pose_counts_as_a_relocalization(monitor):
    def after(offset, **inputs):
        return monitor.assess(following(SURE), 10.0, among(at(OFF + offset, rank=1)), NOW, Inputs(**inputs))

    assert [after(step(z=z)).relocalizations for z in (0.2, 6)] == [0, 1]
    assert [each.confirmed for each in (after(step()), after(step(z=6)), after(step(), is_repeat=True))] == [
        10,
        9.97,
        9.97,
    ]


def test_only_a_sure_place_takes_the_pose_out_of_sight(monitor):
    def published(probability):
        hypotheses = among(at(step(x=12), probability, 1), at(probability=0.999 - probability))
        return monitor.assess(following(SURE), 10.0, hypotheses, NOW, Inputs()).name[1]

    assert [published(0.7), published(0.99)] == [0, 1]


def test_the_covariance_lies_along_the_axes_of_ct(monitor):
    estimate = monitor.estimate(following(vague(0)), NOW)
    assert abs(np.linalg.eigh(estimate.covariance[:3, :3])[1][:, -1] @ estimate.pose[:3, 0]) > 0.99


def test_hindsight_confirms_a_frame_whose_place_proved_right_unless_its_picture_was_at_fault(monitor):
    def code(causal, is_confirmed):
        return monitor.in_hindsight(causal, at().filter, Inputs(), is_confirmed=is_confirmed).code

    doubted, dark = Assessment(10.0, doubt=Code.AMBIGUOUS), Assessment(10.0, Inputs(Code.DARK), Code.DARK)
    assert [code(doubted, True), code(doubted, False), code(dark, True)] == ["", "ambiguous", "dark"]
