import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import command
from torch.autograd import gradcheck

from endo_pose_nav.config.settings import Config
from endo_pose_nav.io.footage import Footage
from endo_pose_nav.networks import lie
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.designs import DaapnetDesign, PrismDesign
from endo_pose_nav.networks.lens import unproject
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.networks.weights import fingerprint, load_weights, read_tensors
from endo_pose_nav.simulation.collection import Collection
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.training import loop, losses, supervised
from endo_pose_nav.training.clips import Clips
from endo_pose_nav.training.footage_clips import filmed_clips
from endo_pose_nav.training.job import Options, train
from endo_pose_nav.training.process_group import ProcessGroup
from endo_pose_nav.training.recipes import Tuning, stages
from endo_pose_nav.training.self_supervised import Terms, daapnet_views, prism_views
from endo_pose_nav.training.sources import Source

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    collection = Collection(tmp_path_factory.mktemp("clips"), 40, 96, seed=1)
    collection.write()
    return collection.folder


@pytest.fixture(scope="module")
def clips(saved):
    return Clips.read(list(saved.iterdir()), 96)


def trained(out, data, network, steps, *, config=None, device=CPU, recipe=None, start=None, count=None, **settings):
    group = ProcessGroup(device)
    source = Source(data, config or Config(), out / "clips", count, 0, group)
    return list(train(Options(out, (network,), recipe, start, steps, 0, {"batch": 4} | settings), source, group))


def held_out(out, network, stage, figure):
    history = json.loads(read_tensors(out / f"{network}.checkpoint", "")[1]["progress"])["history"]
    return [row["held out"][figure] for row in history if row["stage"] == stage]


def test_the_warp_has_true_gradients():
    torch.manual_seed(0)
    lens = torch.tensor([[1.0, 1.1, 0.02, 0, -0.1]]).double()
    inputs = torch.rand(1, 2, 5, 5), 1 + torch.rand(1, 1, 5, 5), 0.05 * torch.randn(1, 6)
    inputs = [x.double().requires_grad_() for x in inputs]
    assert gradcheck(lambda image, depth, motion: losses.warp(image, depth, lie.exp(motion), lens), inputs)


@pytest.mark.parametrize(("draw", "tolerance"), [("two frames", 0.003), ("view and frame", 0.05)])
def test_the_truth_of_mirrored_clips_warps_one_depth_into_the_other(clips, draw, tolerance):
    batch = clips.batch(np.random.default_rng(0), draw, 32, CPU)
    second_from_first = lie.inverse(batch.poses[1]) @ batch.poses[0]
    expected = lie.apply(second_from_first, unproject(batch.depths[0], batch.lens))[..., 2]
    found = losses.warp(batch.depths[1], batch.depths[0], second_from_first, batch.lens)[:, 0]
    assert (found / expected - 1)[(found > 0) & (batch.depths[0, :, 0] > 0)].abs().median() < tolerance


def test_the_photometric_error_matches_scikit_images_ssim():
    from skimage.metrics import structural_similarity

    a, b = np.random.default_rng(0).uniform(size=(2, 9, 9))
    ssim = structural_similarity(a, b, win_size=3, data_range=1, use_sample_covariance=False, full=True)[1]
    found = losses.photometric_error(*(torch.tensor(x)[None, None] for x in (a, b)))[0, 0]
    assert found.numpy() == pytest.approx(0.85 * (1 - ssim) / 2 + 0.15 * np.abs(a - b))


def test_the_better_source_counts_and_a_still_picture_gives_no_gradient():
    torch.manual_seed(0)
    target, other = torch.rand(2, 1, 3, 8, 8)
    near = (target + 0.01).requires_grad_()
    error = losses.minimum_reprojection(target, [other, near])
    assert torch.equal(error, losses.photometric_error(near, target))
    assert torch.equal(losses.automasked(error, target, [other]), error)
    masked = losses.automasked(error, target, [other, target])
    assert not torch.autograd.grad(masked.sum(), near)[0].any()


def test_smoothness_forgives_a_step_at_an_edge_and_ignores_the_scale():
    step, inside = 1.0 + (torch.arange(8) > 3).expand(1, 1, 8, 8), torch.ones(1, 1, 8, 8)
    plain = losses.smoothness(step, inside, inside)
    assert losses.smoothness(step, step - 1, inside) == pytest.approx(plain / np.e)
    assert losses.smoothness(5 * step, inside, inside) == pytest.approx(plain)


