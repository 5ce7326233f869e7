"""What a rig sends, and what must change before the stack can work with it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.calibration.point_fit import placed
from endo_pose_nav.calibration.reading import SegmentReader
from endo_pose_nav.calibration.video_fit import by_shading, followed, judged, keyframes
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.orientation import ORIENTATIONS, Orientation
from endo_pose_nav.geometry.poses import DEG, MM, RAS_FROM_LPS, Array, unit
from endo_pose_nav.integrity.estimate import TRACKING_BOUND_DEG, TRACKING_BOUND_MM
from endo_pose_nav.io import messages
from endo_pose_nav.io.bags import Bag, Record
from endo_pose_nav.io.topics import input_topics, role_of
from endo_pose_nav.support.errors import NavError

_SLOWEST = 10.0  # Hz
_TIMED = 300  # messages of each topic
_FURTHEST = 3.0  # m from a tracker's origin
_NEAR = 20 * MM  # the median distance of a registered path from the lumen, at most
_CHORD, _CHORDS = 20 * MM, 3  # longer than a breath; and how many of them tell the way that the scope advances
_ASKEW = 60  # degrees
_WORKS = 0.5  # the share of frames confirmed
_PLAINLY = 0.04  # in mismatch


class Finding(NamedTuple):
    """One fact, and what to change because of it, if anything."""

    subject: str
    found: str
    change: str = ""

    def __str__(self) -> str:
        return f"{'CHANGE' if self.change else 'ok':7}{self.subject:14}{self.found} {self.change}".rstrip()


def check(bag: Bag, scene: Scene, config: Config) -> Iterator[Finding]:
    """The findings, each as soon as it is known. They end at the first fault that hides the rest."""
    yield from _topics(bag)
    reader = SegmentReader(config)
    try:
        roles = input_topics(bag, config)
        segment = reader.widest(bag)
    except NavError as error:
        yield Finding("inputs", "They are not all there.", str(error))
        return
    yield Finding("inputs", ", ".join(f"{role} on {topic}" for role, topic in roles.items()) + ".")
    for role, count in reader.skipped.items():
        many = count > 0.05 * reader.counts[role]
        found = f"{count} of {reader.counts[role]} messages were skipped. {reader.complaints[role]}"
        yield Finding(role, found, "Mend the driver." * many)
    if whole := reader.camera.camera:
        across = 2 * np.degrees(np.arctan(min(whole.width / whole.fx, whole.height / whole.fy) / 2))
        yield Finding(
            "calibration", f"{whole.width} x {whole.height}, {whole.model}, about {across:.0f} degrees across."
        )
    if reader.ct_from_tracker is not None:
        yield Finding("tf", reader.tracker.tf_summary())
    for finding in _geometry(segment, reader, scene, config):
        yield finding
        if finding.change:
            return
    if reader.ct_from_tracker is not None and config.tracker.measures_roll:
        yield from _video(segment, reader.ct_from_tracker, scene, config)


def _topics(bag: Bag) -> Iterator[Finding]:
    """Every topic of a type that could be an input."""
    roles = {topic: role for topic, kind in bag.kinds.items() if (role := role_of(topic, kind))}
    times: dict[str, list[float]] = defaultdict(list)
    firsts: dict[str, Record] = {}
    for record in bag.records(roles):
        firsts.setdefault(record.topic, record)
        if len(times[record.topic]) < _TIMED:
            with suppress(NavError):  # by stamps where there are any, since messages may arrive in bursts
                times[record.topic].append(
                    record.received if record.kind == messages.TF else messages.stamp_of(record.message())
                )
    for topic, record in sorted(firsts.items()):
        count, span = bag.count([topic]), float(np.ptp(times[topic] or [0]))
        rate = (len(times[topic]) - 1) / span if span else 0
        found = f"{topic}: {count} of {record.kind.rpartition('/')[2]}" + f" at {rate:.1f} Hz" * bool(rate)
        try:
            message = record.message()
        except NavError as error:
            yield Finding("topic", f"{found}. The first is unreadable. {error}")
            continue
        if roles[topic] == "image":
            found += f", {getattr(message, 'encoding', None) or message.format!r}"
        if record.kind != messages.TF:
            found += f", in the frame {messages.frame_of(message)!r}"
        slow = roles[topic] in ("image", "tracker") and rate < _SLOWEST
        yield Finding("topic", found + "." + f" Under {_SLOWEST:g} Hz is slow for an input." * slow)


def _geometry(segment: Segment, reader: SegmentReader, scene: Scene, config: Config) -> Iterator[Finding]:
    """The caller stops at the first that asks for a change."""
    points = segment.poses[:, :3, 3]
    reach = float(np.median(np.linalg.norm(points, axis=1)))
    found = (
        f"The sensor is {reach:.3g} m from the tracker's origin, and its path is {segment.extent / MM:.3g} mm across."
    )
    if reach > _FURTHEST or segment.extent > _FURTHEST:
        yield Finding("units", found, "Those are millimetres: set tracker.units=mm.")
    yield Finding(
        "units", found, "Those are metres: set tracker.units=m." * (config.tracker.units == "mm" and reach < 3 * MM)
    )

    stamps = [stamp for stamp, _, _ in segment.pictures] or [np.nan]
    apart = max(stamps[0] - segment.stamps[-1], segment.stamps[0] - stamps[-1])
    if not apart <= 0:
        yield Finding("clocks", f"The stamps of video and tracker are {apart:.3g} s apart.", "Stamp both on one clock.")
    yield Finding("clocks", "The stamps of video and tracker overlap.")

    yield from _hand_eye(segment, reader, config)

    if (ct_from_tracker := reader.ct_from_tracker) is None:
        frames = config.frames.prefixed()
        found = f"There is no transform {frames.ct} -> {frames.tracker}; {reader.tracker.tf_summary()}"
        yield Finding("registration", found, "Run `register`.")
        return
    if config.transforms.ct_from_tracker and config.transforms.airway_hash not in ("", scene.surface.hash):
        yield Finding("registration", "It belongs to another airway, by its transforms.airway_hash.", "Run `register`.")
    path = placed(ct_from_tracker, points[:: 1 + len(points) // 500])
    outside, flipped = (np.maximum(-scene.clearance(each)[0], 0) for each in (path, placed(RAS_FROM_LPS, path)))
    inside, median = np.mean(outside == 0), np.median(outside) / MM
    found = f"{inside:.0%} of the tracker's path lies in the airway, and half of it within {median:.1f} mm."
    if np.median(outside) > _NEAR > np.median(flipped):
        yield Finding(
            "path", found, "It would fit with x and y flipped: swap RAS and LPS in airway.space, or run `register`."
        )
    yield Finding(
        "path", found, "Check that the airway is this patient's, and run `register`." * bool(np.median(outside) > _NEAR)
    )


def _hand_eye(segment: Segment, reader: SegmentReader, config: Config) -> Iterator[Finding]:
    """A scope advances along its optical axis, whatever the registration."""
    frames, step = config.frames.prefixed(), reader.tracker.contradictions(segment.stamps[-1]).get("sensor_from_camera")
    if step is not None:
        mm, deg = np.linalg.norm(step[:3]) / MM, np.linalg.norm(step[3:]) / DEG
        found = (
            f"transforms.sensor_from_camera is {mm:.1f} mm and {deg:.0f} degrees from tf's, and is used in its place."
        )
        change = f"Remove whichever is outdated: the setting, or tf's {frames.sensor} -> {frames.camera}."
        yield Finding("hand-eye", found, change * bool(mm > TRACKING_BOUND_MM or deg > TRACKING_BOUND_DEG))
    if config.tracker.measures_roll and len(chords := _chords(segment)) >= _CHORDS:
        heading = np.abs(np.linalg.eigh(chords.T @ chords)[1][:, -1])
        deg, axis = np.arccos(heading[2]) / DEG, "xyz"[heading.argmax()]
        change = f"Its {axis} axis points forward, but {frames.camera} must have z forward, x right and y down. "
        change += "Name the optical frame in frames.camera, or run `calibrate hand-eye`."
        yield Finding(
            "axes", f"The scope advances at {deg:.0f} degrees to the camera's z axis.", change * bool(deg > _ASKEW)
        )


def _chords(segment: Segment) -> Array:
    """The directions (n, 3), in the camera's axes, from one place on its way to the first that is a chord further."""
    chords, first = [], 0
    for row, pose in enumerate(segment.poses):
        if np.linalg.norm(way := pose[:3, 3] - segment.poses[first, :3, 3]) > _CHORD:
            chords.append(unit(way) @ segment.poses[(first + row) // 2, :3, :3])
            first = row
    return np.array(chords)


def _video(segment: Segment, ct_from_tracker: Array, scene: Scene, config: Config) -> Iterator[Finding]:
    navigator, frames, scores = by_shading(scene, config), list(segment.frames(8)), {}
    now = Orientation(config.camera.mirrored, config.camera.quarter_turns)
    for other in tqdm(ORIENTATIONS, "orientations", disable=None, leave=False):
        seen = keyframes(navigator, segment, (_as_if(frame, now, other) for frame in frames))
        scores[other] = judged(ct_from_tracker, seen, config)[0].mean() if seen else 0.0
    best, second = sorted(scores, key=scores.__getitem__)[:2]
    if best != now and scores[best] < scores[now] - _PLAINLY and scores[best] < scores[second] - _PLAINLY / 2:
        change = f"Set camera.mirrored={str(best.mirrored).lower()} and camera.quarter_turns={best.quarter_turns}."
        yield Finding("orientation", f"The video fits best if it is taken to be {best}.", change)
        return
    yield Finding("orientation", f"No other fits plainly better than video that is {now}.")

    run = followed(navigator, ct_from_tracker, segment)
    change = "Record with the scope moving past forks. Check the airway, `calibrate`, and `register`." * (
        run.share < _WORKS
    )
    yield Finding("video", f"It confirms the pose in {run.share:.0%} of the frames.", change)
    if not change:
        far = abs(run.lag - config.tracker.lag_s) > 0.15
        found = f"The tracker's stamps are {run.lag * 1e3:.0f} ms later than the video's, give or take 30."
        yield Finding("lag", found, f"Set tracker.lag_s={run.lag:.3f}, or measure it with `calibrate hand-eye`." * far)


def _as_if(frame: Frame, now: Orientation, other: Orientation) -> Frame:
    """The frame as it would be under other settings."""
    image, camera = now.applied(frame.image), now.applied_to(frame.camera)
    return replace(frame, image=other.undone(image), camera=other.undone_in(camera))
