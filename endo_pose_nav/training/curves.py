"""A page of learning curves."""

from pathlib import Path

import numpy as np

from endo_pose_nav.reports import pages
from endo_pose_nav.support.files import replace_file
from endo_pose_nav.training.checkpoints import Checkpoint, Row


def write_curves(beside: Path, checkpoint: Checkpoint) -> None:
    """NETWORK.html: a chart for each stage, with a panel for each figure."""
    charts = {
        stage: pages.time_chart(
            {name: {part: _line(rows, part, name) for part in ("learnt", "held out")} for name in rows[0]["held out"]},
            "step",
        )
        for stage, rows in _by_stage(checkpoint.history).items()
    }
    network = checkpoint.plan["network"]
    page = pages.render("training.html", title=f"Training {network}", plan=checkpoint.plan, charts=charts)
    replace_file(beside.with_name(f"{network}.html"), page.encode())


def outcome(history: list[Row]) -> list[str]:
    """A line for each stage: the held-out figures before and after it."""
    return [
        f"{stage}, held out: "
        + ", ".join(f"{name} {x:.4g} -> {rows[-1]['held out'][name]:.4g}" for name, x in rows[0]["held out"].items())
        for stage, rows in _by_stage(history).items()
    ]


def _by_stage(history: list[Row]) -> dict[str, list[Row]]:
    return {stage: [row for row in history if row["stage"] == stage] for stage in (row["stage"] for row in history)}


def _line(rows: list[Row], part: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    return np.array([row["step"] for row in rows]), np.array([row[part].get(name, np.nan) for row in rows])
