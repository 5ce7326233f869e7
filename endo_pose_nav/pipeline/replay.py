"""Running the stack over a bag in one process, deterministically and without ROS."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.smoother import Moment, RtsSmoother
from endo_pose_nav.io.bags import Bag, read_bag
from endo_pose_nav.io.topics import describe_topics, input_topics
from endo_pose_nav.navigator import Navigator, Result
from endo_pose_nav.networks.inference import local_networks
from endo_pose_nav.reports.report import Report
from endo_pose_nav.reports.results import Summary, write_results
from endo_pose_nav.support.errors import NavError

_FUTURE = 450  # frames that smoothing sees ahead, at least
_PICTURES = 30  # of so many frames that wait for it, one keeps its picture for the report

Watcher = Callable[[Iterator[Result], int], Iterable[Result]]


def _progress_bar(results: Iterator[Result], frames: int) -> Iterable[Result]:
    return tqdm(results, "replay", frames, unit="frame", disable=None, leave=False)


def replay(
    bag_path: Path,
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
    with read_bag(bag_path) as bag:
        frames = bag.count([input_topics(bag, config)["image"]])
        scene, ask = Scene(load_surface(config.airway), greedy=greedy), local_networks(config)
        navigator = Navigator(scene, config, ask=ask)
        navigator.warm_up()
        results = watch(run(bag, navigator), frames)
        results = _smoothed(results) if smooth else results
        return write_results(results, Report(navigator, ask), config, out, str(bag_path), navigator.skipped)


def run(bag: Bag, navigator: Navigator) -> Iterator[Result]:
    """A result for each frame. It is an error if no frame that can be read gets a pose."""
    read, useful, reason = False, False, ""
    for result in map(navigator.process, navigator.fed(bag)):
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


def _smoothed(results: Iterable[Result]) -> Iterator[Result]:
    """The same frames, with estimates that use their future too."""
    hindsight, waiting = RtsSmoother(), list[Result]()

    def released(count: int) -> Iterator[Result]:
        estimates = hindsight.revised([Moment(r.estimate, r.belief) for r in waiting if r.belief], count)
        yield from map(Result, estimates, (r.frame for r in waiting))
        del waiting[:count]

    for n, result in enumerate(results):
        if waiting and result.estimate.stamp <= waiting[-1].estimate.stamp:  # the bag has looped
            yield from released(len(waiting))
            hindsight = RtsSmoother()
        waiting.append(result._replace(frame=None) if n % _PICTURES else result)
        if len(waiting) == 2 * _FUTURE:
            yield from released(_FUTURE)
    yield from released(len(waiting))
