"""`endo-pose-nav replay`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.process import use_one_thread


def replay(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="A rosbag2 folder, one of its files, or a ROS 1 bag.")],
    out: options.Out,
    airway: options.Airway = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    single_frame: Annotated[bool, typer.Option("--single-frame", help="Refine each frame with no memory.")] = False,
    target: options.Target = None,
    smooth: options.Smooth = False,
) -> None:
    """Correct the poses in a bag, without ROS."""
    with options.opened(bag) as recording:
        more: dict[str, object] = {"single_frame": single_frame or None}
        settings = options.configuration(airway, config, assignments, target, more, recording)
        from endo_pose_nav.pipeline.replay import replay

        use_one_thread()
        print(replay(recording or bag, settings, out, smooth=smooth, greedy=True))
    print(f"Report: {out / 'report.html'}")
