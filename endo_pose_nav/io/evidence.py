"""The file that holds the evidence models."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from endo_pose_nav.config.group import Group
from endo_pose_nav.estimation.evidence import Evidence
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import read_text

SHIPPED = Path(__file__).parents[1] / "estimation" / "evidence.json"


class EvidenceFile(Group):
    """A model for each factor that may lead."""

    format: Literal[1]
    fitted_on: str
    shading: Evidence
    depth: Evidence


def read_evidence(path: str = "") -> EvidenceFile:
    """That file, or else the shipped one."""
    file = Path(path).expanduser() if path else SHIPPED
    try:
        return EvidenceFile.model_validate_json(read_text(file, "evidence model"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        raise NavError(f"{file} is no file from `fit-evidence`: {cause}.") from None
