"""Results replace earlier results, and nothing else."""

import numpy as np
import pytest
from helpers import contents, old_result

from endo_pose_nav.evaluation.evaluate import evaluate
from endo_pose_nav.pipeline.depth_maps import write_depth_maps
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.reports.plan import plan
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import staged


def test_results_are_replaced_whole_or_not_at_all(tmp_path):
    def write(fail):
        with staged(tmp_path) as folder:
            (folder / "refined.tum").write_text("new")
            if fail:
                raise KeyboardInterrupt

    old_result(tmp_path)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(KeyboardInterrupt):
        write(fail=True)
    assert contents(tmp_path) == {"refined.tum": "old", "notes": "mine"}
    write(fail=False)
    assert contents(tmp_path) == {"refined.tum": "new", "notes": "mine"}
    (tmp_path / "refined.tum").write_text("NEW")
    with pytest.raises(NavError, match=r"holds refined\.tum, .* changed since"):
        write(fail=False)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("replay", name) for name in ("report.html", "frames.csv", "config.yaml", "tracker.tum")),
        *(("depth", name) for name in ("00007.npy", "previews/00007.jpg", "previews")),
        *(("simulate", name) for name in ("airway.ply", "about.json", "bag/real_0.db3", "depth/00000.png")),
        ("evaluate", "evaluation.json"),
        ("plan", "route.csv"),
    ],
)
def test_a_users_file_is_never_replaced(short, config, tmp_path, command, name):
    old_result(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    target = (np.loadtxt(short / "truth.tum")[-1, 1:4] * 1e3).tolist()
    run = {
        "replay": lambda: replay(short / "bag", config, tmp_path),
        "depth": lambda: write_depth_maps(short / "bag", config, tmp_path),
        "simulate": lambda: simulate(Procedure("rigid", seconds=0.05, size=64), tmp_path),
        "evaluate": lambda: evaluate(short / "em.tum", short, tmp_path),
        "plan": lambda: plan(config.changed({"guidance.target_mm": target}), tmp_path),
    }
    with pytest.raises(NavError, match=f"holds {name.partition('/')[0]}.*did not write"):
        run[command]()
    assert contents(tmp_path) == {"refined.tum": "old", name: "mine"}


def test_a_second_simulation_removes_only_the_firsts_own_files(tmp_path, scene):
    simulate(Procedure("rigid", seconds=0.1, size=64, depth_every=1), tmp_path, scene.surface)
    theirs = ["bag/notes.txt", "depth/00002.png", "depth/mine.png"]
    for name in theirs:
        (tmp_path / name).write_text("mine")
    simulate(Procedure("rigid", seconds=0.1, size=64, depth_every=9), tmp_path, scene.surface)
    assert [(tmp_path / name).read_text() for name in theirs] == ["mine"] * 3
    assert sorted(path.stem for path in tmp_path.glob("depth/*")) == ["00000", "00002", "mine"]
