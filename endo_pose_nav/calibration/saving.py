"""Writing what has been calibrated, without replacing what a user wrote."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from endo_pose_nav.config.settings import DEFAULTS, Config, dotted, nested
from endo_pose_nav.geometry.poses import Array, to_row
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import replace_file


def refuse_existing(path: Path) -> None:
    """Call it before the work. A calibration may not be possible to make again, so none is replaced."""
    if path.exists():
        raise NavError(f"{path} exists, and a calibration is never overwritten. Name a new file, or remove that one.")


def write_new(path: Path, text: str) -> None:
    """Whole or not at all."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, text.encode())


def pose_row(pose: Array) -> list[float]:
    """As a setting holds it."""
    return np.round(to_row(pose), 9).tolist()


def settings_text(config: Config, found: dict[str, Any], notes: str) -> str:
    """A file for `--config` and `params_file:=`: the settings that are not the defaults, with what has been found."""
    values = dotted(config.model_dump()) | found
    tree = nested({key: value for key, value in values.items() if value != DEFAULTS[key] or key in found})
    comments = "".join(f"# {line}\n" for line in textwrap.wrap(notes, 110))
    return comments + yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)
