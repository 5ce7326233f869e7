import json

import numpy as np
import pytest
from helpers import command

from endo_pose_nav.evaluation.evaluate import evaluate
from endo_pose_nav.geometry.poses import DEG, MM, exp, rigid
from endo_pose_nav.io.trajectories import Trajectory, read_tum, write_tum
from endo_pose_nav.support.errors import NavError


def test_errors_are_along_the_true_cameras_axes_beside_the_tracker(short, tmp_path):
    stamps, poses = read_tum(short / "truth.tum")
    off = rigid(exp([0, 2 * DEG, 0]), [3 * MM, 0, -4 * MM])
    write_tum(tmp_path / "e.tum", Trajectory(stamps[::2] + 0.004, poses[::2] @ off))
    done = command("evaluate", tmp_path / "e.tum", short / "truth.tum", "--out", tmp_path)
    saved = json.loads((tmp_path / "evaluation.json").read_text())
    expected = {"ate_rmse_mm": 5, "x_mm": 3, "y_mm": 0, "z_mm": 4, "per_axis_mm": 7 / 3, "y_deg": 2, "z_deg": 0}
    assert {name: saved["estimate"][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert saved["tracker"]["ate_mean_mm"] > 1
    assert "30 of 60 true poses" in done.stdout


def test_trajectories_that_never_meet_are_refused(short, tmp_path):
    (tmp_path / "e.tum").write_text("5 0 0 0 0 0 0 1")
    with pytest.raises(NavError, match=r"No stamp of .*\(5\.000 to 5\.000\)"):
        evaluate(tmp_path / "e.tum", short, tmp_path)


def test_evos_figures_are_reproduced(shared, tmp_path):
    files = [shared / "formats" / f"freiburg1_xyz-{name}.txt" for name in ("rgbdslam", "groundtruth")]
    figures = evaluate(*files, tmp_path).figures["estimate"]
    measured = np.array([figures[f"ate_{name}_mm"] for name in ("rmse", "mean", "max")]) * MM
    assert measured == pytest.approx([0.020079, 0.018063, 0.043289], abs=5e-7)


@pytest.mark.parametrize(
    ("estimate", "truth", "named"), [(1, 1e3, "truth"), (1e3, 1, "estimate"), (1, 100, "truth"), (1e3, 1e3, "")]
)
def test_other_units_than_metres_are_named(short, tmp_path, estimate, truth, named):
    for name, scale in (("estimate", estimate), ("truth", truth)):
        np.savetxt(tmp_path / name, np.loadtxt(short / "truth.tum") * [1, scale, scale, scale, 1, 1, 1, 1])
    with pytest.raises(NavError, match=f"{named} lie .* millimetres"):
        evaluate(tmp_path / "estimate", tmp_path / "truth", tmp_path)
