"""The states and bounds, when the video says nothing, misleads, or the patient moves."""

import csv
import json
from concurrent.futures import Future
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import IMAGE, POSE, codes, command, errors_mm, estimates_of, frames, messages_of, rewritten

from endo_pose_nav.evaluation import accuracy
from endo_pose_nav.evaluation.trust import trust_figures
from endo_pose_nav.frontend.occlusion import OcclusionMask
from endo_pose_nav.geometry.poses import MM, inverse, to_row
from endo_pose_nav.io.images import Decoder, to_jpeg
from endo_pose_nav.io.messages import pose_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.pipeline.replay import replay
from endo_pose_nav.simulation.obstructions import Obstruction
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.support.errors import NavError


def painted(kind, begin):
    """An edit of a bag that spoils its frames from one on."""

    def edit(topic, index, m):
        if topic == IMAGE and index >= begin:
            time = index / 61 if kind == "outside" else 0.5  # a room that stood still would be a frozen picture
            image = Obstruction(kind, 0, 1, 4).paint(Decoder().decode(m) / np.float32(255), time)
            m = replace(m, data=to_jpeg(np.clip(255 * image, 0, 255).astype(np.uint8)))
        return [(topic, m)]

    return edit


@pytest.mark.parametrize(
    ("kind", "causes"),
    [
        ("black", {"dark"}),
        ("red-out", {"featureless"}),
        ("outside", {"no_match", "obstructed"}),
        ("mucus", {"obstructed"}),
    ],
)
def test_blind_frames_are_recognised_and_do_little_harm(short, config, tmp_path, kind, causes):
    replay(rewritten(short, tmp_path / "bag", painted(kind, 30)), config, tmp_path)
    rows, is_mucus = frames(tmp_path), kind == "mucus"
    assert rows[29]["state"] == "tracking"
    assert {row["state"] for row in rows[30 + is_mucus :]} == {"coasting"}
    assert set(codes(rows[30 + is_mucus :])) <= causes
    error = errors_mm(tmp_path / "refined.tum", short / "truth.tum")
    assert error.max() < (3 if is_mucus else 1.5)
    assert (error <= [float(row["error_bound_mm"]) for row in rows]).mean() >= 0.95


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_picture_is_recognised_also_through_a_frame_grabber(recording, config, tmp_path, noise):
    last, rng = Decoder().decode(messages_of(recording, IMAGE)[29]), np.random.default_rng(0)

    def edit(topic, index, m):
        if topic == IMAGE and index >= 30:
            m.data = to_jpeg(cv2.add(last, rng.integers(0, noise + 1, last.shape, np.uint8)))
        return [(topic, m)] * (index < (70 if topic == IMAGE else 110))

    replay(rewritten(recording, tmp_path / "bag", edit), config, tmp_path)
    assert set(codes(frames(tmp_path)[60 if noise else 38 : 66])) == {"frozen_video"}


def test_a_tool_is_masked_and_the_pose_still_confirmed(short, config, tmp_path):
    replay(rewritten(short, tmp_path / "bag", painted("tool", 30)), config, tmp_path)
    assert np.mean([row["state"] == "tracking" for row in frames(tmp_path)[30:]]) > 0.8
    assert errors_mm(tmp_path / "refined.tum", short / "truth.tum").max() < 1


def test_the_occlusion_mask_hides_a_tool_and_follows_a_new_white_balance(short, config):
    cells = cv2.resize(Decoder().decode(messages_of(short, IMAGE)[0])[24:104, 24:104], (56, 56)).astype(np.float32)
    tool, occlusion, valid = np.zeros((56, 56), bool), OcclusionMask(config.estimator.video), np.ones((56, 56), bool)
    tool[30:, 20:32] = True

    def hidden(stamp, image):
        mask = occlusion.hidden(stamp, np.log(image + 6).transpose(2, 0, 1), valid)
        occlusion.learn(stamp)
        return mask

    for stamp, image in ((0, cells), (1, cells[..., ::-1])):
        assert hidden(stamp, image).mean() < 0.1
        mask = hidden(stamp + 0.1, np.where(tool[..., None], np.float32(150), image))
        assert mask[tool].mean() > 0.9
        assert mask[~tool].mean() < 0.15


def shifted(begin, by_mm):
    def edit(topic, index, m):
        if topic == POSE and index >= begin:
            m.pose.position = type(m.pose.position)(*pose_of(m)[:3, 3] + np.multiply(by_mm, MM))
        return [(topic, m)]

    return edit


@pytest.mark.parametrize(("begin", "by_mm"), [(0, (15, -14, 14)), (80, (0, 12, -9))], ids=["start", "shift"])
def test_it_recovers_on_its_own_and_says_so(recording, scene, config, tmp_path, begin, by_mm):
    replay(rewritten(recording, tmp_path / "bag", shifted(begin, by_mm)), config, tmp_path)
    rows = [row for row in frames(tmp_path) if row["state"] != "lost"]
    error = errors_mm(tmp_path / "refined.tum", recording / "truth.tum")
    tracking = np.array([row["state"] == "tracking" for row in rows])
    assert error[tracking].max() < 3
    assert tracking[-60:].mean() > 0.8
    assert int(rows[-1]["relocalizations"]) > (int(rows[40]["relocalizations"]) if begin else 0)
    points = read_tum(tmp_path / "refined.tum").poses[:, :3, 3]
    assert scene.clearance(points[tracking])[0].min() > 0
    assert np.linalg.norm(np.diff(points, axis=0), axis=1)[tracking[1:] & tracking[:-1]].max() < 1.2 * MM


