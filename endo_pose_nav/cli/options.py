"""Options that several commands share."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from endo_pose_nav.config.settings import Config
    from endo_pose_nav.io.bags import Bag

Airway = Annotated[
    Path | None,
    typer.Option(metavar="MESH", help="The airway: a mesh such as STL, or a mask such as NIfTI."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="YAML", help="Settings, plain or as ROS parameters.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")
]
Target = Annotated[
    tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="A target in the scan: millimetres, LPS.")
]
Smooth = Annotated[bool, typer.Option("--smooth", help="Use each frame's future too: for evaluation, not causal.")]
Jobs = Annotated[int, typer.Option(min=1, max=64, help="Processes, of about 700 MB each.")]
Seed = Annotated[int, typer.Option(min=0, help="Picks the simulated patient, scope and errors.")]
Seconds = Annotated[float, typer.Option(min=0.01, max=7200, help="The simulated video's length.")]


def configuration(
    airway: Path | None,
    file: Path | None,
    assignments: list[str] | None,
    target: tuple[float, float, float] | None = None,
    more: dict[str, object] | None = None,
    bag: "Bag | None" = None,
) -> "Config":
    """The settings that those options give, over a bag's. `more` has a command's own; those left out are None."""
    from endo_pose_nav.config.sources import load_config

    flags = {
        "airway.path": airway and str(airway.absolute()),
        "guidance.target_mm": target and list(target),
        **(more or {}),
    }
    flags = {key: value for key, value in flags.items() if value is not None}
    if bag is None:
        return load_config(file, assignments or (), flags)
    from endo_pose_nav.io.recorded import recorded_settings

    return load_config(file, assignments or (), flags, recorded=partial(recorded_settings, bag))


def opened(path: Path | None) -> AbstractContextManager["Bag | None"]:
    """The bag, if one is named."""
    from endo_pose_nav.io.bags import read_bag

    return read_bag(path) if path else nullcontext()
