"""`endo-pose-nav accuracy`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options


def accuracy(
    out: options.Out,
    airway: Annotated[
        list[Path] | None, typer.Option(metavar="MESH", help="An airway to use beside grown ones; may be repeated.")
    ] = None,
    scenario: Annotated[list[str] | None, typer.Option(help="Only this scenario; may be repeated.")] = None,
    tuning: Annotated[bool, typer.Option("--tuning", help="The half that constants may be chosen on.")] = False,
    jobs: options.Jobs = 2,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    smooth: options.Smooth = False,
) -> None:
    """Replay and score seeded simulated procedures, in their own airways and in wrong ones."""
    settings = options.configuration(None, config, assignments)
    airways = [settings.airway.model_copy(update={"path": str(path.absolute())}) for path in airway or ()]
    from endo_pose_nav.evaluation.accuracy import HELD_OUT, TUNING, measure, summary, trials

    chosen = trials(TUNING if tuning else HELD_OUT, airways, scenario or ())
    print(summary(measure(chosen, settings, out, jobs, smooth=smooth)))
    print(f"Simulated procedures: the mean, and the worst in brackets. Each is in {out / 'accuracy.csv'}")