def test_while_blind_the_pose_is_not_drawn_into_any_branch(short, config, tmp_path):
    def edit(topic, index, m):
        ((_, m),) = painted("red-out", 20)(topic, index, m)
        return shifted(40, np.array([0, 0.25, 0.25]) * (index - 40))(topic, index, m)

    replay(rewritten(short, tmp_path / "bag", edit), config, tmp_path)
    refined, tracker = (read_tum(tmp_path / name).poses[:, :3, 3] for name in ("refined.tum", "tracker.tum"))
    assert np.linalg.norm((refined - tracker)[-1] - (refined - tracker)[19]) < 2 * MM


class Postponed(Future):
    """The slowest search there can be: it starts only when its result is asked for."""

    def __init__(self, work, *arguments):
        super().__init__()
        self._work = lambda: work(*arguments)

    def result(self, timeout=None):
        return self._work()


def test_the_poses_do_not_depend_on_when_a_search_ends(recording, scene, config, networks, replayed, monkeypatch):
    with Navigator(scene, settings=config, inference=networks) as navigator:
        monkeypatch.setattr(navigator.searches, "submit", Postponed)
        estimates = estimates_of(recording / "bag", navigator)
    points = np.array([estimate.pose[:3, 3] for estimate in estimates])
    assert points == pytest.approx(read_tum(replayed / "refined.tum").poses[:, :3, 3], abs=1e-4 * MM)
    assert [estimate.reason for estimate in estimates] == [row["reason"] for row in frames(replayed)]


def test_another_patients_airway_does_not_match(short, config, tmp_path):
    simulate(Procedure("rigid", seed=7, seconds=0.1, size=64), tmp_path / "other")
    here, there = (read_tum(folder / "truth.tum").poses[0] for folder in (short, tmp_path / "other"))
    registration = there @ inverse(here) @ pose_of(messages_of(short, "/tf_static")[0].transforms[0])
    settings = {"airway.path": str(tmp_path / "other" / "airway.ply")}
    settings["transforms.ct_from_tracker"] = to_row(registration).tolist()
    replay(short / "bag", config.changed(settings), tmp_path / "out")
    rows = frames(tmp_path / "out")
    assert "tracking" not in {row["state"] for row in rows}
    assert np.isin(codes(rows), ["no_match", "ambiguous"]).mean() > 0.8


def test_smoothing_steadies_the_causal_run_in_batches_of_any_length(recording, config, replayed, tmp_path, monkeypatch):
    monkeypatch.setattr("endo_pose_nav.pipeline.smoothing._FUTURE", 80)
    replay(recording / "bag", config, tmp_path, smooth=True)
    smooth, causal = trust_figures(tmp_path, recording), trust_figures(replayed, recording)
    assert len(frames(tmp_path)) == 300
    assert smooth["mean_deg"] < causal["mean_deg"]
    assert smooth["jitter_p99_mm"] < 0.8 * causal["jitter_p99_mm"]
    assert smooth["mean_mm"] < causal["mean_mm"] + 0.1  # here mostly the fits' own bias, which no smoothing removes
    assert smooth["within_bound"] >= 0.95
    with pytest.raises(NavError, match="Leave out one"):
        replay(recording / "bag", config.changed({"single_frame": True}), tmp_path, smooth=True)


def test_the_figures_catch_a_confident_wrong_pose(recording, replayed, tmp_path):
    honest = trust_figures(replayed, recording)
    assert (honest["tracking_but_wrong"], honest["harmed"]) == (0, 0)
    (tmp_path / "frames.csv").write_bytes((replayed / "frames.csv").read_bytes())
    (tmp_path / "refined.tum").write_bytes((recording / "em.tum").read_bytes())
    wrong = trust_figures(tmp_path, recording)
    assert wrong["mean_mm"] == pytest.approx(wrong["tracker_mm"])
    assert wrong["within_bound"] < 0.3 < 0.7 < wrong["tracking_but_wrong"]


def test_the_benchmarks_halves_differ_and_it_scores_what_it_simulates(config, tmp_path):
    tuning, held_out = (accuracy.trials(seed, [config.airway]) for seed in (accuracy.TUNING, accuracy.HELD_OUT))
    assert len({trial.name for trial in tuning + held_out}) == 2 * len(held_out) == 98
    trial = held_out[0]._replace(procedure=replace(held_out[0].procedure, seconds=1, size=96), airway=config.airway)
    assert "exact x 1" in accuracy.summary(accuracy.measure([trial], config, tmp_path, 1))
    (row,) = csv.DictReader((tmp_path / "accuracy.csv").read_text().splitlines())
    assert float(row["mean_mm"]) < 0.6
    assert json.loads((tmp_path / row["procedure"] / "about.json").read_text())["simulated"]
    assert "no scenario 'easy'" in command("accuracy", "--out", tmp_path, "--scenario", "easy").stderr
