import hashlib
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.autograd import gradcheck

from endo_pose_nav.config.settings import CuesConfig, NetworksConfig
from endo_pose_nav.geometry import poses
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.window import Window
from endo_pose_nav.networks import lie, on_cuda, runtime
from endo_pose_nav.networks.daapnet import Daapnet, DepthAwareAttention
from endo_pose_nav.networks.designs import DaapnetDesign, PrismDesign
from endo_pose_nav.networks.devices import choose_device
from endo_pose_nav.networks.graphs import GRAPHS
from endo_pose_nav.networks.inference import InferenceError
from endo_pose_nav.networks.lens import project, unproject
from endo_pose_nav.networks.on_cuda import captured, halve, in_half
from endo_pose_nav.networks.pose_net import Flow, solve, stereographic
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.networks.runtime import Runtime
from endo_pose_nav.networks.symmetry import SYMMETRIES
from endo_pose_nav.networks.weight_files import GRAPH_NAMES, SHIPPED, weights_file
from endo_pose_nav.networks.weights import DESIGNS, NAMES, load_weights, read_tensors, save_weights
from endo_pose_nav.support.errors import NavError

LENS = torch.tensor([[1.1, 0.9, 0.03, -0.02, -0.12]], dtype=torch.float64)
MOTIONS = torch.tensor([[0.1, -0.2, 0.3, 0.4, -0.9, 0.2], [0.0, 0, 0, 0, 0, 0], [0, 0.1, 0, 1e-5, 0, 0]]).double()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_lie_maps_agree_with_numpys_and_have_true_gradients():
    expected = [poses.rigid(poses.exp(motion[3:]), motion[:3]) for motion in MOTIONS.numpy()]
    assert lie.exp(MOTIONS).numpy() == pytest.approx(np.array(expected), abs=1e-9)
    assert lie.log(lie.exp(MOTIONS)).numpy() == pytest.approx(MOTIONS.numpy(), abs=1e-9)
    assert (lie.inverse(lie.exp(MOTIONS)) @ lie.exp(MOTIONS)).numpy() == pytest.approx(np.array([np.eye(4)] * 3))
    assert gradcheck(lie.exp, MOTIONS.clone().requires_grad_())
    assert gradcheck(lie.log, lie.exp(MOTIONS).requires_grad_())


@pytest.mark.parametrize(
    ("model", "distortion"), [("plumb_bob", ()), ("plumb_bob", (-0.15, 0.02, 0, 0)), ("equidistant", (0.02, 0, 0, 0))]
)
def test_the_lens_is_within_half_a_cell_of_the_camera(model, distortion):
    field = np.hypot(*(np.indices((48, 64)) - np.reshape([24, 36], (2, 1, 1)))) < 22
    window = Window(Camera(640, 480, 250, 252, 355, 243, model, distortion), field, 96)
    lens = torch.tensor(window.lens)[None]
    points = unproject(torch.ones(1, 1, 96, 96).double(), lens)
    cells = np.argwhere(window.inside)[:, ::-1]
    assert np.abs(window.view.project(points[0].numpy()[window.inside]) - cells).max() < 0.5
    assert (project(points, lens)[0].numpy()[window.inside] + 1) * 48 - 0.5 == pytest.approx(cells, abs=1e-6)


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_a_mirrored_picture_is_a_picture_of_the_mirrored_scene(symmetry):
    depth = 1 + torch.rand(1, 6, 6).double().numpy()
    points = unproject(torch.tensor(depth)[None], LENS).numpy()
    lens = torch.tensor(symmetry.of_lens(LENS[0].numpy()))[None]
    mirrored = unproject(torch.tensor(symmetry.of_maps(depth).copy())[None], lens).numpy()
    assert mirrored == pytest.approx(symmetry.of_maps(points) @ symmetry.axes[:3, :3].T)
    assert symmetry.undone().of_maps(symmetry.of_maps(depth)) == pytest.approx(depth)
    assert symmetry.undone().axes @ symmetry.axes == pytest.approx(np.eye(4))


def test_true_flow_gives_the_motion_and_a_doubted_cell_counts_for_nothing():
    motion = torch.tensor([[0.05, -0.03, -0.6, 0.02, -0.03, 0.01]])
    points = unproject(0.5 + 2 * torch.rand(1, 1, 12, 12), LENS.float())
    seen, whitening = stereographic(lie.apply(lie.exp(motion), points)), 100 * torch.eye(2).repeat(1, 12, 12, 1, 1)
    seen[0, :4], whitening[0, :4] = 0, 1e-3 * torch.eye(2)
    assert solve(Flow(points, seen, whitening, torch.ones(1, 12, 12))).numpy() == pytest.approx(
        motion.numpy(), abs=2e-3
    )


