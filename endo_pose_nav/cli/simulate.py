"""`endo-pose-nav simulate`"""

from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.simulation.scenarios import BOARD_SCENARIO, SCENARIOS
from endo_pose_nav.support.process import use_one_thread


def simulate(
    out: options.Out,
    scenario: Annotated[str, typer.Option(help=f"One of {', '.join(SCENARIOS)}, or {BOARD_SCENARIO}.")] = "breathing",
    seed: options.Seed = 0,
    seconds: options.Seconds = 20.0,
    size: Annotated[int, typer.Option(min=64, max=2160, help="The video's height in pixels.")] = 320,
    depth_every: Annotated[int, typer.Option(min=0, help="Frames between true depth maps; 0 saves none.")] = 30,
    tour: Annotated[bool, typer.Option("--tour", help="With long pauses, withdrawals and further branches.")] = False,
    phantom: Annotated[bool, typer.Option("--phantom", help="With the look of a silicone phantom.")] = False,
    airway: options.Airway = None,
    assignments: options.Assignments = None,
) -> None:
    """Simulate a procedure as a bag with its truth, in the given airway or a random one."""
    settings = options.configuration(airway, None, assignments)
    from endo_pose_nav.simulation.procedure import Procedure, simulate_for

    use_one_thread()
    simulate_for(settings, Procedure(scenario, seed, seconds, size, depth_every, tour, phantom), out)
    print(f"Simulated recording: {out}")
