"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from endo_pose_nav.config import Config

Airway = Annotated[
    Path | None, typer.Option(metavar="MESH", help="The airway: PLY, STL or OBJ, or a NIfTI or NRRD mask.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="YAML", help="Settings, plain or as ROS parameters.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; may be repeated.")
]
Smooth = Annotated[bool, typer.Option("--smooth", help="Use each frame's future too: for evaluation, not causal.")]
Seed = Annotated[int, typer.Option(min=0, help="Picks the simulated patient, scope and errors.")]
Seconds = Annotated[float, typer.Option(min=0.01, max=7200, help="The simulated video's length.")]


def configuration(airway: Path | None, file: Path | None, assignments: list[str] | None, **switches: bool) -> "Config":
    """The settings that those options give."""
    from endo_pose_nav.config_sources import load_config

    flags: dict[str, object] = {name: True for name, on in switches.items() if on}
    return load_config(file, assignments or (), flags | ({"airway.path": str(airway.absolute())} if airway else {}))
