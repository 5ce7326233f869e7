"""`endo-pose-nav calibrate`"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread

_Corners = Annotated[str, typer.Option("--board", metavar="9x6", help="The inner corners, across and down.")]
_Out = Annotated[Path, typer.Option(metavar="YAML", help="A new file.")]
_MOST_PICTURES = 400

calibrate = typer.Typer(help="Calibrate with a checkerboard.", no_args_is_help=True, rich_markup_mode=None)


class Model(str, Enum):
    """CameraInfo's distortion models."""

    PLUMB_BOB = "plumb_bob"
    RATIONAL = "rational_polynomial"
    FISHEYE = "equidistant"


@calibrate.command()
def camera(
    footage: Annotated[Path, typer.Argument(metavar="VIDEO", help="A video, a bag, or a folder of images.")],
    corners: _Corners,
    out: _Out,
    model: Annotated[
        Model, typer.Option(help="equidistant suits a lens that sees over 110 degrees.")
    ] = Model.PLUMB_BOB,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """The lens, as a ROS calibration file."""
    settings = options.configuration(None, config, assignments)
    from endo_pose_nav.calibration.board import Board
    from endo_pose_nav.calibration.intrinsics import calibrate_camera
    from endo_pose_nav.calibration.saving import refuse_existing, write_new
    from endo_pose_nav.io.calibration import calibration_text
    from endo_pose_nav.io.footage import Footage

    refuse_existing(out)
    use_one_thread()
    found = calibrate_camera(Footage(footage, settings).images(_MOST_PICTURES), Board.parse(corners, 1), model.value)
    write_new(out, calibration_text(found.camera, settings.frames.prefixed().camera))
    print(f"{found}\nCalibration, for camera.calibration_file or the camera's driver: {out}")


@calibrate.command()
def hand_eye(
    path: Annotated[Path, typer.Argument(metavar="BAG", help="The tracked scope, looking at a board that lies still.")],
    corners: _Corners,
    square_mm: Annotated[float, typer.Option(help="The side of one square.")],
    out: _Out,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """The transform from the sensor to the camera and the tracker's lag, as a file for --config."""
    from endo_pose_nav.calibration.board import Board
    from endo_pose_nav.calibration.hand_eye import calibrate_hand_eye
    from endo_pose_nav.calibration.saving import pose_row, refuse_existing, settings_text, write_new
    from endo_pose_nav.io.bags import read_bag

    refuse_existing(out)
    use_one_thread()
    with read_bag(path) as bag:
        settings = options.configuration(None, config, assignments, bag=bag)
        if not settings.tracker.measures_roll:
            raise NavError("This needs a sensor that measures its roll. Take a 5-DOF one's transform from its drawing.")
        found = calibrate_hand_eye(bag, settings, Board.parse(corners, square_mm))
    values = {"transforms.sensor_from_camera": pose_row(found.sensor_from_camera), "tracker.lag_s": round(found.lag, 4)}
    write_new(out, settings_text(settings, values, str(found)))
    print(f"{found}\nSettings, for --config: {out}")
