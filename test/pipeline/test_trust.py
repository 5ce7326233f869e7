"""The states and bounds, when the video says nothing, misleads, or the patient moves."""

import csv
import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import IMAGE, POSE, command, errors_mm, estimates_of, frames, messages_of, rewritten

from endo_pose_nav.evaluation import accuracy
from endo_pose_nav.evaluation.trust import trust_figures
from endo_pose_nav.frontend.occlusion import OcclusionMask
from endo_pose_nav.geometry.poses import MM, inverse, to_row
from endo_pose_nav.io.images import decode_image, to_jpeg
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
            image = Obstruction(kind, 0, 1, 4).paint(decode_image(m) / np.float32(255), 0.5)
            m = replace(m, data=to_jpeg(np.clip(255 * image, 0, 255).astype(np.uint8)))
        return [(topic, m)]

    return edit


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("black", "black"), ("red-out", "featureless"), ("outside", "does not match"), ("mucus", "")],
)
def test_blind_frames_are_recognised_and_do_little_harm(short, config, tmp_path, kind, reason):
    replay(rewritten(short, tmp_path / "bag", painted(kind, 30)), config, tmp_path)
    rows = frames(tmp_path)
    assert rows[29]["state"] == "tracking"
    assert {row["state"] for row in rows[30 + (kind == "mucus") :]} == {"coasting"}
    assert reason in rows[31]["reason"] or "frozen" in rows[31]["reason"]
    error = errors_mm(tmp_path / "refined.tum", short / "truth.tum")
    assert error.max() < (3 if kind == "mucus" else 1.5)
    assert (error < np.array([float(row["error_bound_mm"]) for row in rows]) * (1.3 if kind == "mucus" else 1)).all()


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_picture_is_recognised_also_through_a_frame_grabber(recording, config, tmp_path, noise):
    last, rng = decode_image(messages_of(recording, IMAGE)[29]), np.random.default_rng(0)

    def edit(topic, index, m):
        if topic == IMAGE and index >= 30:
            m.data = to_jpeg(cv2.add(last, rng.integers(0, noise + 1, last.shape, np.uint8)))
        return [(topic, m)] * (index < (70 if topic == IMAGE else 110))

    replay(rewritten(recording, tmp_path / "bag", edit), config, tmp_path)
    assert {row["reason"] for row in frames(tmp_path)[60 if noise else 38 : 66]} == {"the picture is frozen"}


def test_a_tool_is_masked_and_the_pose_still_confirmed(short, config, tmp_path):
    replay(rewritten(short, tmp_path / "bag", painted("tool", 30)), config, tmp_path)
    assert np.mean([row["state"] == "tracking" for row in frames(tmp_path)[30:]]) > 0.8
    assert errors_mm(tmp_path / "refined.tum", short / "truth.tum").max() < 1


def test_the_palette_hides_a_tool_and_follows_a_new_white_balance(short):
    cells = cv2.resize(decode_image(messages_of(short, IMAGE)[0])[24:104, 24:104], (56, 56)).astype(np.float32)
    tool, palette, valid = np.zeros((56, 56), bool), OcclusionMask(), np.ones((56, 56), bool)
    tool[30:, 20:32] = True

    def hidden(stamp, image):
        mask = palette.hidden(stamp, np.log(image + 6).transpose(2, 0, 1), valid)
        palette.learn(stamp)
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


class Later:
    """An executor whose every result comes three frames late."""

    def submit(self, work, *arguments):
        outcome, polls = work(*arguments), itertools.count()
        return SimpleNamespace(done=lambda: next(polls) >= 2, result=lambda: outcome)


def test_searches_that_run_aside_lead_to_the_same_poses(recording, scene, config, networks, replayed):
    estimates = estimates_of(recording / "bag", Navigator(scene, config, ask=networks, aside=Later()))
    assert [e.reason for e in estimates[:3]] == ["the first search is under way"] * 3
    apart = np.array([e.pose for e in estimates])[3:, :3, 3] - read_tum(replayed / "refined.tum").poses[3:, :3, 3]
    assert np.linalg.norm(apart, axis=1).mean() < 0.2e-3
    assert sum(not e.reason for e in estimates) > 240


def test_another_patients_airway_does_not_match(short, config, tmp_path):
    simulate(Procedure("rigid", seed=7, seconds=0.1, size=64), tmp_path / "other")
    here, there = (read_tum(folder / "truth.tum").poses[0] for folder in (short, tmp_path / "other"))
    registration = there @ inverse(here) @ pose_of(messages_of(short, "/tf_static")[0].transforms[0])
    settings = {"airway.path": str(tmp_path / "other" / "airway.ply")}
    settings["transforms.ct_from_tracker"] = to_row(registration).tolist()
    replay(short / "bag", config.changed(settings), tmp_path / "out")
    rows = frames(tmp_path / "out")
    assert "tracking" not in {row["state"] for row in rows}
    assert np.mean(["the video does not match" in row["reason"] for row in rows]) > 0.8


def test_smoothing_beats_the_causal_run_in_stretches_of_any_length(recording, config, replayed, tmp_path, monkeypatch):
    monkeypatch.setattr("endo_pose_nav.pipeline.replay._FUTURE", 80)
    replay(recording / "bag", config, tmp_path, smooth=True)
    smooth, causal = trust_figures(tmp_path, recording), trust_figures(replayed, recording)
    assert len(frames(tmp_path)) == 300
    assert all(smooth[name] < causal[name] for name in ("mean_deg", "p95_mm", "jitter_p99_mm"))
    assert smooth["within_bound"] > 0.9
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
    assert len({trial.name for trial in tuning + held_out}) == 44
    trial = held_out[0]._replace(procedure=replace(held_out[0].procedure, seconds=1, size=96), airway=config.airway)
    assert "exact x 1" in accuracy.summary(accuracy.measure([trial], config, tmp_path, 1))
    (row,) = csv.DictReader((tmp_path / "accuracy.csv").read_text().splitlines())
    assert float(row["mean_mm"]) < 0.6
    assert json.loads((tmp_path / row["procedure"] / "about.json").read_text())["simulated"]
    assert "no scenario 'easy'" in command("accuracy", "--out", tmp_path, "--scenario", "easy").stderr
