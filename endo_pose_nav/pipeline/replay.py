"""Running the stack over a bag in one process, deterministically and without ROS."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.io.bags import Bag, read_bag
from endo_pose_nav.io.topics import describe_topics, input_topics
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.pipeline.feed import Feed, Result
from endo_pose_nav.pipeline.smoothing import smoothed
from endo_pose_nav.reports.report import Report
from endo_pose_nav.reports.results import RESULTS, Summary, write_results
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import refuse_foreign

Watcher = Callable[[Iterator[Result], int], Iterable[Result]]


def _progress_bar(results: Iterator[Result], frames: int) -> Iterable[Result]:
    return tqdm(results, "replay", frames, unit="frame", disable=None, leave=False)


def replay(
    source: Path | Bag,
    config: Config,
    out: Path,
    watch: Watcher = _progress_bar,
    *,
    smooth: bool = False,
    greedy: bool = False,
) -> Summary:
    """Write refined.tum, tracker.tum, frames.csv, report.html and config.yaml into `out`. `greedy` is `Scene`'s."""
    if smooth and config.single_frame:
        raise NavError("--smooth joins frames that --single-frame keeps apart. Leave out one of them.")
    refuse_foreign(out, RESULTS)
    with read_bag(source) as bag:
        frames = bag.count([input_topics(bag, config)["image"]])
        with Navigator(Scene(load_surface(config.airway), greedy=greedy), settings=config) as navigator:
            results = watch(run(bag, feed := Feed(navigator)), frames)
            results = smoothed(results, navigator) if smooth else results
            report = Report(navigator.scene, navigator.wall, config, navigator.inference)
            return write_results(results, report, config, out, str(bag.path), feed.skipped)


def run(bag: Bag, feed: Feed) -> Iterator[Result]:
    """A result for each frame. It is an error if no frame that can be read gets a pose."""
    read, useful, reason = False, False, ""
    for result in map(feed.process, feed.fed(bag)):
        if result.frame:
            read, useful, reason = True, useful or result.estimate.pose is not None, result.estimate.reason
        yield result
    if useful:
        return
    if not feed.counts["image"] or (not read and not feed.missing()):
        raise NavError(f"No image in {bag.path} is usable. The last: {feed.complaints.get('image')}")
    if missing := feed.missing():
        raise NavError(f"{missing.words or missing.code.value} The bag has {describe_topics(bag)}.")
    raise NavError(f"No frame in {bag.path} has a pose: {reason}.")
