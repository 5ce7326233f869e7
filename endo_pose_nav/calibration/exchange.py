"""Registrations that come from 3D Slicer or ITK, and that go into a file.

Slicer takes a live tracker's numbers for RAS, and negates x and y when it saves them as LPS. Other programs save the
numbers as they are. The two differ by a half turn, which no residual shows.
"""

import numpy as np

from endo_pose_nav.calibration.saving import pose_row, settings_text
from endo_pose_nav.config.settings import REGISTRATION, TARGET, TIES, Config
from endo_pose_nav.geometry.poses import RAS_FROM_LPS, Array
from endo_pose_nav.io.itk import ItkRegistration, tfm_text
from endo_pose_nav.support.errors import NavError

_FILE_FROM_TRACKER = {"RAS": RAS_FROM_LPS, "LPS": np.eye(4)}  # each is its own inverse


def readings(given: ItkRegistration, space: str, *, can_try_both: bool) -> dict[str, Array]:
    """`ct_from_tracker` for each space in which the tracker's numbers may lie."""
    if space and given.tracker_space not in ("", space):
        raise NavError(f"The file says that its tracker space is {given.tracker_space}, not {space}.")
    if (space := space or given.tracker_space) in _FILE_FROM_TRACKER:
        return {space: given.ct_from_tracker @ _FILE_FROM_TRACKER[space]}
    if not can_try_both:
        raise NavError(
            "The files do not say how the tracker's numbers lie in them, and a wrong guess is off by 180 degrees. Give "
            "--tracker-space RAS if they came into 3D Slicer live, as from PLUS, or LPS if the files hold them as the "
            "tracker gave them; or give a BAG, whose video decides."
        )
    return {name: given.ct_from_tracker @ turn for name, turn in _FILE_FROM_TRACKER.items()}


def decided(guesses: dict[str, Array], found: Array) -> str:
    """What to tell the user, if the video had to choose among the `readings`."""
    if len(guesses) < 2:
        return ""
    space = max(guesses, key=lambda name: np.trace(guesses[name][:3, :3].T @ found[:3, :3]))
    return f" The video shows that the tracker's numbers lie in the files as {space}."


def one_airway(of_the_file: str, loaded: str) -> str:
    """The hash that the result is tied to. Either may be empty."""
    if of_the_file and loaded and of_the_file != loaded:
        raise NavError(
            f"The registration belongs to the airway with the hash {of_the_file}, but this airway's is {loaded}. "
            "If both airways are from one scan, remove the file's airway_hash line."
        )
    return of_the_file or loaded


def as_tfm(ct_from_tracker: Array, space: str, airway_hash: str) -> str:
    """With the tracker's numbers in that space."""
    return tfm_text(ItkRegistration(ct_from_tracker @ _FILE_FROM_TRACKER[space], space, airway_hash))


def as_settings(ct_from_tracker: Array, config: Config, airway_hash: str, notes: str) -> str:
    """With the settings that it was made with, less another patient's target."""
    if airway_hash and config.guidance.airway_hash not in ("", airway_hash):
        config = config.changed({TARGET: None})
    config = config.changed({REGISTRATION: pose_row(ct_from_tracker), TIES[REGISTRATION]: airway_hash})
    return settings_text(config.tied_to(airway_hash), {}, notes)
