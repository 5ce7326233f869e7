"""`endo-pose-nav demo`"""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread


def demo(
    bag: Annotated[
        Path | None, typer.Option("--bag", metavar="BAG", help="Play this, not a simulated procedure.")
    ] = None,
    airway: options.Airway = None,
    truth: Annotated[
        Path | None, typer.Option(metavar="TUM", help="The bag's true poses, to measure the error.")
    ] = None,
    domain: Annotated[
        int | None, typer.Option(min=0, max=232, help="The ROS domain. By default one of its own.")
    ] = None,
    out: options.Out = Path("demo_output"),
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    target: options.Target = None,
    seed: options.Seed = 2,
    seconds: options.Seconds = 20.0,
) -> None:
    """Play a procedure to the real nodes over DDS, on this host only, and report on what /tf carried."""
    with options.opened(bag) as recording:
        settings = options.configuration(airway, config, assignments, target, bag=recording)
    if not find_spec("rclpy") or not find_spec("endo_pose_nav.msg"):
        raise NavError("The demo needs ROS 2 and our messages. Use ./run demo, which sets them up.")
    from endo_pose_nav.evaluation.evaluate import evaluate
    from endo_pose_nav.harness.demo import run_demo
    from endo_pose_nav.io.trajectories import read_tum
    from endo_pose_nav.simulation.procedure import Procedure, simulate_for

    use_one_thread()
    simulated = bag is None
    if bag is None:
        print("Simulating a procedure ...", flush=True)
        settings = simulate_for(settings, Procedure("breathing", seed, seconds, depth_every=0), out / "simulated")
        bag, truth = out / "simulated" / "bag", out / "simulated" / "truth.tum"
        if not settings.guidance.target_mm:  # where the simulated scope gets deepest
            points = read_tum(truth).poses[:, :3, 3] * 1e3
            deepest = max(points, key=lambda point: math.dist(point, points[0])).round(1).tolist()
            settings = settings.changed({"guidance.target_mm": deepest})
    elif truth:
        read_tum(truth)  # a bad file must not wait for the end of the run

    print(run_demo(bag, settings, out, domain))
    if truth:
        figures = evaluate(out, truth, out).figures
        for label, name in (("tracker alone", "tracker"), ("refined, from /tf", "estimate")):
            error = f"{figures[name]['ate_mean_mm']:.2f} mm, {figures[name]['rotation_mean_deg']:.2f} degrees"
            print(f"Mean error{' on simulated data' * simulated}, {label}: {error}")
    else:
        print("The error is unknown without true poses; give them with --truth.")
    print(f"Report: {out / 'report.html'}")