def test_the_paper_size_has_the_published_module_sizes():
    with torch.device("meta"):
        daapnet, deeper = (Daapnet(DaapnetDesign(size="paper", encoder=name)) for name in ("resnet18", "resnet50"))
    classifier = 513_000  # the published sizes include it, though it is not used
    assert count(daapnet.depth_net.encoder) + classifier == 11_689_512  # ResNet-18
    assert count(deeper.depth_net.encoder) + 2_049_000 == 25_557_032  # ResNet-50
    assert 4 * (count(daapnet.depth_net) + classifier) / 1e6 == pytest.approx(59.61, rel=0.005)
    assert 4 * (count(daapnet.pose_net) + classifier) / 2**20 == pytest.approx(49.64, rel=0.001)
    assert 4 * count(daapnet.attention) / 2**10 == pytest.approx(50.32, rel=0.005)
    assert 4 * count(daapnet.scale_head) / 2**10 == pytest.approx(4.57, rel=0.005)


def test_attention_looks_at_the_other_picture_within_its_window():
    attention, depths = DepthAwareAttention(8, uncertainty=True), torch.rand(2, 1, 20, 20)
    changed = depths.clone()
    changed[1, 0, 3, 3] += 5  # the encoder spreads it by three pixels, to the edges of the first window
    (masks, before), (_, after) = attention(depths), attention(changed)
    moved = (after - before)[0].abs().amax(0) > 0
    assert moved[:7, :7].all()
    assert moved.sum() == 49
    assert 0 < masks.min() < masks.max() < 1


@pytest.mark.parametrize(
    "switches",
    [{}, {"attention": False}, {"uncertainty": False}, {"scale": "none"}, {"scale": "xyz"}, {"encoder": "resnet50"}],
    ids=str,
)
@pytest.mark.parametrize("head", ["regression", "flow"])
def test_every_part_of_each_daapnet_gets_a_gradient(switches, head):
    daapnet = Daapnet(DaapnetDesign(head=head, **switches))
    assert not switches or count(daapnet) != count(Daapnet(DaapnetDesign(head=head)))
    found = daapnet(*torch.rand(2, 2, 3, 96, 96), LENS.float().expand(2, 5))
    assert (found.motion.vector.shape, found.masks.shape) == ((2, 6), (2, 2, 96, 96))
    (found.motion.vector.sum() + sum(depth.sum() for depth in found.depths)).backward()
    assert [name for name, p in daapnet.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


@pytest.mark.parametrize("priors", ["none", "luminance", "edges", "both"])
def test_prism_routes_only_the_chosen_priors(priors):
    def reached(output):
        prism.zero_grad()
        output.sum().backward()
        parts = {"luminance": prism.lum_net, "edges": prism.edge_net}
        return {name for name, part in parts.items() if next(part.parameters()).grad is not None}

    prism, images = Prism(PrismDesign(depth_priors=priors, pose_priors=priors)), torch.rand(2, 3, 96, 96)
    expected = {"none": set(), "both": {"luminance", "edges"}}.get(priors, {priors})
    assert [depth.shape[-1] for depth in prism(images)] == [96, 48, 24, 12]
    assert reached(prism(images)[0]) == expected
    assert reached(prism.motion(images, images, images[:, :1], LENS.float().expand(2, 5)).vector) == expected


def test_the_shipped_weights_are_small_and_saw_only_procedural_airways():
    files = sorted(SHIPPED.glob("*.safetensors"))
    assert [file.stem for file in files] == ["daapnet", "prism"]
    assert sum(file.stat().st_size for file in files) < 10e6
    for file in files:
        trained = read_tensors(file, "")[1]["trained"]
        assert '"start": "nothing", "data": "19200 simulated clips in procedural airways"' in trained


def test_weights_carry_their_design_and_a_folder_may_hold_one_network(tmp_path):
    daapnet = Daapnet(DaapnetDesign(scale="xyz", uncertainty=False))
    save_weights(daapnet, tmp_path / "daapnet.safetensors", {})
    loaded = load_weights(Daapnet, tmp_path)
    assert loaded.design == daapnet.design
    for name, x in daapnet.state_dict().items():
        assert torch.allclose(loaded.state_dict()[name], x, atol=1e-3)
    assert weights_file("prism", tmp_path) == weights_file("prism", None)
    (tmp_path / "prism.checkpoint").touch()  # still in training
    with pytest.raises(NavError, match="does not exist"):
        load_weights(Prism, tmp_path)


def test_the_layout_of_users_weights_is_that_of_format_1():
    """A change here needs a new format, and a migration for the files of this one."""
    choices = [{"size": size, "head": head} for size in ("compact", "paper") for head in ("flow", "regression")]
    with torch.device("meta"):
        states = [kind(design(**choice)).state_dict() for kind, design in DESIGNS.items() for choice in choices]
    layout = str([[(name, tuple(x.shape)) for name, x in state.items()] for state in states])
    assert hashlib.sha256(layout.encode()).hexdigest()[:16] == "4beeb0daf75af6cd"


def edited(change):
    def write(path):
        tensors, notes = read_tensors(SHIPPED / "prism.safetensors", "")
        tensors = {name: x.clone() for name, x in tensors.items()}
        change(tensors, notes)
        save_file(tensors, path, notes)

    return write


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.touch(), "cut short"),
        (lambda path: path.write_bytes((SHIPPED / "prism.safetensors").read_bytes()[:-9]), "cut short"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "not a safetensors file"),
        (lambda path: path.write_bytes((SHIPPED / "daapnet.safetensors").read_bytes()), "holds daapnet"),
        (edited(lambda _, notes: notes.update(design='{"size": "paper"}')), "does not fit a paper prism"),
        (edited(lambda _, notes: notes.update(design='{"size": "huge"}')), "does not know"),
        (edited(lambda _, notes: notes.update(format="2")), "has format 2"),
        (edited(lambda tensors, _: tensors.pop("pose_net.head.bias")), "pose_net.head.bias is absent"),
        (edited(lambda tensors, _: tensors["pose_net.head.bias"].fill_(np.nan)), "not finite"),
    ],
)
def test_bad_weights_get_one_line(tmp_path, write, message):
    write(tmp_path / "prism.safetensors")
    with pytest.raises(NavError, match=message) as caught:
        load_weights(Prism, tmp_path)
    assert "\n" not in str(caught.value)


