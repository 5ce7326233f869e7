"""Registration, calibration and the check of a rig, on simulated data with known answers."""

import json
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest
import SimpleITK
from helpers import (
    IMAGE,
    command,
    errors_mm,
    in_millimetres,
    messages_of,
    processed,
    rewritten,
    unregistered,
)  # fmt: skip

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.calibration.board import Board
from endo_pose_nav.calibration.check import check
from endo_pose_nav.calibration.exchange import decided, readings
from endo_pose_nav.calibration.hand_eye import calibrate_hand_eye
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.calibration.intrinsics import calibrate_camera
from endo_pose_nav.calibration.point_fit import fit_landmarks, placed
from endo_pose_nav.calibration.reading import SegmentReader
from endo_pose_nav.calibration.registration import register
from endo_pose_nav.config.settings import Config
from endo_pose_nav.config.sources import load_config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.orientation import ORIENTATIONS, Orientation
from endo_pose_nav.geometry.poses import DEG, MM, RAS_FROM_LPS, exp, from_row, inverse, local_coordinates, rigid, to_row
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import read_calibration
from endo_pose_nav.io.footage import Footage
from endo_pose_nav.io.itk import ItkRegistration, read_registration
from endo_pose_nav.io.landmarks import Landmarks, read_landmarks
from endo_pose_nav.io.messages import pose_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.simulation.board import BOARD, film_board
from endo_pose_nav.simulation.trees import grow_airway
from endo_pose_nav.support.errors import NavError

CT_FROM_TRACKER = rigid(exp([0.3, -1, 2]), [0.1, 0.2, -0.3])
POINTS = np.array([[0, 0, 0], [40, 10, -100], [-30, 15, -110], [0, 30, -60]]) * MM
LENS = Camera(320, 300, 160, 161, 162, 147, "plumb_bob", (-0.12, 0.02, 0.001, -0.002, 0.0))
FISHEYE = replace(LENS, model="equidistant", distortion=(0.03, -0.01, 0.0, 0.0))


def test_a_bag_without_a_registration_gets_one_that_replay_takes(recording, config, tmp_path):
    bag, out = rewritten(recording, tmp_path / "bag", unregistered), tmp_path / "found.yaml"
    done = command("register", bag, "--airway", config.airway.path, "--out", out)
    assert done.returncode == 0, done.stderr
    replay(bag, load_config(out), tmp_path / "out")
    assert errors_mm(tmp_path / "out" / "refined.tum", recording / "truth.tum").mean() < 0.8
    before = out.read_text()
    assert "never overwritten" in command("register", bag, "--airway", config.airway.path, "--out", out).stderr
    assert out.read_text() == before


def test_no_registration_is_found_in_another_patients_airway(recording, config):
    with read_bag(recording / "bag") as bag:
        stretch = SegmentReader(config).widest(bag)
    with pytest.raises(NavError, match="confirms no fit"):
        register(Scene(grow_airway(np.random.default_rng(7))), config, stretch)


@pytest.mark.parametrize(("speed", "lacks"), [(0, "moved only 1 mm"), (8 * MM, "straight .* lacks a bend")])
def test_a_path_that_fixes_nothing_is_refused(scene, config, speed, lacks):
    stamps = np.arange(400) / 40
    points = np.outer(stamps, [0, 0, speed]) + np.random.default_rng(0).normal(0, 0.15 * MM, (400, 3))
    with pytest.raises(NavError, match=lacks):
        register(scene, config, Segment(stamps, rigid(np.eye(3), points), []))


def fcsv(path, points, labels, system):
    signs = [-1, -1, 1] if system in ("RAS", 0) else 1
    rows = [
        f'{n},{",".join(map(str, p * signs / MM))},"{label}"'
        for n, (p, label) in enumerate(zip(points, labels, strict=True))
    ]
    text = "\r\n".join([f"# CoordinateSystem = {system}", "# columns = id,x,y,z,label", *rows, ",,,,", ""])
    path.write_text(text, encoding="utf-8-sig")
    return path


