"""Which voxels of a segmentation are the airway's lumen."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from endo_pose_nav.airway.label_maps import LabelMap, Segment, not_a_mask
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import NavError, listing

_LUMEN = re.compile("airway|trachea|bronch|lumen", re.IGNORECASE)
_WHOLE = re.compile("(lung_)?(airways?( tree)?|trachea_bronchia)|bronchial tree|(airway[ _])?lumen", re.IGNORECASE)
_TISSUE = re.compile("wall|vessel|vascul|arter|vein|cartilage|lymph|nodule|tumou?r|lesion|esophag", re.IGNORECASE)
_MOST_LABELS = 256
_LARGEST_LUMEN = 350  # ml: an adult's is 30 to 150, and a lung's over 1,000


def lumen_of(labels: LabelMap, wanted: str, path: Path) -> Array:
    """As (z, y, x) booleans. `wanted` lists names, labels, and ranges of labels such as 1-20, with commas between."""
    millilitres = abs(np.linalg.det(labels.lps_from_index)) / 1000
    if len(labels.layers) > 1 and not labels.segments:
        raise NavError(f"The mask {path} has no named segments to tell its {len(labels.layers)} layers apart.")
    voxels = labels.layers[0]
    if (
        voxels.dtype.kind == "f"
        and voxels.min() >= 0
        and 0 < (highest := voxels.max()) <= 1
        and len(labels.layers) == 1
    ):
        labels = labels._replace(layers=[(voxels > highest / 2).view(np.uint8)])  # probabilities
    counts = _counted(labels, path)
    found = listing((f"{_called(s)} ({count * millilitres:.3g} ml)" for s, count in counts.items()), 40)
    chosen = _asked(list(counts), wanted) if wanted.strip(", ") else _plainly_lumen(list(counts))
    if not chosen:
        problem = f"They do not include all of {wanted!r}" if wanted else "It is not plain which are the airway's lumen"
        raise NavError(f"The mask {path} has the segments {found}. {problem}. Name those in airway.segments.")
    if not wanted and (volume := sum(counts[segment] for segment in chosen) * millilitres) > _LARGEST_LUMEN:
        raise NavError(
            f"The mask {path} has the segments {found}, and {volume:.0f} ml is more like lung than like an airway. "
            "Give the airway's segmentation, or if this is one, name its segments in airway.segments."
        )
    inside = np.zeros(voxels.shape, bool)
    for number, layer in enumerate(labels.layers):
        if own := [segment.label for segment in chosen if segment.layer == number]:
            for z, plane in enumerate(layer):  # slice by slice, to spare the memory
                if plane.any():
                    inside[z] |= np.isin(plane, own, kind="sort")
    return inside


def _counted(labels: LabelMap, path: Path) -> dict[Segment, int]:
    """The voxels of each segment that has any. Those that the file does not name get an empty name."""
    counts: Counter[tuple[int, float]] = Counter()
    for number, layer in enumerate(labels.layers):
        for plane in filter(np.any, layer):
            values, each = np.unique(plane[plane != 0], return_counts=True)
            counts.update({(number, value): n for value, n in zip(values.tolist(), each.tolist(), strict=True)})
            if len(counts) > _MOST_LABELS or values[0] < 0 or (values % 1 != 0).any():
                raise not_a_mask(path, f"has values from {layer.min():g} to {layer.max():g}, like a CT")
    if not counts:
        raise NavError(f"The mask {path} is empty: every voxel is 0.")
    names = {(segment.layer, segment.label): segment.name for segment in labels.segments}
    return {Segment(names.get((n, int(label)), ""), n, int(label)): count for (n, label), count in counts.items()}


def _called(segment: Segment) -> str:
    return f"{segment.name} = {segment.label}".removeprefix(" = ")


def _asked(segments: list[Segment], wanted: str) -> list[Segment]:
    """None, unless each word names some."""
    chosen: list[Segment] = []
    for word in filter(None, map(str.strip, wanted.strip("[] ").split(","))):
        own = [segment for segment in segments if segment.name == word]
        if not own and (span := re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", word)):
            own = [segment for segment in segments if int(span[1]) <= segment.label <= int(span[2] or span[1])]
        if not own:
            return []
        chosen += own
    return chosen


def _plainly_lumen(segments: list[Segment]) -> list[Segment]:
    """None if another segment may be a part of it too: a lobe's name could mean its bronchi."""
    lumen = [s for s in segments if _LUMEN.search(s.name) and not _TISSUE.search(s.name)]
    others = [s.name for s in segments if s not in lumen]
    if len(segments) == 1 and not _TISSUE.search(segments[0].name):
        return segments
    has_whole = any(_WHOLE.fullmatch(segment.name) for segment in lumen)
    are_organs = any(re.fullmatch(r"lung_\w+_lobe_(left|right)", name) for name in others)  # TotalSegmentator's
    are_tissue = all(_TISSUE.search(name) or "lung" in name.lower() for name in others)
    return lumen if has_whole or are_organs or are_tissue else []
