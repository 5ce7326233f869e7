"""`endo-pose-nav fit-evidence`"""

from typing import Annotated

import typer

from endo_pose_nav.cli import options


def fit_evidence(
    out: options.Out,
    procedures: Annotated[int, typer.Option(min=10, max=10_000, help="The size of the population.")] = 60,
    rounds: Annotated[int, typer.Option(min=1, max=20, help="Each samples with the model of the one before.")] = 1,
    jobs: options.Jobs = 2,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Fit what a fit to the video is worth, on simulated procedures."""
    settings = options.configuration(None, config, assignments)
    from endo_pose_nav.training.evidence_job import fit_population

    print(f"To use the model, set estimator.evidence={fit_population(settings, out, procedures, rounds, jobs)}")
