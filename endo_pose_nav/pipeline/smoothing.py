"""`replay --smooth`: estimates that use the future too, in batches so that a run's length does not matter."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from endo_pose_nav.estimation import smoother
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.hypotheses import Hypothesis
from endo_pose_nav.estimation.priors import TrackerPrior
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.integrity.monitor import Assessment
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.pipeline.feed import Result

_FUTURE = 450  # frames that it sees ahead, at least
_PICTURES = 30  # of so many frames that wait for it, one keeps its picture for the report


class _Frame(NamedTuple):
    result: Result
    places: Sequence[Hypothesis]  # that were fitted to it
    assessment: Assessment


def smoothed(results: Iterable[Result], navigator: Navigator) -> Iterator[Result]:
    """The same frames with better estimates. Each result must be the navigator's latest when it is taken."""
    waiting, start = list[_Frame](), None
    for n, result in enumerate(results):
        stamp, step = result.estimate.stamp, navigator.latest
        if waiting and stamp <= waiting[-1].result.estimate.stamp:  # the bag has looped
            yield from _revised(navigator, start, waiting, len(waiting))[0]
            waiting, start = [], None
        places = [h for h in step.hypotheses.places if h.fitted == stamp]
        waiting.append(_Frame(result._replace(frame=None) if n % _PICTURES else result, places, step.assessment))
        if len(waiting) == 2 * _FUTURE:
            revised, start = _revised(navigator, start, waiting, _FUTURE)
            yield from revised
            del waiting[:_FUTURE]
    yield from _revised(navigator, start, waiting, len(waiting))[0]


def _revised(
    navigator: Navigator, start: Filter | None, frames: list[_Frame], count: int
) -> tuple[list[Result], Filter | None]:
    """The first `count` frames' results, and the filter with which the next batch starts."""
    results, fits = [frame.result for frame in frames[:count]], _fits_that_proved_right(frames)
    if not any(fits):
        return results, None
    config, final = navigator.config, frames[-1].assessment
    window = config.estimator.motion.smoothing_s / 2  # the poses have been smoothed once already
    tracker = TrackerPrior(config, PoseBuffer(window, math.inf))
    for frame in frames:
        if (estimate := frame.result.estimate).tracked is not None:
            tracker.add(estimate.stamp, estimate.tracked, navigator.stages.prior.tracker.sensor_from_camera)
    stamps = {row: f.result.estimate.stamp for row, f in enumerate(frames) if f.result.estimate.tracked is not None}
    motions = {row: motion for row, stamp in stamps.items() if (motion := tracker.at(stamp, final.inputs.lag))}
    if not motions:
        return results, None
    start = start or Filter.unknown(navigator.model, next(iter(motions.values())))
    passes = smoother.forwards(start, list(motions.values()), [fits[row] for row in motions])
    last = max(row for row, fit in enumerate(fits) if fit)
    for row, each, belief in zip(motions, passes, smoother.backwards(passes), strict=True):
        start = each.updated if row < count else start
        if row < min(count, last + 1):
            causal = frames[row].assessment
            inputs = causal.inputs._replace(lag=final.inputs.lag, lag_variance=final.inputs.lag_variance)
            estimate = navigator.monitor.in_hindsight(causal, belief, inputs, is_confirmed=bool(fits[row]))
            results[row] = results[row]._replace(estimate=replace(estimate, tracked=results[row].estimate.tracked))
    return results, start


def _fits_that_proved_right(frames: Sequence[_Frame]) -> list[Hypothesis | None]:
    """For each frame, the hypothesis that was confirmed then or next, if its fit to that frame is an inlier."""
    fits, name = [], None
    for result, places, assessment in reversed(frames):
        name = assessment.name if assessment.confirmed == result.estimate.stamp else name
        fits.append(next((h for h in places if h.name == name and h.is_inlier), None))
    return fits[::-1]