def test_pose_consistency_is_zero_only_for_poses_that_compose():
    first, second = lie.exp(torch.tensor([[0.1, 0, 0, 0, 0.5, 0], [0, 0.2, 0, 0.4, 0, 0]])).chunk(2)
    assert losses.pose_consistency(first, second, second @ first) == 0
    assert losses.pose_consistency(first, second, first @ second) > 0.01


def test_an_occlusion_is_an_edge_and_a_slanted_plane_is_none():
    disparity = torch.linspace(1, 9, 16).expand(1, 1, 16, 16).clone()
    disparity[..., 8:, :] /= 2
    edges = supervised.occluding_edges(1 / disparity)[0][0, 0, 1:-1, 1:-1]
    assert edges.amax(1).nonzero().flatten().tolist() == [6, 7]


@pytest.mark.parametrize("recipe", ["supervised", "self-supervised"])
@pytest.mark.parametrize("make", [lambda h: Prism(PrismDesign(head=h)), lambda h: Daapnet(DaapnetDesign(head=h))])
def test_each_stage_has_finite_gradients_in_mixed_precision(clips, recipe, make):
    torch.manual_seed(0)
    network = make("flow" if recipe == "supervised" else "regression")
    for stage in stages(network, recipe, Tuning(), None, fine_tuning=False):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = stage.objective(network, clips.batch(np.random.default_rng(0), stage.draw, 2, CPU))["loss"]
        loss.backward()
        for part in stage.parts:
            gradient = next(getattr(network, part).parameters()).grad
            assert 0 < gradient.abs().sum() < np.inf, (stage.name, part)


def test_the_supervised_recipe_learns_depth(saved, tmp_path):
    lines = trained(tmp_path, saved, "prism", 110)
    before, *_, after = held_out(tmp_path, "prism", "depth", "log depth error")
    assert after < 0.7 * before
    assert f"{after:.4g}" in lines[2]
    assert load_weights(Prism, tmp_path).design.head == "flow"
    assert "log depth error" in (tmp_path / "prism.html").read_text()


@pytest.mark.parametrize(("network", "kind"), [("prism", Prism), ("daapnet", Daapnet)])
def test_a_bag_without_labels_changes_the_weights_but_spares_the_depth(recording, clips, tmp_path, network, kind):
    trained(tmp_path, recording / "bag", network, 30, rate=1e-4)
    networks, batch = (
        [load_weights(kind, f) for f in (None, tmp_path)],
        clips.batch(np.random.default_rng(0), "frame", 16, CPU),
    )
    errors = []
    for each in networks:
        torch.manual_seed(0)
        errors.append(supervised.depth(each.requires_grad_(False), batch)["log depth error"])
    assert errors[1] < 1.15 * errors[0]
    assert fingerprint(networks[0]) != fingerprint(networks[1])
    assert "recording" not in read_tensors(tmp_path / f"{network}.safetensors", "")[1]["trained"]


@pytest.mark.parametrize(("kind", "objective"), [(Prism, prism_views), (Daapnet, daapnet_views)])
def test_the_papers_losses_prefer_networks_that_know_the_geometry(clips, kind, objective):
    torch.manual_seed(0)
    shipped, batch = load_weights(kind), clips.batch(np.random.default_rng(0), "three frames", 12, CPU)
    with torch.no_grad():
        good, naive = (objective(n, batch, terms=Terms(0.001), start=n) for n in (shipped, kind(shipped.design).eval()))
    assert good["loss"] < 0.8 * naive["loss"]
    assert good["reprojection error"] < 0.85 * naive["reprojection error"]


def test_prisms_third_stage_changes_the_pose_network_alone(recording, tmp_path):
    for weight in (0, 1):
        trained(
            tmp_path / str(weight), recording / "bag", "prism", 4, edge_weight=weight, rate=0.001, stride=3, anchor=0
        )
    states = [load_weights(Prism, folder).state_dict() for folder in (None, tmp_path / "0", tmp_path / "1")]
    differing = [{n.partition(".")[0] for n, x in a.items() if not torch.equal(x, states[2][n])} for a in states[:2]]
    assert differing == [{"depth_net", "pose_net"}, {"pose_net"}]


