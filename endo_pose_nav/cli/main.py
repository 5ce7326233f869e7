"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import logging
from typing import Annotated

import typer

from endo_pose_nav.cli import (
    accuracy,
    benchmark,
    calibrate,
    check,
    demo,
    depth,
    evaluate,
    fit_evidence,
    plan,
    register,
    replay,
    simulate,
    train,
)
from endo_pose_nav.support.process import exit_on_user_error

app = typer.Typer(
    help="Correct a bronchoscope's tracked pose from its video and the patient's CT airway.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    replay.replay,
    check.check,
    register.register,
    plan.plan,
    depth.depth,
    evaluate.evaluate,
    simulate.simulate,
    train.train,
    fit_evidence.fit_evidence,
    benchmark.benchmark,
    accuracy.accuracy,
):
    app.command()(command)
app.add_typer(calibrate.calibrate, name="calibrate")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"endo-pose-nav {version('endo_pose_nav')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command named in the arguments."""
    logging.basicConfig(format="%(message)s")
    with exit_on_user_error():
        app(prog_name="endo-pose-nav")


if __name__ == "__main__":
    main()
