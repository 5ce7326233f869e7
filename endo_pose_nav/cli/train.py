"""`endo-pose-nav train`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError


class Networks(str, Enum):
    """Which to train."""

    both = "both"
    prism = "prism"
    daapnet = "daapnet"


class Recipe(str, Enum):
    """What they learn from."""

    supervised = "supervised"
    self_supervised = "self-supervised"


def train(
    out: options.Out,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A bag, a video, a folder of images, or clips that `train` saved."),
    ] = None,
    airway: Annotated[Path | None, typer.Option(metavar="MESH", help="Adapt to this airway, in simulation.")] = None,
    network: Networks = Networks.both,
    recipe: Annotated[Recipe | None, typer.Option(help="By default supervised where the truth is known.")] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="WEIGHTS", help="A folder, `shipped` (for footage or an airway) or `nothing` (otherwise)."
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="For each network, shared among its stages.")] = None,
    clips: Annotated[int | None, typer.Option(min=10, help="How many to simulate.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32, help="Picks the clips, the batches and the first weights.")
    ] = 0,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Train PRISM and DaAPNet. With no data, it rebuilds the shipped weights. The same command resumes a run."""
    from endo_pose_nav.config.sources import read_assignments

    if data and (airway or clips):
        raise NavError(f"--airway and --clips are for simulating clips, but {data} is given to train on. Drop one.")
    ours = [each for each in assignments or () if "." not in each.partition("=")[0]]
    settings = options.configuration(airway, config, [each for each in assignments or () if each not in ours])
    from endo_pose_nav.training.job import Options, train
    from endo_pose_nav.training.process_group import joined
    from endo_pose_nav.training.sources import Source

    names = ("prism", "daapnet") if network is Networks.both else (network.value,)
    requested = Options(out, names, recipe.value if recipe else None, start, steps, seed, read_assignments(ours))
    with joined(settings.networks.device) as group:
        for line in train(requested, Source(data, settings, out / "clips", clips, seed, group), group):
            if group.rank == 0:
                print(line, flush=True)
