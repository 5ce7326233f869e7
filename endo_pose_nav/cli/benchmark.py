"""`endo-pose-nav benchmark`"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.process import use_one_thread


def benchmark(
    bag: Annotated[
        Path | None, typer.Option("--bag", metavar="BAG", help="Time this, not a simulated procedure.")
    ] = None,
    airway: options.Airway = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    seconds: options.Seconds = 20.0,
) -> None:
    """Time each further frame of `replay` against the eager PyTorch baseline, in one run."""
    settings = options.configuration(airway, config, assignments)
    from endo_pose_nav.evaluation.speed import time_replay
    from endo_pose_nav.simulation.procedure import Procedure, simulate_for

    use_one_thread()
    with TemporaryDirectory() as scratch:
        if bag is None:
            bag, procedure = Path(scratch, "bag"), Procedure(seed=seed, seconds=seconds, size=480, depth_every=0)
            settings = simulate_for(settings, procedure, Path(scratch))
        timing = time_replay(bag, settings, Path(scratch, "replay"))
    from endo_pose_nav.evaluation.baseline import time_baseline

    baseline = time_baseline()
    print(f"replay, each further frame  {timing.frame * 1e3:7.2f} ms")
    print(f"replay, start and report    {timing.fixed:7.2f} s")
    print(f"replay, peak memory         {timing.memory / 1e6:7.0f} MB")
    print(f"baseline, each frame        {baseline * 1e3:7.0f} ms")
    print(f"baseline / replay           {baseline / timing.frame:7.1f}")
