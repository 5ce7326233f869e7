"""The tree, routes and guidance, in an airway whose centreline and names are known."""

import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import trimesh
from helpers import command, frames
from skimage.measure import marching_cubes

from endo_pose_nav.airway.loading import load_surface, save_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import AirwayConfig, GuidanceConfig
from endo_pose_nav.evaluation.trust import trust_figures
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, exp, rigid, to_row, unit
from endo_pose_nav.guidance.guide import Guide
from endo_pose_nav.guidance.overlay import marked
from endo_pose_nav.guidance.route import plan_route
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.support.errors import NavError

# Name, generation, both ends in millimetres and LPS, and radius.
TUBES = [
    ("trachea", 0, (0, 0, 0), (0, 8, -80), 8),
    ("left main bronchus", 1, (0, 8, -80), (38, 12, -110), 5.5),
    ("left upper lobe", 2, (38, 12, -110), (62, -8, -88), 3.5),
    ("left lower lobe", 2, (38, 12, -110), (52, 26, -145), 4),
    ("left lower lobe", 3, (52, 26, -145), (72, 30, -165), 1.5),
    ("left lower lobe", 3, (52, 26, -145), (46, 44, -168), 2.6),
    ("right main bronchus", 1, (0, 8, -80), (-17, 10, -100), 6.5),
    ("right upper lobe", 2, (-17, 10, -100), (-52, 8, -82), 4),
    ("bronchus intermedius", 2, (-17, 10, -100), (-27, 13, -126), 5),
    ("right middle lobe", 3, (-27, 13, -126), (-46, -24, -142), 3),
    ("right lower lobe", 3, (-27, 13, -126), (-40, 36, -170), 4),
]


def along(tube, share):
    return (np.multiply(TUBES[tube][2], 1 - share) + np.multiply(TUBES[tube][3], share)) * MM


def looking_down(tube, share):
    forward = unit(along(tube, 1) - along(tube, 0))
    right = unit(np.cross([0, 1, 0], forward))
    return rigid(np.column_stack([right, np.cross(forward, right), forward]), along(tube, share))


@pytest.fixture(scope="module")
def lung():
    corner = np.array([-60, -32, -180])
    grid = np.indices((142, 84, 194), np.float32).transpose(1, 2, 3, 0) + corner
    field = np.full(grid.shape[:3], np.inf)
    for _, _, a, b, radius in TUBES:
        axis = np.subtract(b, a)
        share = np.clip((grid - a) @ axis / (axis @ axis), 0, 1)
        field = np.minimum(field, np.linalg.norm(grid - a - share[..., None] * axis, axis=-1) - radius)
    vertices, triangles, _, _ = marching_cubes(field, 0)
    return Scene(Surface.facing_out((vertices + corner) * MM, triangles))


def test_every_branch_has_its_place_radius_generation_and_name(lung):
    tree, rng = tree_of(lung), np.random.default_rng(0)
    assert len(tree.names) == len(TUBES)
    for tube, (name, generation, _, _, radius) in enumerate(TUBES):
        node = tree.nearest(along(tube, 0.6))
        assert np.linalg.norm(tree.points[node] - along(tube, 0.6)) < 1.3 * MM
        assert tree.radii[node] / MM == pytest.approx(radius, abs=0.6)
        assert (tree.names[tree.branches[node]], tree.generations[tree.branches[node]]) == (name, generation)
        for share in rng.uniform(0.35, 0.75, 20):  # anywhere across the lumen
            aside = looking_down(tube, share)[:3, :2] @ unit(rng.normal(size=2)) * (radius - 0.7) * MM
            assert tree.branches[tree.nearest(along(tube, share) + aside)] == tree.branches[node]