def queries():
    rng = np.random.default_rng(0)
    radii = np.hypot(*(np.indices((2, 96, 96))[1:] - np.array([45, 50])[:, None, None]))
    pictures = (20 + 3 * radii[..., None] * [1, 0.6, 0.5] + rng.uniform(0, 5, (2, 96, 96, 3))).clip(1, 255).astype("u1")
    pair = {"pictures": pictures, "depth": 0.3 / (radii[0] + 5), "lens": LENS[0].numpy()}
    return {"depth": {"pictures": pictures[:1]}, "step": pair, "offset": pair}


def tensors(given):
    return {
        name: torch.tensor(x, dtype=torch.uint8 if name == "pictures" else torch.float32) for name, x in given.items()
    }


def in_fp32(graph, given):
    with torch.no_grad():
        return {name: x.numpy() for name, x in graph(**tensors(given)).items()}


def shipped_graph(query):
    return GRAPHS[query](load_weights(Daapnet if query == "offset" else Prism))


def assert_agree(answers, expected, share):
    assert answers.keys() == expected.keys()
    for name, x in expected.items():
        scale = np.abs(x - np.eye(4)).max() if name == "second_from_first" else np.abs(x).max()
        assert np.abs(np.asarray(answers[name]) - x).max() < share * scale, name


@pytest.mark.parametrize("query", GRAPHS)
def test_the_export_answers_as_pytorch_does(query):
    given, runtime = queries()[query], Runtime(NetworksConfig(device="cpu"), CuesConfig())
    assert_agree(runtime.answer(query, given), in_fp32(shipped_graph(query), given), 2e-3)


@pytest.mark.parametrize("query", GRAPHS)
def test_half_precision_answers_as_single_does(query):
    """The GPU's arithmetic, on the CPU."""
    graph, given = shipped_graph(query), queries()[query]
    expected = in_fp32(graph, given)
    halve(graph.network)
    assert_agree(in_half(graph, tensors(given)), expected, 0.05)