def test_landmarks_register_in_any_order_and_the_result_goes_through_itk(tmp_path):
    touched, labels = placed(inverse(CT_FROM_TRACKER), POINTS), ["carina", "a, b", "c", "d"]
    ct, tracker = (
        fcsv(tmp_path / "ct.fcsv", POINTS, labels, 0),
        fcsv(tmp_path / "t.FCSV", touched[::-1], labels[::-1], "LPS"),
    )
    done = command(
        "register",
        "--ct-points",
        ct,
        "--tracker-points",
        tracker,
        "--tracker-space",
        "LPS",
        "--out",
        tmp_path / "r.tfm",
    )
    assert "0.00 mm  'a, b'" in done.stdout
    resampling = SimpleITK.ReadTransform(str(tmp_path / "r.tfm"))
    assert resampling.TransformPoint(POINTS[1] / MM) == pytest.approx(touched[1] / MM)
    assert command("register", "--tfm", tmp_path / "r.tfm", "--out", tmp_path / "r.yaml").returncode == 0
    assert from_row(load_config(tmp_path / "r.yaml").transforms.ct_from_tracker) == pytest.approx(
        CT_FROM_TRACKER, abs=1e-7
    )


@pytest.mark.parametrize("name", ["a.tfm", "a.h5", "a.mat"])
def test_an_itk_transform_may_turn_about_a_centre_but_not_stretch(tmp_path, capfd, name):
    euler = SimpleITK.Euler3DTransform((10, 20, 30), 0.1, 0.2, 0.3, (1, 2, 3))
    SimpleITK.WriteTransform(euler, str(tmp_path / name))
    moved = np.array([euler.TransformPoint(point / MM) for point in POINTS]) * MM
    assert placed(read_registration(tmp_path / name)[0], moved) == pytest.approx(POINTS, abs=1e-9)
    SimpleITK.WriteTransform(SimpleITK.ScaleTransform(3, (1, 1, 1.1)), str(tmp_path / "a.tfm"))
    with pytest.raises(NavError, match="must be rigid"):
        read_registration(tmp_path / "a.tfm")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:60])
    with pytest.raises(NavError, match="no ITK transform"):
        read_registration(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_without_a_bag_the_trackers_space_is_demanded_and_followed(tmp_path, config, scene):
    as_slicer_saves = placed(RAS_FROM_LPS @ inverse(CT_FROM_TRACKER), POINTS)
    files = [fcsv(tmp_path / n, x, "abcd", "LPS") for n, x in (("ct.fcsv", POINTS), ("t.fcsv", as_slicer_saves))]
    words = "register", "--ct-points", files[0], "--tracker-points", files[1], "--out", tmp_path / "r.tfm"
    assert "--tracker-space RAS" in command(*words).stderr
    assert command(*words, "--tracker-space", "ras", "--airway", config.airway.path).returncode == 0
    resampling = SimpleITK.ReadTransform(str(tmp_path / "r.tfm"))
    assert resampling.TransformPoint(POINTS[1] / MM) == pytest.approx(as_slicer_saves[1] / MM)
    assert command("register", "--tfm", tmp_path / "r.tfm", "--out", tmp_path / "r.yaml").returncode == 0
    found = load_config(tmp_path / "r.yaml")
    assert from_row(found.transforms.ct_from_tracker) == pytest.approx(CT_FROM_TRACKER, abs=1e-7)
    assert found.transforms.airway_hash == scene.surface.hash


@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_with_a_bag_the_video_decides_the_trackers_space(short, scene, config, space):
    with read_bag(short / "bag") as bag:
        segment = (reader := SegmentReader(config)).widest(bag)
    given = ItkRegistration(reader.ct_from_tracker @ (RAS_FROM_LPS if space == "RAS" else np.eye(4)))
    guesses = readings(given, "", can_try_both=True)
    found = register(scene, config, segment, list(guesses.values())).ct_from_tracker
    assert decided(guesses, found).endswith(f"as {space}.")
    true = read_tum(short / "truth.tum").poses[:, :3, 3].mean(axis=0)
    assert placed(found, segment.poses[:, :3, 3]).mean(axis=0) == pytest.approx(true, abs=1.5 * MM)


@pytest.mark.parametrize(("labels", "status"), [("abcde", 0), ("vwxyz", 3)])
def test_a_point_that_was_never_placed_is_left_out_with_its_partner(tmp_path, labels, status):
    points = np.vstack([[0.01, 0.02, 0.03], POINTS])
    head = "# CoordinateSystem = LPS\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    rows = [
        f"{n},{','.join(map(str, bool(n) * point / MM))},0,0,0,1,1,1,0,{label},,,{2 if n else status},0\n"
        for n, (point, label) in enumerate(zip(points, "abcde", strict=True))
    ]
    (tmp_path / "ct.fcsv").write_text(head + "".join(rows))
    ct = read_landmarks(tmp_path / "ct.fcsv")
    fit = fit_landmarks(ct, Landmarks(tmp_path, list(labels), placed(inverse(CT_FROM_TRACKER), points)))
    assert (fit.ct_from_tracker, len(fit.residuals)) == (pytest.approx(CT_FROM_TRACKER), 4)
    with pytest.raises(NavError, match="0 placed points labelled 'a'"):
        ct.one_in_mm("a")


