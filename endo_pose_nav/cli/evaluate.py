"""`endo-pose-nav evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options


def evaluate(
    estimate: Annotated[Path, typer.Argument(metavar="ESTIMATE", help="A TUM file, or the folder of a replay.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A TUM file, or a folder with a truth.tum.")],
    out: options.Out,
    tracker: Annotated[
        Path | None,
        typer.Option(
            metavar="TUM", help="The uncorrected poses. By default tracker.tum beside ESTIMATE, or em.tum beside TRUTH."
        ),
    ] = None,
) -> None:
    """Score a trajectory against the truth, beside the uncorrected tracker."""
    from endo_pose_nav.evaluation.evaluate import evaluate

    print(evaluate(estimate, truth, out, tracker))
    print(f"Report: {out / 'evaluation.html'}")