@pytest.mark.parametrize("change", ["mirrored", "lying", "open"])
def test_doubtful_names_are_left_out_and_an_open_end_does_no_harm(lung, change):
    vertices, triangles = lung.surface.vertices, lung.surface.triangles
    if change == "open":
        triangles = triangles[vertices[triangles, 2].max(axis=1) < -5 * MM]
    else:
        vertices = vertices * [-1, -1, 1] if change == "mirrored" else vertices[:, [0, 2, 1]]
    tree = tree_of(Scene(Surface.facing_out(vertices, triangles)))
    assert set(tree.names) == ({tube[0] for tube in TUBES} if change == "open" else {"trachea", ""})


def test_a_straight_phantom_has_a_centreline():
    box = trimesh.creation.box((14, 14, 100))
    tree = tree_of(Scene(Surface.facing_out(box.vertices * MM, box.faces)))
    assert (len(tree.names), tree.depths[-1] > 80 * MM, np.median(tree.radii) > 6 * MM) == (1, True, True)


def test_the_tree_is_cached_and_a_damaged_cache_is_made_anew(lung, cache, monkeypatch):
    tree = tree_of(lung)
    (file,) = cache.glob(f"endo_pose_nav/*{lung.surface.hash}*")
    file.write_bytes(file.read_bytes()[:100])
    assert (tree_of(lung).points == tree.points).all()
    monkeypatch.delattr("endo_pose_nav.airway.tree._grown")
    assert list(tree_of(lung).names) == list(tree.names)


def test_a_route_has_its_length_and_turns_and_says_where_the_scope_stops(lung):
    tree, target = tree_of(lung), along(4, 1.3)
    route = plan_route(tree, target, 1 * MM)
    assert route.depths[-1] / MM == pytest.approx(80.4 + 48.6 + 40.2 + 28.6, abs=7)
    assert [turn.degrees for turn in route.turns] == pytest.approx([51, 35, 27], abs=15)
    assert "fits all the way" in route.summary()[-1]
    route = plan_route(tree, target, 4.5 * MM)
    assert np.linalg.norm(route.points[route.blocked] - along(4, 0.15)) < 4 * MM
    assert re.search(r"4.5 mm does not fit from 1[67]\d mm along, in left lower lobe", route.summary()[3])
    with pytest.raises(NavError, match="millimetres and LPS"):
        plan_route(tree, target * 1000, 2 * MM)


def test_guidance_steers_along_the_route_and_back_out_of_a_wrong_branch(lung):
    channel = rigid(exp([0, 0, np.pi / 2]), [2 * MM, 0, 0])
    config = GuidanceConfig(target_mm=(along(5, 1.2) / MM).tolist(), camera_from_channel=to_row(channel).tolist())
    guide = Guide(lung, tree_of(lung), config)
    on, off, end = (guide.at(looking_down(*place)) for place in ((1, 0.5), (8, 0.6), (5, 0.95)))
    assert (on.name, on.steering.wrong_branch, on.to_wall / MM) == (
        "left main bronchus",
        False,
        pytest.approx(5.5, abs=0.2),
    )
    assert on.steering.along / MM == pytest.approx(80.4 + 24.3, abs=6)
    assert on.steering.in_camera == pytest.approx([0, 0, 1], abs=0.1)
    assert on.steering.in_channel == pytest.approx([0, 0.2, 0.98], abs=0.1)
    assert (off.steering.wrong_branch, off.steering.in_camera[2] < -0.9) == (True, True)
    assert off.steering.remaining > on.steering.remaining + 55 * MM
    assert end.steering.aim == pytest.approx(along(5, 1.2))


def test_the_ring_is_drawn_on_the_opening_to_take(lung):
    camera, pose = Camera(200, 200, 100, 100, 99.5, 99.5), looking_down(0, 0.85)
    for tube, side in ((2, 1), (7, -1)):
        guide = Guide(lung, tree_of(lung), GuidanceConfig(target_mm=(along(tube, 1) / MM).tolist()))
        _, x = np.nonzero(marked(np.zeros((200, 200, 3), np.uint8), camera, pose, guide)[..., 1])
        assert (x.mean() - 99.5) * side * pose[0, 0] > 15  # the patient's left is +x


