"""Timing `replay`."""

import resource
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from endo_pose_nav.config import Config
from endo_pose_nav.errors import NavError
from endo_pose_nav.navigator import Result
from endo_pose_nav.replay import replay


class Timing(NamedTuple):
    """Seconds and bytes."""

    frame: float  # the mean over all frames but the first: reading, decoding, localizing and writing
    fixed: float  # all the rest
    memory: int  # of the whole process so far


def time_replay(bag: Path, config: Config, out: Path) -> Timing:
    """Replay a bag once."""
    ticks: list[float] = []

    def timed(results: Iterator[Result], _frames: int) -> Iterator[Result]:
        for result in results:
            yield result
            ticks.append(time.perf_counter())

    began = time.perf_counter()
    replay(bag, config, out, timed, greedy=True)
    if len(ticks) < 2:
        raise NavError(f"{bag} has one frame; timing takes more.")
    further = ticks[-1] - ticks[0]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return Timing(further / (len(ticks) - 1), time.perf_counter() - began - further, memory)