def test_the_real_frames_depth_can_be_reused():
    graph, given = shipped_graph("offset"), queries()["offset"]
    expected = in_fp32(graph, given)
    assert_agree(in_fp32(graph, given | {"real_depth": expected["real_depth"]}), expected, 1e-3)


def test_the_cpus_runtime_needs_no_pytorch_and_reports_to_nobody(networks):
    code = "from endo_pose_nav.networks.runtime import *; Runtime(NetworksConfig(device='cpu'), CuesConfig())"
    code += "; import os, sys; print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False 1\n"


def test_bad_questions_weights_and_devices_are_named(networks, tmp_path):
    with pytest.raises(InferenceError, match="The networks failed on"):
        networks("depth", {"pictures": np.ones((1, 5, 5, 3), np.uint8)})
    (tmp_path / "prism.safetensors").touch()
    with pytest.raises(NavError, match=r"^The weights file .* is cut short"):
        Runtime(NetworksConfig(device="cpu", weights=str(tmp_path)), CuesConfig())
    with pytest.raises(NavError, match="cuda:99 is absent"):
        Runtime(NetworksConfig(device="cuda:99"), CuesConfig())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_is_the_default_and_answers_as_fp32_does_call_after_call():
    gpu = Runtime(NetworksConfig(), CuesConfig())
    assert gpu.device.startswith("cuda")
    for query, first in queries().items():
        for given in (first, first | {"pictures": first["pictures"][:, ::-1].copy()}):
            assert_agree(answers := gpu.answer(query, given), expected := in_fp32(shipped_graph(query), given), 0.05)
    assert_agree(gpu.answer("offset", given | {"real_depth": answers["real_depth"]}), expected, 0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_the_paper_size_is_captured_and_answers_as_fp32_does():
    torch.manual_seed(0)
    graph = GRAPHS["offset"](network := Daapnet(DaapnetDesign(size="paper")).eval())
    given = {name: x.numpy() for name, x in graph.example().items()}
    given["pictures"] = np.random.default_rng(0).integers(1, 256, given["pictures"].shape, np.uint8)
    expected = in_fp32(graph, given)
    assert_agree(captured(network, torch.device("cuda"))["offset"](given), expected, 0.05)


def test_networks_and_training_need_neither_open3d_nor_ros():
    modules = "networks.runtime", "training.job", "pipeline.depth_maps"
    code = "import sys; sys.modules.update(open3d=None, rclpy=None); import " + ", ".join(
        f"endo_pose_nav.{m}" for m in modules
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.fixture
def gpu(monkeypatch):
    """A CUDA device that PyTorch finds. Its answers are computed on the CPU, in half precision, and then spoilt."""

    def install(spoil):
        def emulated(network, _):
            graphs = {query: GRAPHS[query](network) for query in GRAPH_NAMES[NAMES[type(network)]]}
            halve(network)
            return {query: Emulated(graph, spoil) for query, graph in graphs.items()}

        monkeypatch.setattr(runtime, "_has_driver", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(on_cuda, "captured", emulated)

    return install


class Emulated:
    def __init__(self, graph, spoil):
        self.side, self._graph, self._spoil = graph.side, graph, spoil

    def __call__(self, given):
        answers = in_half(self._graph, {name: torch.from_numpy(x) for name, x in given.items()})
        return {name: self._spoil(x.numpy()) for name, x in answers.items()}


def _without_kernels(_):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging ...")


@pytest.mark.parametrize(
    ("spoil", "cause"), [(_without_kernels, "no kernel image"), (np.zeros_like, "fp32"), (lambda x: x * np.nan, "fp32")]
)
def test_an_unusable_gpu_gives_one_warning_and_the_cpu_unless_it_was_named(gpu, caplog, spoil, cause):
    gpu(spoil)
    assert Runtime(NetworksConfig(), CuesConfig()).device == "cpu"
    assert [cause in message for message in caplog.messages if "CUDA" in message] == [True]
    with pytest.raises(NavError, match=f"^The device cuda is unusable: .*{cause}"):
        Runtime(NetworksConfig(device="cuda"), CuesConfig())


def test_half_precision_passes_the_check_against_fp32(gpu):
    gpu(lambda x: x)
    assert Runtime(NetworksConfig(), CuesConfig()).device == "cuda"


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_training_falls_back_from_an_unusable_gpu(gpu, caplog):
    gpu(None)
    assert choose_device("auto").type == "cpu"
    assert "unusable" in caplog.text
