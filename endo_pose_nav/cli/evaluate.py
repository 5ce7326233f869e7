"""`endo-pose-nav evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options


def evaluate(
    estimate: Annotated[
        Path, typer.Argument(metavar="ESTIMATE", help="A TUM file, or the folder of a `replay` or a `depth`.")
    ],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A TUM file, or a folder with truth.tum or depth/.")],
    out: options.Out,
    tracker: Annotated[
        Path | None,
        typer.Option(
            metavar="TUM", help="The uncorrected poses. By default tracker.tum beside ESTIMATE, or em.tum beside TRUTH."
        ),
    ] = None,
) -> None:
    """Score a trajectory against the truth, beside the uncorrected tracker; or score depth maps."""
    from endo_pose_nav.evaluation.depth_scores import evaluate_depth, holds_depth_maps
    from endo_pose_nav.evaluation.evaluate import evaluate

    if holds_depth_maps(estimate):
        print(evaluate_depth(estimate, truth, out))
        print(f"Report: {out / 'depth_evaluation.html'}")
    else:
        print(evaluate(estimate, truth, out, tracker))
        print(f"Report: {out / 'evaluation.html'}")
