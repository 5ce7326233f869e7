"""Running the stack over a bag in one process, deterministically and without ROS."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config import Config
from endo_pose_nav.errors import NavError
from endo_pose_nav.evaluation.report import Report
from endo_pose_nav.evaluation.results import Summary, write_results
from endo_pose_nav.navigator import Navigator, Result
from endo_pose_nav.networks.questions import local_networks
from endo_pose_nav.recording.bags import Bag, read_bag
from endo_pose_nav.recording.topics import describe_topics, input_topics

Watcher = Callable[[Iterator[Result], int], Iterable[Result]]


def _progress_bar(results: Iterator[Result], frames: int) -> Iterable[Result]:
    return tqdm(results, "replay", frames, unit="frame", disable=None, leave=False)


def replay(bag_path: Path, config: Config, out: Path, watch: Watcher = _progress_bar) -> Summary:
    """Write refined.tum, tracker.tum, frames.csv, report.html and config.yaml into `out`."""
    with read_bag(bag_path) as bag:
        frames = bag.count([input_topics(bag, config)["image"]])
        scene, ask = Scene(load_surface(config.airway)), local_networks(config)
        navigator = Navigator(scene, config, ask=ask)
        results = watch(run(bag, navigator), frames)
        return write_results(results, Report(navigator, ask), config, out, str(bag_path), navigator.skipped)


def run(bag: Bag, navigator: Navigator) -> Iterator[Result]:
    """A result for each frame. It is an error if no frame that can be read gets a pose."""
    read, useful, reason = False, False, ""
    for result in _results(bag, navigator):
        if result.frame:
            read, useful, reason = True, useful or result.estimate.pose is not None, result.estimate.reason
        yield result
    if useful:
        return
    if not navigator.counts["image"] or (not read and not navigator.missing()):
        raise NavError(f"No image in {bag.path} is usable. The last: {navigator.complaints.get('image')}")
    if missing := navigator.missing():
        raise NavError(f"{missing} The bag has {describe_topics(bag)}.")
    raise NavError(f"No frame in {bag.path} has a pose: {reason}.")


def _results(bag: Bag, navigator: Navigator) -> Iterator[Result]:
    """Messages go in as they arrived, and a frame is finished before any that came too late for it."""
    roles = {topic: role for role, topic in input_topics(bag, navigator.config).items()}
    for record in bag.records(roles):
        yield from map(navigator.process, navigator.due(record.received))
        role = roles[record.topic]
        with navigator.skipping(role):
            navigator.receive(role, record.message(), record.received)
    yield from map(navigator.process, navigator.due(math.inf))
