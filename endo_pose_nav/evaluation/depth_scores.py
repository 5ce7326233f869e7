"""Scoring depth maps with PRISM's metrics, after scaling each map by the ratio of the medians."""

import json
import os
from pathlib import Path

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.reports import pages
from endo_pose_nav.support.errors import NavError, existing, listing
from endo_pose_nav.support.outputs import staged

_PNG_UNIT_MM = 0.01


def holds_depth_maps(path: Path) -> bool:
    """Whether it is a result of `depth`, and not of `replay`."""
    return path.is_dir() and not (path / "refined.tum").exists() and any(path.glob("*.npy"))


def depth_figures(found: Array, true_mm: Array) -> dict[str, float]:
    """For the depths of the same pixels."""
    found = found * np.median(true_mm) / np.median(found)
    errors, logs = np.abs(found - true_mm), np.abs(np.log(found / true_mm))
    figures = {
        "abs_rel": np.mean(errors / true_mm),
        "sq_rel_mm": np.mean(errors**2 / true_mm),
        "rmse_mm": np.sqrt(np.mean(errors**2)),
        "rmse_log": np.sqrt(np.mean(logs**2)),
        "mae_mm": errors.mean(),
        "medae_mm": np.median(errors),
        "within_1.25": np.mean(logs < np.log(1.25)),
    }
    return {name: float(value) for name, value in figures.items()}


def evaluate_depth(maps: Path, truth: Path, out: Path) -> str:
    """Write depth_evaluation.json and .html, and return the table. `truth` holds 16-bit PNGs, or a depth/ of them."""
    truth = truth / "depth" if (truth / "depth").is_dir() else existing(truth, "true depth", folder_too=True)
    found, true = ({_key(path): path for path in paths} for paths in (maps.glob("*.npy"), truth.glob("*.png")))
    names = sorted(found.keys() & true.keys(), key=lambda name: (len(name), name))
    if not names:
        raise NavError(f"No map in {maps} ({listing(found, 3)}) has the name of a PNG in {truth} ({listing(true, 3)}).")
    frames = {true[name].stem: own for name in names if (own := _scored(found[name], true[name]))}
    if not frames:
        raise NavError(f"The PNGs in {truth} are zero everywhere, which stands for no depth.")
    means = {key: float(np.mean([own[key] for own in frames.values()])) for key in next(iter(frames.values()))}
    coverage = f"{len(frames)} of {len(true)} true depth maps are matched. Each is scaled by the ratio of the medians."
    table = [["figure", "estimate"], *([name, f"{value:.4f}"] for name, value in means.items())]
    line = np.arange(len(frames)), np.array([own["abs_rel"] for own in frames.values()])
    page = pages.render(
        "evaluation.html",
        title=f"{maps} against {truth}",
        result={"coverage": coverage, "table": table},
        chart=pages.time_chart({"AbsRel": {"estimate": line}}, "matched frame"),
    )
    saved = {"estimate_folder": os.path.relpath(maps, out), "matched": len(frames), "estimate": means, "frames": frames}
    with staged(out) as folder:
        (folder / "depth_evaluation.json").write_text(json.dumps(saved, indent=2) + "\n")
        (folder / "depth_evaluation.html").write_text(page, encoding="utf-8")
    return "\n".join([*(f"{name:18}{value:>10}" for name, value in table), coverage])


def _key(path: Path) -> str:
    """Frame numbers match however many zeros lead them."""
    return path.stem.lstrip("0") or "0" if path.stem.isdigit() else path.stem


def _scored(path: Path, true_path: Path) -> dict[str, float]:
    true = cv2.imdecode(np.fromfile(true_path, np.uint8), cv2.IMREAD_UNCHANGED) if true_path.stat().st_size else None
    if true is None or true.dtype != np.uint16 or true.ndim != 2:
        raise NavError(f"{true_path} is not a 16-bit grey PNG of depth in units of {_PNG_UNIT_MM} mm.")
    try:
        found = np.load(path, allow_pickle=False).astype(float)
    except (ValueError, EOFError):
        raise NavError(f"{path} is cut short, or is no array of numbers.") from None
    if found.shape != true.shape:
        raise NavError(f"{path} has the shape {found.shape}, but {true_path} has {true.shape}.")
    found, true_mm = found[true > 0], true[true > 0] * _PNG_UNIT_MM
    if not (np.isfinite(found) & (found > 0)).all():
        raise NavError(f"{path} has no positive depth at some pixels where {true_path} has one.")
    return depth_figures(found, true_mm) if len(found) else {}