def test_adapting_to_an_airway_starts_from_the_shipped_weights(config, tmp_path):
    trained(tmp_path, None, "daapnet", 3, config=config, count=15)
    assert held_out(tmp_path, "daapnet", "pose", "degrees")[0] < 2.5
    assert fingerprint(load_weights(Daapnet, tmp_path)) != fingerprint(load_weights(Daapnet))


@pytest.mark.parametrize("recipe", ["supervised", "self-supervised"])
def test_a_killed_run_goes_on_to_the_same_weights(saved, tmp_path, monkeypatch, recipe):
    def dying(run, clips, stage, *seed):
        if seed == (0, 1, 4):
            raise KeyboardInterrupt
        return batch(run, clips, stage, *seed)

    trained(tmp_path / "whole", saved, "daapnet", 7, recipe=recipe)
    batch = loop.Run._batch
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_EVERY", 0)
        patch.setattr(loop.Run, "_batch", dying)
        with pytest.raises(KeyboardInterrupt):
            trained(tmp_path, saved, "daapnet", 7, recipe=recipe)
    assert not (tmp_path / "daapnet.safetensors").exists()
    with pytest.raises(NavError, match="of another run: its steps"):
        trained(tmp_path, saved, "daapnet", 9, recipe=recipe)
    assert trained(tmp_path, saved, "daapnet", 7, recipe=recipe)[0] == "daapnet: going on from step 4"
    assert fingerprint(load_weights(Daapnet, tmp_path)) == fingerprint(load_weights(Daapnet, tmp_path / "whole"))


def test_two_processes_under_torchrun_learn_from_both_batches(saved, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    options = ["--out", str(tmp_path), "--network=daapnet", "--steps=4", "--set=batch=4", "--set=networks.device=cpu"]
    words = [sys.executable, "-m", *launcher, "-m", "endo_pose_nav.cli.main", "train", str(saved), *options]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False, timeout=300)
    assert (done.returncode, done.stdout.count("Weights:")) == (0, 1), done.stderr
    trained(tmp_path / "alone", saved, "daapnet", 4)
    together, alone = (load_weights(Daapnet, out).pose_net.head.weight for out in (tmp_path, tmp_path / "alone"))
    assert (together - alone).abs().max() > 1e-3


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("recipe", ["supervised", "self-supervised"])
@pytest.mark.parametrize("network", ["prism", "daapnet"])
def test_training_runs_on_cuda(saved, tmp_path, network, recipe):
    lines = trained(tmp_path, saved, network, 60, device=torch.device("cuda"), recipe=recipe)
    assert lines[-1].startswith("Weights:")
    assert not re.search(r"\bnan\b", " ".join(lines[:-1]))


def test_a_slow_picture_gets_a_longer_stride_and_held_out_frames_are_unseen(recording, config):
    arrays = filmed_clips(Footage(recording / "bag", config), 96, None)
    assert 1 < np.diff(arrays["clips"][0])[0] < 15
    learn, held = ({n for file, row in part._index for n in file["clips"][row]} for part in Clips([arrays]).split())
    assert len(learn) > len(held) > 20
    assert not learn & held


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "supervised"}, "has no true depth"),
        ({"size": "paper"}, "have size compact, not paper"),
        ({"rate": "fast"}, "Bad setting rate='fast'"),
        ({"strid": 2}, "has no setting strid"),
        ({"stride": 25}, "gives 10 clips"),
        ({"start": "nowhere"}, "does not exist"),
    ],
)
def test_mistakes_are_named(short, tmp_path, options, message):
    with pytest.raises(NavError, match=message):
        trained(tmp_path, short / "bag", "prism", 2, **options)
    assert list(tmp_path.iterdir()) == []


def test_weights_are_never_replaced_and_a_broken_checkpoint_gets_one_line(saved, config, tmp_path):
    (tmp_path / "prism.safetensors").write_text("mine")
    with pytest.raises(NavError, match="would be replaced"):
        trained(tmp_path, saved, "prism", 2)
    with pytest.raises(NavError, match="pictures of 96 pixels, but this network takes 480"):
        trained(tmp_path, saved, "daapnet", 2, size="paper", config=config)
    (tmp_path / "prism.checkpoint").write_text("cut")
    done = command("train", saved, "--out", tmp_path)
    assert (done.returncode, done.stderr.count("\n"), "cut short" in done.stderr) == (1, 1, True)
    assert (tmp_path / "prism.safetensors").read_text() == "mine"
