import csv
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from endo_pose_nav.evaluation.metrics import compare
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import Record, read_bag
from endo_pose_nav.io.images import Decoder
from endo_pose_nav.io.messages import camera_fields, camera_of, pose_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.pipeline.feed import Feed
from endo_pose_nav.pipeline.replay import run
from endo_pose_nav.support.outputs import MANIFEST, staged

IMAGE, INFO, POSE = "/endoscope/image_raw/compressed", "/endoscope/camera_info", "/em_tracker/pose"


def command(*arguments):
    words = [sys.executable, "-m", "endo_pose_nav.cli.main", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=400)


def errors_mm(estimate, truth):
    return np.linalg.norm(compare(read_tum(estimate), read_tum(truth)).mm, axis=1)


def estimates_of(path, navigator):
    """One for each frame of a bag. Give a `Feed` in the navigator's place to read its counts afterwards."""
    with read_bag(path) as bag:
        feed = navigator if isinstance(navigator, Feed) else Feed(navigator)
        return [result.estimate for result in run(bag, feed)]


def frames(out):
    with (out / "frames.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def codes(rows):
    """The stable part of each row's reason."""
    return [row["reason"].partition(":")[0] for row in rows]


def messages_of(recording, topic):
    with read_bag(recording / "bag") as bag:
        return [record.message() for record in bag.records([topic])]


def in_millimetres(topic, _, m):
    if topic == POSE:
        m.pose.position = type(m.pose.position)(*pose_of(m)[:3, 3] / MM)
    return [(topic, m)]


def unregistered(topic, _, m):
    if topic == "/tf_static":
        m.transforms = [link for link in m.transforms if link.child_frame_id != "em_tracker"]
    return [(topic, m)]


def to_png(image):
    return cv2.imencode(".png", np.ascontiguousarray(image[..., ::-1]))[1].ravel()


def processed(orientation):
    """An edit that mirrors and turns the video, and its calibration with it."""

    def edit(topic, _, m):
        if topic == IMAGE:
            m.data = to_png(orientation.applied(Decoder().decode(m)))
        return [(topic, replace(m, **camera_fields(orientation.applied_to(camera_of(m)))) if topic == INFO else m)]

    return edit


def rewritten(recording, path, edit):
    """A copy of a recording's bag. `edit(topic, index, message)` returns the (topic, message) pairs to store."""
    counts = {}
    with read_bag(recording / "bag") as bag, closing(BagWriter(path)) as copy:
        for record in bag.records(bag.kinds):
            counts[record.topic] = index = counts.get(record.topic, -1) + 1
            for topic, message in edit(record.topic, index, record.message()):
                if isinstance(message, bytes):
                    copy.write_record(Record(topic, record.kind, record.received, message))
                else:
                    copy.write(topic, record.received, message)
    return path


def old_result(folder):
    with staged(folder) as scratch:
        (scratch / "refined.tum").write_text("old")


def contents(folder):
    """Each file's text and each unfinished folder, by its path in that one."""
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST and (path.is_file() or path.name[0] == "."))
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in paths}
