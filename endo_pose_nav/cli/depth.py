"""`endo-pose-nav depth`"""

from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options


def depth(
    footage: Annotated[
        Path, typer.Argument(metavar="FOLDER_OR_VIDEO", help="A folder of images, one image, a video, or a bag.")
    ],
    out: options.Out,
    mirrors: Annotated[int, typer.Option(min=1, max=8, help="Mirrored views to average; fewer are faster.")] = 4,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Write PRISM's relative depth for each frame, as NAME.npy and as a coloured preview."""
    settings = options.configuration(None, config, assignments)
    from endo_pose_nav.pipeline.depth_maps import write_depth_maps

    print(f"{write_depth_maps(footage, settings, out, mirrors)} depth maps: {out}. Previews: {out / 'previews'}")
