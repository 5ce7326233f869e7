"""`endo-pose-nav benchmark`"""

from enum import Enum
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.process import use_one_thread


class Part(str, Enum):
    """What can be timed."""

    replay = "replay"
    sizes = "sizes"
    commands = "commands"
    live = "live"
    training = "training"
    gpu = "gpu"
    all = "all"


def benchmark(
    part: Annotated[list[Part] | None, typer.Option(help="By default replay; may be repeated.")] = None,
    bag: Annotated[
        Path | None, typer.Option("--bag", metavar="BAG", help="Time this, not a simulated procedure.")
    ] = None,
    airway: options.Airway = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    seconds: options.Seconds = 20.0,
) -> None:
    """Time `replay` against the eager PyTorch baseline in one run; or the live nodes, every command, or the GPU."""
    settings = options.configuration(airway, config, assignments)
    parts = [each.value for each in Part if each is not Part.all and {each, Part.all} & set(part or [Part.replay])]
    if on_cpu := [name for name in parts if name != "gpu"]:
        from endo_pose_nav.harness.benchmark import Benchmark
        from endo_pose_nav.simulation.procedure import Procedure

        use_one_thread()
        with TemporaryDirectory() as scratch:
            timer = Benchmark(
                settings, Procedure(seed=seed, seconds=seconds, size=480, depth_every=0), bag, Path(scratch)
            )
            for figure in chain.from_iterable(getattr(timer, name)() for name in on_cpu):
                print(figure, flush=True)
    if "gpu" in parts:
        from endo_pose_nav.harness.baseline import time_gpu

        print(*time_gpu(), sep="\n")
