"""Timing `replay`."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from endo_pose_nav.config.settings import Config
from endo_pose_nav.pipeline.feed import Result
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.support.errors import NavError


class Timing(NamedTuple):
    """Seconds and bytes."""

    frame: float  # the mean over all frames but the first: reading, decoding, localizing and writing
    fixed: float  # all the rest
    memory: int  # of the whole process so far


def time_replay(bag: Path, config: Config, out: Path) -> Timing:
    """Replay a bag once, as the command does."""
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
    # getrusage would count the parent's peak too.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Timing(further / (len(ticks) - 1), time.perf_counter() - began - further, int(kilobytes) * 1024)
