"""`endo-pose-nav register`"""

from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread

if TYPE_CHECKING:
    from endo_pose_nav.airway.scene import Scene
    from endo_pose_nav.config.settings import Config
    from endo_pose_nav.geometry.poses import Array
    from endo_pose_nav.io.bags import Bag
    from endo_pose_nav.io.itk import ItkRegistration


class Space(str, Enum):
    """Which of a file's coordinates are the tracker's own numbers."""

    RAS = "RAS"
    LPS = "LPS"


_SPACE_HELP = "How the tracker's numbers lie in a 3D Slicer or ITK file: RAS if they came into Slicer live."


def register(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new YAML file for --config, or an ITK .tfm file.")],
    bag: Annotated[Path | None, typer.Argument(metavar="[BAG]", help="The scope on its way into the airway.")] = None,
    airway: options.Airway = None,
    ct_points: Annotated[Path | None, typer.Option(metavar="FILE", help="Landmarks in the scan.")] = None,
    tracker_points: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, as tracked.")] = None,
    tfm: Annotated[Path | None, typer.Option(metavar="FILE", help="An ITK transform: .tfm, .h5 or .mat.")] = None,
    tracker_space: Annotated[Space | None, typer.Option(case_sensitive=False, help=_SPACE_HELP)] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Find ct -> em_tracker from a bag, from landmark pairs or from an ITK file; a bag polishes either of those."""
    from endo_pose_nav.calibration import exchange
    from endo_pose_nav.calibration.saving import refuse_existing, write_new
    from endo_pose_nav.io.itk import BINARY

    if bool(ct_points) != bool(tracker_points) or (ct_points and tfm):
        raise NavError("Give both --ct-points and --tracker-points, or --tfm, or neither.")
    if not (bag or ct_points or tfm):
        raise NavError("Give a BAG with --airway, or --ct-points and --tracker-points, or --tfm.")
    if out.suffix.lower() in BINARY:
        raise NavError(f"A registration is written as .yaml or as .tfm, not as {out.suffix}.")
    refuse_existing(out)
    use_one_thread()
    space = tracker_space.value if tracker_space else ""
    with options.opened(bag) as recording:
        settings = options.configuration(airway, config, assignments, bag=recording)
        given, notes = _given(ct_points, tracker_points, tfm)
        guesses = exchange.readings(given, space, can_try_both=bool(bag)) if given else {}
        scene = _scene(settings) if bag or settings.airway.path else None
        airway_hash = exchange.one_airway(given.airway_hash if given else "", scene.surface.hash if scene else "")
        if recording and scene:
            found, notes = _from_bag(recording, settings, scene, guesses)
        else:
            (found,) = guesses.values()
    if out.suffix.lower() == ".tfm":
        write_new(out, exchange.as_tfm(found, space or "LPS", airway_hash))
    else:
        write_new(out, exchange.as_settings(found, settings, airway_hash, notes))
    print(f"{notes}\nRegistration: {out}")


def _given(ct: Path | None, tracker: Path | None, tfm: Path | None) -> tuple["ItkRegistration | None", str]:
    """The registration in the files, if any are named, and what to say of it."""
    from endo_pose_nav.calibration.point_fit import fit_landmarks
    from endo_pose_nav.geometry.poses import MM
    from endo_pose_nav.io.itk import ItkRegistration, read_registration
    from endo_pose_nav.io.landmarks import read_landmarks

    if not (ct and tracker):
        return read_registration(tfm) if tfm else None, "The registration is from an ITK file."
    found, residuals = fit_landmarks(read_landmarks(ct), read_landmarks(tracker))
    print("\n".join(f"{residual / MM:7.2f} mm  {label!r}" for label, residual in residuals.items()))
    rms = (sum(residual**2 for residual in residuals.values()) / len(residuals)) ** 0.5
    notes = f"The registration leaves {len(residuals)} landmarks {rms / MM:.2f} mm off (root mean square)."
    return ItkRegistration(found), notes


def _from_bag(bag: "Bag", config: "Config", scene: "Scene", guesses: "dict[str, Array]") -> "tuple[Array, str]":
    from tqdm import tqdm

    from endo_pose_nav.calibration.exchange import decided
    from endo_pose_nav.calibration.reading import SegmentReader
    from endo_pose_nav.calibration.registration import register

    segment, progress = SegmentReader(config).widest(bag), partial(tqdm, disable=None, leave=False)
    found = register(scene, config, segment, list(guesses.values()), progress)
    return found.ct_from_tracker, f"{found}{decided(guesses, found.ct_from_tracker)}"


def _scene(config: "Config") -> "Scene":
    from endo_pose_nav.airway.loading import load_surface
    from endo_pose_nav.airway.scene import Scene

    return Scene(load_surface(config.airway))
