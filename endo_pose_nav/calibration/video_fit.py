"""Asking the video whether a registration is right."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.config.settings import Config
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.frontend import Frontend, Viewfinder
from endo_pose_nav.frontend.search import search
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import DEG, MM, Array, six
from endo_pose_nav.integrity.estimate import State
from endo_pose_nav.integrity.video_faults import picture_fault
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.support.errors import BadMessageError

_PRIOR = np.diag(np.append(six(8 * MM, 14 * DEG), 0.2 * MM) ** 2)
_RELIEF, _MOST_RELIEF = 0.3, 0.7  # in a wrong place the wall's angle to the light fades from the fit
_SETTINGS = {
    "cues": {"shading": True, "depth": False, "daapnet": False},
    "camera": {"mirrored": False, "quarter_turns": 0},  # a segment's frames are upright
    "align.enabled": True,
    "single_frame": False,
    "transforms.ct_from_tracker": None,  # each pose brings its own
}


class Keyframe(NamedTuple):
    """One frame, ready to be fitted anywhere."""

    tracked: Array  # `tracker_from_camera`
    aligner: Aligner


class Run(NamedTuple):
    """What the navigator made of a segment."""

    share: float  # of its frames that the video confirmed
    tracked: Array  # (n, 4, 4) `tracker_from_camera` at those
    poses: Array  # (n, 4, 4) `ct_from_camera` at those
    lag: float


def by_shading(scene: Scene, config: Config) -> Navigator:
    """A navigator for segments, which needs no networks."""
    return Navigator(scene, settings=config.changed(_SETTINGS))


def keyframes(navigator: Navigator, segment: Segment, frames: Iterable[Frame]) -> list[Keyframe]:
    """Of those frames that show something and have a pose."""
    config, found = navigator.config, []
    viewfinder, tracker = Viewfinder(config.align.grid), segment.timeline(config.estimator.motion.smoothing_s)
    for frame in frames:
        view, sample = viewfinder.view(frame), tracker.at(frame.stamp, config.tracker.lag_s)
        if sample and view and not picture_fault(view, config.estimator.video):
            observation = Frontend(navigator.wall, config, navigator.networks).observe(view)
            found += [Keyframe(sample.pose, observation.aligner)] if observation else []
    return found


def judged(ct_from_tracker: Array, seen: list[Keyframe], config: Config) -> tuple[Array, Array]:
    """For each keyframe: the least mismatch near the registered pose, which is at most zero, and its pose."""
    parameters = config.changed({"estimator.search.starts": 13}).estimator
    priors = [ct_from_tracker @ keyframe.tracked for keyframe in seen]
    fits = [search(k.aligner, [], (p, 0.0, _PRIOR), parameters)[0] for k, p in zip(seen, priors, strict=True)]
    mismatches = [min(fit.misfit - _RELIEF * min(fit.lights[0, 2], _MOST_RELIEF), 0) for fit in fits]
    return np.array(mismatches), np.array([fit.pose for fit in fits])


def followed(navigator: Navigator, ct_from_tracker: Array, segment: Segment) -> Run:
    """Let the navigator follow the whole segment afresh."""
    navigator.reset()
    tracker, sent, confirmed, lag = segment.timeline(navigator.config.estimator.motion.smoothing_s), 0, [], 0.0
    links = {"ct_from_tracker": ct_from_tracker, "sensor_from_camera": np.eye(4)}
    for frame in segment.frames():
        while sent < len(segment.stamps) and segment.stamps[sent] < frame.stamp + 0.3:
            with suppress(BadMessageError):  # a stray sample
                navigator.add_pose(segment.stamps[sent], segment.poses[sent], reading=None, **links)
            sent += 1
        estimate = navigator.add_frame(frame.stamp, frame.image, frame.camera, rgb=True)
        lag = estimate.lag
        if estimate.state is State.TRACKING and (sample := tracker.at(frame.stamp, lag)):
            confirmed.append((sample.pose, estimate.pose))
    tracked, poses = np.array(confirmed).reshape(-1, 2, 4, 4).swapaxes(0, 1)
    return Run(len(confirmed) / max(len(segment.pictures), 1), tracked, poses, lag)
