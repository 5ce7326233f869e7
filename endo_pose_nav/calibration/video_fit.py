"""Asking the video whether a registration is right."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.localizer import Localizer
from endo_pose_nav.frontend import search
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.factors import BlindError
from endo_pose_nav.frontend.frontend import Frame, Viewer
from endo_pose_nav.geometry.poses import DEG, MM, Array
from endo_pose_nav.integrity.estimate import State

_PRIOR = np.diag(np.array([8 * MM] * 3 + [14 * DEG] * 3 + [0.2 * MM]) ** 2)
_STARTS = 14


class Keyframe(NamedTuple):
    """One frame, ready to be fitted anywhere."""

    tracked: Array  # `tracker_from_camera`
    aligner: Aligner


class Run(NamedTuple):
    """What the localizer made of a segment."""

    share: float  # of its frames that the video confirmed
    tracked: Array  # (n, 4, 4) `tracker_from_camera` at those
    poses: Array  # (n, 4, 4) `ct_from_camera` at those
    lag: float


def by_shading(config: Config) -> Config:
    """The settings for a localizer that needs no networks."""
    return config.changed({"cues.shading": True, "align.enabled": True, "single_frame": False})


def keyframes(wall: Scene, config: Config, segment: Segment, frames: Iterable[Frame]) -> list[Keyframe]:
    """Of those frames that show something and have a pose."""
    viewer = Viewer(wall, by_shading(config).changed({"single_frame": True}))
    tracker, found = segment.timeline(0.05), []
    for frame in frames:
        with suppress(BlindError):
            if motion := tracker.at(frame.stamp, config.tracker.lag_s):
                found.append(Keyframe(motion.pose, viewer.aligner(viewer.sight(frame, None), None)))
    return found


def judged(ct_from_tracker: Array, seen: list[Keyframe]) -> tuple[Array, Array]:
    """For each keyframe: the least mismatch near the registered pose, and the pose that has it."""
    priors = [ct_from_tracker @ keyframe.tracked for keyframe in seen]
    fits = [search.search(g.aligner, [p], p, 0.0, _PRIOR, _STARTS, 1)[0] for g, p in zip(seen, priors, strict=True)]
    return np.array([min(fit.mismatch, 0) for fit in fits]), np.array([fit.pose for fit in fits])


def followed(localizer: Localizer, ct_from_tracker: Array, segment: Segment) -> Run:
    """Let a fresh copy of the localizer follow the whole segment."""
    localizer, tracker, sent, confirmed = localizer.restarted(), segment.timeline(0.05), 0, []
    for frame in segment.frames():
        while sent < len(segment.stamps) and segment.stamps[sent] < frame.stamp + 0.3:
            localizer.on_sample(segment.stamps[sent], ct_from_tracker @ segment.poses[sent])
            sent += 1
        estimate = localizer.on_frame(frame)
        if estimate.state is State.TRACKING and (motion := tracker.at(frame.stamp, estimate.lag)):
            confirmed.append((motion.pose, estimate.pose))
    tracked, poses = np.array(confirmed).reshape(-1, 2, 4, 4).swapaxes(0, 1)
    return Run(len(confirmed) / max(len(segment.pictures), 1), tracked, poses, localizer.belief.lag)
