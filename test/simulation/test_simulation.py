import json

import numpy as np
import pytest
from helpers import IMAGE, POSE, command, errors_mm, messages_of

from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.io.messages import pose_of, stamp_of
from endo_pose_nav.io.trajectories import read_tum
from endo_pose_nav.simulation.appearance import random_appearance
from endo_pose_nav.simulation.motion import Drive
from endo_pose_nav.simulation.procedure import Procedure, simulate
from endo_pose_nav.simulation.routes import tour


def test_the_scope_moves_smoothly_inside_the_lumen(recording, scene):
    points = read_tum(recording / "truth.tum").poses[:, :3, 3]
    assert scene.clearance(points)[0].min() > 0.5 * MM
    assert 0.05 * MM < np.linalg.norm(np.diff(points, axis=0), axis=1).mean() < 0.6 * MM


def test_a_seed_gives_one_recording_and_an_exact_tracker_has_only_noise(scene, tmp_path):
    procedure = Procedure("exact", seed=3, seconds=0.5, size=64)
    bags = []
    for _ in range(2):
        simulate(procedure, tmp_path, scene.surface)
        bags.append([image.data.tobytes() for image in messages_of(tmp_path, IMAGE)])
    assert bags[0] == bags[1]
    assert 0.1 < errors_mm(tmp_path / "em.tum", tmp_path / "truth.tum").mean() < 0.4


def test_a_hard_procedure_has_its_faults_in_the_bag(config, tmp_path):
    settings = ("--scenario", "hard", "--seconds", 23, "--size", 64, "--airway", config.airway.path)
    assert command("simulate", "--out", tmp_path, *settings).returncode == 0
    about, samples = json.loads((tmp_path / "about.json").read_text()), messages_of(tmp_path, POSE)
    assert set(about["obscured"].values()) == {"mucus", "red-out", "tool"}
    assert np.diff([stamp_of(sample) for sample in samples]).max() > 0.19
    registration, hand_eye = map(pose_of, messages_of(tmp_path, "/tf_static")[0].transforms)
    first = (registration @ pose_of(samples[8]) @ hand_eye)[:3, 3]
    assert first == pytest.approx(read_tum(tmp_path / "em.tum").poses[0, :3, 3], abs=1.2 * MM)


def test_a_tour_pauses_withdraws_and_takes_another_branch(scene):
    itinerary = tour(scene, np.random.default_rng(0), np.arange(0, 60, 1 / 30), 8 * MM)
    steps, (first, second, *_) = np.diff(itinerary.depths), itinerary.routes
    assert (steps == 0).sum() > 4 * 30
    assert steps[steps < 0].sum() < -25 * MM
    assert itinerary.depths[itinerary.legs == 1].max() > first.fork(second) + 10 * MM
    points = Drive(scene, np.random.default_rng(0), 60, 8 * MM, tour=True).at(np.arange(0, 60, 1 / 30))[:, :3, 3]
    assert scene.clearance(points)[0].min() > 0.5 * MM
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() < 1.5 * MM


def test_looks_range_from_red_to_blue_and_from_tissue_to_silicone():
    looks = [random_appearance(np.random.default_rng(seed)) for seed in range(200)]
    warmth = [np.log(colour[0] / colour[2]) for colour in (look.albedo * look.white_balance for look in looks)]
    assert min(warmth) < 0 < 2 < max(warmth)
    assert {look.field for look in looks} == {"round", "octagon", "full"}
    assert 0.1 < np.mean([look.vessels == 0 for look in looks]) < 0.3