def test_a_registration_and_a_target_are_refused_with_another_airway(short, config, tmp_path):
    for key, value in (("transforms.ct_from_tracker", [0, 0, 0, 0, 0, 0, 1]), ("guidance.target_mm", [0, 0, 0])):
        with pytest.raises(NavError, match=f"{key} belongs to the airway with the hash 0123"):
            replay(short / "bag", config.changed({key: value}).tied_to("0123"), tmp_path)


@pytest.mark.parametrize(
    ("points", "message"),
    [(POINTS[:3], "same three or more"), (POINTS * [0, 0, 1], "lie on a line"), (POINTS[[1, 0, 2, 3]], "do not match")],
)
def test_landmarks_that_fix_nothing_are_refused(tmp_path, points, message):
    with pytest.raises(NavError, match=message):
        fit_landmarks(Landmarks(tmp_path, list("abcd"), POINTS), Landmarks(tmp_path, list("wxyz"), points))


def test_slicers_own_files_agree_in_ras_and_lps(shared):
    ras, lps = (read_landmarks(shared / "formats" / f"Gorilla_template_LM1.{kind}") for kind in ("fcsv", "json"))
    assert (ras.labels, ras.points) == (lps.labels, pytest.approx(lps.points, abs=1e-6))
    assert read_landmarks(shared / "formats" / "FcsvReaderTest1.fcsv").points.shape == (18, 3)
    with pytest.raises(NavError, match="stretches"):
        read_registration(shared / "formats" / "cip_lung_affine.tfm")


def angles_between_rays(found, true):
    pixels = np.random.default_rng(0).uniform(60, 240, (200, 2))
    return np.linalg.norm(found.rays_through(pixels) - true.rays_through(pixels), axis=1) / DEG


def test_the_lens_then_hand_eye_and_lag_are_found_from_one_bag(tmp_path):
    assert command("simulate", "--scenario", "board", "--seconds", 12, "--seed", 1, "--out", tmp_path).returncode == 0
    board, lens, rig = ("--board", "9x6"), tmp_path / "lens.yaml", tmp_path / "rig.yaml"
    assert "pixels off" in command("calibrate", "camera", tmp_path / "bag", *board, "--out", lens).stdout
    assert angles_between_rays(read_calibration(lens), read_calibration(tmp_path / "camera.yaml")).max() < 0.3
    more = "--square-mm", 2, "--set", f"camera.calibration_file={lens}", "--out", rig
    assert "degrees apart" in command("calibrate", "hand-eye", tmp_path / "bag", *board, *more).stdout
    found, truth = load_config(rig), json.loads((tmp_path / "about.json").read_text())
    step = local_coordinates(from_row(found.transforms.sensor_from_camera), from_row(truth["sensor_from_camera"]))
    assert np.linalg.norm(step[:3]) < 0.5 * MM
    assert np.linalg.norm(step[3:]) < 0.5 * DEG
    assert found.tracker.lag_s == pytest.approx(truth["lag_s"], abs=0.01)


def test_a_fisheye_is_calibrated_and_a_wrong_square_is_noticed(tmp_path):
    film_board(tmp_path, FISHEYE, 2, 8)
    found = calibrate_camera(Footage(tmp_path / "bag", Config()).images(100), BOARD, "equidistant")
    assert angles_between_rays(found.camera, FISHEYE).max() < 0.3
    with read_bag(tmp_path / "bag") as bag, pytest.raises(NavError, match="Check --square-mm"):
        calibrate_hand_eye(bag, Config(), Board(9, 6, 4 * MM))


