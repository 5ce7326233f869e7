"""`endo-pose-nav plan`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread


def plan(
    out: options.Out,
    airway: options.Airway = None,
    target: options.Target = None,
    landmarks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The target as a 3D Slicer point list: .fcsv or .mrk.json.")
    ] = None,
    label: Annotated[str | None, typer.Option(help="Which of several landmarks.")] = None,
    scope_mm: Annotated[float | None, typer.Option(help="The scope's diameter; guidance.scope_diameter_mm.")] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Find the route from the trachea to a target."""
    if landmarks and target:
        raise NavError("--target and --landmarks both name a target. Leave out one of them.")
    if landmarks:
        from endo_pose_nav.io.landmarks import read_landmarks

        target = read_landmarks(landmarks).one_in_mm(label)
    settings = options.configuration(airway, config, assignments, target, {"guidance.scope_diameter_mm": scope_mm})
    from endo_pose_nav.reports.plan import plan

    use_one_thread()
    print(plan(settings, out))
    coordinates = " ".join(f"{x:g}" for x in settings.guidance.target_mm or ())
    print(f"Page: {out / 'plan.html'}. To be guided, give `replay` or `demo` --target {coordinates}")