def test_replay_names_the_branch_and_guides(recording, scene, config, tmp_path):
    target = read_tum(recording / "truth.tum").poses[-1, :3, 3] / MM
    replay(recording / "bag", config.changed({"guidance.target_mm": target.tolist()}), tmp_path)
    rows = [row for row in frames(tmp_path) if row["state"] == "tracking"]
    assert trust_figures(tmp_path, recording, tree_of(scene))["right_branch"] > 0.99
    assert {row["wrong_branch"] for row in rows} == {"0"}
    assert float(rows[-1]["to_target_mm"]) < 2 < 30 < float(rows[0]["remaining_mm"])


@pytest.fixture(scope="module")
def planned(lung, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    save_surface(lung.surface, airway := folder / "<b>.ply")
    points = [{"label": "nodule", "position": [-72, -30, -165]}, {"label": "other", "position": [0, 0, 0]}]
    (folder / "t.mrk.json").write_text(json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": points}]}))
    arguments = "plan", "--airway", airway, "--landmarks", folder / "t.mrk.json", "--out", folder
    assert "Name one of nodule, other with --label" in command(*arguments).stderr
    assert "does not fit" in command(*arguments, "--label", "nodule").stdout
    return folder


def test_the_plan_ends_at_a_slicer_landmark(planned):
    rows = list(csv.DictReader((planned / "route.csv").read_text().splitlines()))
    assert [float(rows[-1][f"{axis}_mm"]) for axis in "xyz"] == pytest.approx([72, 30, -165], abs=2)
    assert (rows[0]["name"], rows[0]["fits"], rows[-1]["fits"]) == ("trachea", "1", "0")
    stop, page = next(float(row["along_mm"]) for row in rows if row["fits"] == "0"), (planned / "plan.html").read_text()
    forks = [
        (float(along), "does not get here" in rest) for along, rest in re.findall(r"(?s)(\d+) mm: turn(.*?)</fig", page)
    ]
    assert [is_beyond for _, is_beyond in forks] == [along >= round(stop) for along, _ in forks]
    assert re.findall(r"(?:does not fit from|stops in this branch,) (\d+) mm", page) == [f"{stop:.0f}"] * 2
    assert "<b>.ply" not in (planned / "plan.html").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_the_pages_draw_in_a_browser(planned, replayed, tmp_path):
    browser = [
        "chromium", "--headless", "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
        f"--user-data-dir={tmp_path}", "--enable-logging=stderr", "--dump-dom", *["--no-sandbox"] * (os.geteuid() == 0),
    ]  # fmt: skip
    for page, pictures in ((planned / "plan.html", 3), (replayed / "report.html", 30)):
        done = subprocess.run([*browser, page.as_uri()], capture_output=True, text=True, check=True, timeout=120)
        body = done.stdout[done.stdout.rindex("<body>") :]
        assert "Uncaught" not in done.stderr
        assert body.count('class="js-plotly-plot"') == 2
        assert ("<canvas" in body, 'class="js-line"' in body, body.count("<img") >= pictures) == (True, True, True)


@pytest.mark.parametrize(("name", "lobes"), [("atm305.nii.gz", 5), ("atm384.ply", 5), ("atm224.ply", 3)])
def test_the_lobes_of_real_airways_are_named(shared, name, lobes):
    """The last one's middle lobe is a stub, so it and the lower one beside it stay unnamed."""
    tree = tree_of(Scene(load_surface(AirwayConfig(path=str(shared / "airways" / name)))))
    middles = {name: tree.points[tree.names[tree.branches] == name].mean(axis=0) for name in set(tree.names)}
    assert sum(name.endswith("lobe") for name in middles) == lobes
    assert middles["right upper lobe"][0] < middles["trachea"][0] < middles["left upper lobe"][0]
    assert middles["left lower lobe"][2] < middles["left upper lobe"][2]
