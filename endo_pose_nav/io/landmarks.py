"""Point lists as 3D Slicer saves them: .fcsv and .mrk.json."""

import csv
import json
import re
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.errors import NavError, listing, one_line
from endo_pose_nav.support.files import read_text

_SIGNS = {"RAS": (-1, -1, 1), "0": (-1, -1, 1), "LPS": (1, 1, 1), "1": (1, 1, 1)}
_UNITS = {"mm": MM, "um": 1e-3 * MM}

_UNPLACED = np.full(3, np.nan)
_STATUS_COLUMN = 14  # Slicer 5 writes it after those that its header names: 0 undefined, 1 preview, 2 placed, 3 skipped
_LONGEST = 1000  # characters in a label

_Point = tuple[str, Array]


class Landmarks(NamedTuple):
    """Labels, and points (n, 3) in metres and LPS. One that is listed but was never placed is NaN."""

    path: Path
    labels: list[str]
    points: Array

    def placed(self) -> "Landmarks":
        """Without the others."""
        kept = np.isfinite(self.points[:, 0])
        return Landmarks(self.path, list(compress(self.labels, kept)), self.points[kept])

    def one_in_mm(self, label: str | None) -> tuple[float, float, float]:
        """The placed point with that label, or the only one."""
        _, labels, points = self.placed()
        rows = [row for row, own in enumerate(labels) if label in (own, None)]
        if len(rows) != 1:
            which = f"labelled {label!r}" if label else "to choose from"
            raise NavError(
                f"{self.path} has {len(rows)} placed points {which}. Name one of {listing(labels)} with --label."
            )
        x, y, z = np.round(points[rows[0]] / MM, 3).tolist()
        return x, y, z


def read_landmarks(path: Path) -> Landmarks:
    """In whichever of RAS and LPS the file says."""
    if path.suffix.lower() not in (".fcsv", ".json"):
        raise NavError(f"The landmarks {path} are of no known kind. Known: .fcsv, .mrk.json.")
    found = (_json if path.suffix.lower() == ".json" else _fcsv)(read_text(path, "landmark file"), path)
    if all(point is _UNPLACED for _, point in found):
        raise NavError(f"The landmark file {path} has no points that are placed.")
    if (longest := max(len(label) for label, _ in found)) > _LONGEST:
        raise NavError(f"{path} has a label of {longest:,} characters; the limit is {_LONGEST:,}.")
    return Landmarks(path, [label for label, _ in found], np.array([point for _, point in found]))


def _fcsv(text: str, path: Path) -> list[_Point]:
    """A file that does not name its coordinates is RAS, as Slicer takes it."""
    header, found = {"coordinatesystem": "RAS"}, list[_Point]()
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip('" \t').startswith("#"):
            if setting := re.match(r'[\s"#]*(\w+)\s*=(.*)', line.replace("\N{NO-BREAK SPACE}", " ")):
                header[setting[1].lower()] = setting[2].replace('"', "").strip(" ,;\t")
        elif line.strip(" ,;\t"):
            columns = [name.strip().lower() for name in header.get("columns", "").split(",")]
            if not {"x", "y", "z"} <= set(columns):
                raise NavError(f"{path} lacks a line like `# columns = id,x,y,z,label` before line {number}.")
            where = f"{path}, line {number}"
            try:
                cells = next(csv.reader([line], skipinitialspace=True))
            except csv.Error as error:
                raise NavError(f"{where}: a label or another cell is too long, or is no text: {error}.") from None
            row, point = dict(zip(columns, cells, strict=False)), _UNPLACED
            if len(cells) <= _STATUS_COLUMN or cells[_STATUS_COLUMN].strip() not in ("0", "1", "3"):
                point = MM * _point([row.get(axis) for axis in "xyz"], header["coordinatesystem"], where)
            found.append((row.get("label", "").strip() or str(len(found) + 1), point))
    return found


def _json(text: str, path: Path) -> list[_Point]:
    found: list[_Point] = []
    try:
        for markup in json.loads(text)["markups"]:
            unit = markup.get("coordinateUnits", "mm")
            scale = _UNITS[unit[0] if isinstance(unit, list) else unit]
            for point in markup.get("controlPoints", ()):
                label, position = str(point.get("label") or len(found) + 1), _UNPLACED
                if point.get("positionStatus") not in ("undefined", "preview", "missing"):
                    system = markup.get("coordinateSystem", "LPS")
                    position = scale * _point(point["position"], system, f"{path}, point {label!r}")
                found.append((label, position))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        what = f"it has no usable {error}" if isinstance(error, KeyError) else one_line(error)
        raise NavError(f"{path} is no markups file of 3D Slicer: {what}.") from None
    return found


def _point(cells: list, system: str, where: str) -> Array:
    if (signs := _SIGNS.get(str(system).strip().upper())) is None:
        raise NavError(f"{where}: the coordinate system is {system!r}, but must be RAS or LPS.")
    try:
        point = np.array(cells, float)
    except (ValueError, TypeError):
        point = np.empty(0)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise NavError(f"{where}: expected x, y and z with decimal points, parted by commas, but found {cells!r:.80}.")
    return point * signs