@pytest.mark.parametrize(
    ("sway", "roam", "of_lens", "of_hand_eye"),
    [((0, 0, 0), 0, "only 1 distinct views", "hardly turned"), ((0, 0, 0.5), 1, "tilt varies", "about one axis only")],
)
def test_motion_that_fixes_nothing_is_refused(tmp_path, sway, roam, of_lens, of_hand_eye):
    film_board(tmp_path, LENS, 0, 4, sway, roam)
    with pytest.raises(NavError, match=of_lens):
        calibrate_camera(Footage(tmp_path / "bag", Config()).images(100), BOARD, "plumb_bob")
    with read_bag(tmp_path / "bag") as bag, pytest.raises(NavError, match=of_hand_eye):
        calibrate_hand_eye(bag, Config(), BOARD)


@pytest.mark.parametrize("orientation", ORIENTATIONS, ids=str)
def test_a_turned_calibration_sees_what_the_turned_picture_shows(orientation):
    rays = orientation.undone(orientation.applied_to(LENS).rays())
    assert rays[..., 2] == pytest.approx(LENS.rays()[..., 2], abs=1e-6)
    assert orientation.undone_in(orientation.applied_to(LENS)) == LENS


def findings(bag, scene, config):
    with read_bag(bag) as opened:
        return {finding.subject: finding for finding in check(opened, scene, config)}


def test_a_good_rig_needs_no_change(recording, scene, config):
    found = findings(recording / "bag", scene, config)
    assert not [finding for finding in found.values() if finding.change]
    assert {"topic", "units", "tf", "path", "orientation", "video", "lag"} <= set(found)


@pytest.mark.parametrize("comes", [True, False])
def test_nothing_is_ok_about_a_missing_transform_and_a_late_one_is_not_missing(short, scene, config, tmp_path, comes):
    static = [("/tf_static", each) for each in messages_of(short, "/tf_static")]

    def late(topic, index, m):
        return [(topic, m)] * (topic != "/tf_static") + (static if comes and topic == IMAGE and index == 9 else [])

    with read_bag(rewritten(short, tmp_path / "bag", late)) as bag:
        lines = [str(finding) for finding in takewhile(lambda f: f.subject != "path", check(bag, scene, config))]
    assert [line[:13] for line in lines if "inputs" in line or "No transform" in line] == [
        "ok     inputs" if comes else "CHANGE inputs"
    ]


@pytest.mark.parametrize(
    ("turn", "is_on_tf", "subject", "words"),
    [([0, 0, 39], True, "hand-eye", "39 degrees from tf's"), ([0, 90, 0], False, "axes", "x axis points forward")],
)
def test_a_wrong_hand_eye_transform_is_named(recording, scene, config, turn, is_on_tf, subject, words):
    hand_eye = pose_of(messages_of(recording, "/tf_static")[0].transforms[1]) @ rigid(
        exp(np.radians(turn)), np.zeros(3)
    )
    settings = {"transforms.sensor_from_camera": to_row(hand_eye).tolist()}
    settings |= {} if is_on_tf else {"frames.camera": "camera_link"}
    *_, last = findings(recording / "bag", scene, config.changed(settings)).values()
    assert (last.subject, bool(last.change), words in str(last)) == (subject, True, True)


def on_another_clock(topic, _, m):
    if topic == IMAGE:
        m.header.stamp.sec -= 3600
    return [(topic, m)]


@pytest.mark.parametrize(
    ("edit", "settings", "change"),
    [
        (processed(Orientation(True, 3)), {}, "camera.mirrored=true and camera.quarter_turns=3"),
        (in_millimetres, {}, "tracker.units=mm"),
        (unregistered, {}, "register"),
        (on_another_clock, {}, "one clock"),
        (unregistered, {"topics.image": "/cam"}, "topics.image"),
        (unregistered, {"frames.camera": "optical"}, "calibrate hand-eye"),
    ],
)
def test_a_fault_is_named_with_its_remedy(short, scene, config, tmp_path, edit, settings, change):
    *_, last = findings(rewritten(short, tmp_path / "bag", edit), scene, config.changed(settings)).values()
    assert change in last.change
