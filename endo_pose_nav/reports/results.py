"""The folder of results that `replay` and the demo write."""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.guidance.guide import Guidance
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.io.trajectories import TUM_HEADER, tum_line
from endo_pose_nav.reports.report import Report
from endo_pose_nav.support.outputs import staged

RESULTS = "refined.tum", "tracker.tum", "frames.csv", "report.html", "config.yaml"
_COLUMNS = (
    "stamp", "state", "reason", "error_bound_mm", "error_bound_deg", "correction_mm", "correction_deg",
    "correction_age_s", "lag_s", "relocalizations", "cues",
    "branch", "branch_name", "generation", "to_wall_mm", "wrong_branch", "along_route_mm", "remaining_mm",
    "to_target_mm", "steer_x", "steer_y", "steer_z", "channel_x", "channel_y", "channel_z",
)  # fmt: skip


@dataclass
class Summary:
    """How a run went."""

    states: Counter[State] = field(default_factory=Counter)
    skipped: Mapping[str, int] = field(default_factory=dict)
    reason: str = ""  # the commonest for not `tracking`

    def __str__(self) -> str:
        frames = self.states.total()
        shares = ", ".join(f"{self.states[state] / max(frames, 1):.1%} {state.value}" for state in State)
        skipped = ", ".join(f"{count} {source}" for source, count in self.skipped.items()) or "none"
        why = f" The commonest reason: {self.reason.rstrip('.')}. `check` looks for the cause."
        return (
            f"{frames} frames: {shares}. Messages skipped: {skipped}.{why * (self.states[State.TRACKING] < frames / 3)}"
        )


def write_results(
    results: Iterable[tuple[Estimate, Frame | None]],
    report: Report,
    config: Config,
    out: Path,
    title: str,
    skipped: Mapping[str, int],
    more: Mapping[str, str] | None = None,
) -> Summary:
    """Stream the results to disk. `skipped` is read once they have ended; `more` names further files and their text."""
    summary = Summary(skipped=skipped)
    with (
        staged(out, RESULTS, ["tf.tum", *_evaluation_of("refined.tum", out)]) as folder,
        (folder / "refined.tum").open("w") as refined,
        (folder / "tracker.tum").open("w") as tracker,
        (folder / "frames.csv").open("w", newline="", encoding="utf-8") as frames,
    ):
        refined.write(TUM_HEADER)
        tracker.write(TUM_HEADER)
        table = csv.writer(frames)
        table.writerow(_COLUMNS)
        for estimate, frame in results:
            for file, pose in ((refined, estimate.pose), (tracker, estimate.tracked)):
                if pose is not None:
                    file.write(tum_line(estimate.stamp, pose))
            row = _row(estimate) + ([] if estimate.pose is None else _guidance(report.guide.at(estimate.pose)))
            table.writerow(row + [""] * (len(_COLUMNS) - len(row)))
            summary.states[estimate.state] += 1
            report.add(estimate, frame)
        summary.reason = max(report.reasons, key=report.reasons.__getitem__, default="")
        settings = config.tied_to(report.guide.scene.surface.hash).to_yaml()
        texts = {"config.yaml": settings, "report.html": report.html(title, str(summary)), **(more or {})}
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    return summary


def _evaluation_of(name: str, folder: Path) -> list[str]:
    """The files in a folder that evaluate the trajectory of that name in it."""
    saved = folder / "evaluation.json"
    is_of_it = saved.is_file() and f'"estimate_file": "{name}"'.encode() in saved.read_bytes()
    return ["evaluation.json", "evaluation.html"] if is_of_it else []


def _guidance(guidance: Guidance) -> list[str]:
    cells = [str(guidance.branch), guidance.name, str(guidance.generation), f"{guidance.to_wall / MM:.2f}"]
    if steering := guidance.steering:
        cells.append(str(int(steering.wrong_branch)))
        cells += [f"{length / MM:.2f}" for length in (steering.along, steering.remaining, steering.to_target)]
        cells += [f"{part:.4f}" for part in (*steering.in_camera, *steering.in_channel)]
    return cells


def _row(estimate: Estimate) -> list[str]:
    """Every reason begins with our own words, so no cell can be taken for a spreadsheet's formula."""
    numbers = (
        estimate.error_bound_mm,
        estimate.error_bound_deg,
        *estimate.correction,
        estimate.correction_age,
        estimate.lag,
    )
    cells = [f"{number:.3f}" if math.isfinite(number) else "" for number in numbers]
    stamp, count = f"{estimate.stamp:.6f}", str(estimate.relocalizations)
    return [stamp, estimate.state.value, estimate.reason, *cells, count, "+".join(estimate.cues)]
