"""`endo-pose-nav register`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endo_pose_nav.cli import options
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import use_one_thread

if TYPE_CHECKING:
    from endo_pose_nav.calibration.registration import Registration
    from endo_pose_nav.config.settings import Config
    from endo_pose_nav.geometry.poses import Array


def register(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new YAML file for --config, or an ITK .tfm file.")],
    bag: Annotated[Path | None, typer.Argument(metavar="[BAG]", help="The scope on its way into the airway.")] = None,
    airway: options.Airway = None,
    ct_points: Annotated[Path | None, typer.Option(metavar="FILE", help="Landmarks in the scan.")] = None,
    tracker_points: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, as tracked.")] = None,
    tfm: Annotated[Path | None, typer.Option(metavar="FILE", help="A registration from ITK or 3D Slicer.")] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
) -> None:
    """Find ct -> em_tracker from a bag, from landmark pairs or from a .tfm file; a bag polishes either of those."""
    settings = options.configuration(airway, config, assignments)
    from endo_pose_nav.calibration.point_fit import fit_landmarks
    from endo_pose_nav.calibration.saving import pose_row, refuse_existing, settings_text, write_new
    from endo_pose_nav.geometry.poses import MM
    from endo_pose_nav.io.itk import read_tfm, tfm_text
    from endo_pose_nav.io.landmarks import read_landmarks

    if bool(ct_points) != bool(tracker_points) or (ct_points and tfm):
        raise NavError("Give both --ct-points and --tracker-points, or --tfm, or neither.")
    refuse_existing(out)
    use_one_thread()
    found, notes = (read_tfm(tfm), "The registration is from an ITK file.") if tfm else (None, "")
    if ct_points and tracker_points:
        found, residuals = fit_landmarks(read_landmarks(ct_points), read_landmarks(tracker_points))
        print("\n".join(f"{residual / MM:7.2f} mm  {label!r}" for label, residual in residuals.items()))
        rms = (sum(residual**2 for residual in residuals.values()) / len(residuals)) ** 0.5
        notes = f"The registration leaves {len(residuals)} landmarks {rms / MM:.2f} mm off (root mean square)."
    if bag:
        registration = _from_bag(bag, settings, found)
        found, notes = registration.ct_from_tracker, str(registration)
    if found is None:
        raise NavError("Give a BAG with --airway, or --ct-points and --tracker-points, or --tfm.")
    row = {"transforms.ct_from_tracker": pose_row(found)}
    write_new(out, tfm_text(found) if out.suffix.lower() == ".tfm" else settings_text(settings, row, notes))
    print(f"{notes}\nRegistration: {out}")


def _from_bag(path: Path, config: "Config", guess: "Array | None") -> "Registration":
    from functools import partial

    from tqdm import tqdm

    from endo_pose_nav.airway.loading import load_surface
    from endo_pose_nav.airway.scene import Scene
    from endo_pose_nav.calibration.reading import SegmentReader
    from endo_pose_nav.calibration.registration import register
    from endo_pose_nav.io.bags import read_bag

    scene = Scene(load_surface(config.airway))
    with read_bag(path) as bag:
        segment = SegmentReader(config).widest(bag)
    return register(scene, config, segment, guess, partial(tqdm, disable=None, leave=False))
