"""`endo-pose-nav check`"""

from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread


def check(
    path: Annotated[Path | None, typer.Argument(metavar="[BAG]", help="Without it, the live ROS graph.")] = None,
    airway: options.Airway = None,
    seconds: Annotated[float, typer.Option(min=1, max=90, help="For which the live graph is heard.")] = 15.0,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """List what a rig sends, and what to change. The status is 1 if anything must."""
    if path is None and not find_spec("rclpy"):
        raise NavError("Checking the live graph needs ROS 2. Source it, or name a bag.")
    with ExitStack() as stack:
        bag = stack.enter_context(options.opened(path))
        settings = options.configuration(airway, config, assignments, bag=bag)
        from endo_pose_nav.airway.loading import load_surface
        from endo_pose_nav.airway.scene import Scene
        from endo_pose_nav.calibration.check import check
        from endo_pose_nav.io.bags import read_bag

        use_one_thread()
        scene, changes = Scene(load_surface(settings.airway)), 0
        if bag is None:
            from endo_pose_nav.harness.graph_recorder import record_graph

            record_graph(path := Path(stack.enter_context(TemporaryDirectory()), "live"), seconds)
            bag = stack.enter_context(read_bag(path))
        for finding in check(bag, scene, settings):
            print(finding, flush=True)
            changes += bool(finding.change)
    if changes:
        raise NavError("Make the change, and check again.")
    print("Nothing needs to change.")
