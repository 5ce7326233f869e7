"""The yardstick for speed: DaAPNet's `paper` networks on one pair at 480 x 480, in eager fp32 PyTorch.

Only the arithmetic matters here, so the weights are random. It needs neither Open3D nor ROS.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import median

import numpy as np
import torch

from endo_pose_nav.harness.measurement import Measurement
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.designs import DaapnetDesign
from endo_pose_nav.networks.graphs import Offset
from endo_pose_nav.networks.on_cuda import captured


def time_baseline(threads: int = 2) -> float:
    """The median seconds on the CPU for two depth passes, the attention and one pose pass."""
    torch.set_num_threads(threads)
    network = Daapnet(DaapnetDesign(size="paper")).eval()
    virtual, real = torch.rand(2, 1, 3, network.design.side, network.design.side)
    with torch.inference_mode():
        return _median_time(lambda: network(virtual, real, torch.tensor([[1.0, 1, 0, 0, 0]])), 9)


def time_gpu() -> Iterator[Measurement]:
    """The same networks on a GPU, eager and as the inference node runs them, from NumPy arrays to NumPy arrays."""
    if not torch.cuda.is_available():
        yield Measurement("GPU", math.nan, "", "not measured: PyTorch finds none")
        return
    device, graph = torch.device("cuda"), Offset(network := Daapnet(DaapnetDesign(size="paper")))
    given = {name: x.numpy() for name, x in graph.example().items()}
    given["pictures"] = np.random.default_rng(0).integers(1, 256, given["pictures"].shape, np.uint8)

    @torch.no_grad()
    def eager() -> dict[str, np.ndarray]:
        answers = graph(**{name: torch.from_numpy(x).to(device) for name, x in given.items()})
        return {name: x.cpu().numpy() for name, x in answers.items()}

    graph.to(device)
    expected, slow = eager(), _median_time(eager, 100)
    yield Measurement("GPU, eager fp32", 1 / slow, "fps", torch.cuda.get_device_name(device))
    graph.cpu()
    engines = captured(network, device)
    answers = engines["offset"](given)
    for label, query in (("both depth passes", "offset"), ("the real frame's depth reused", "offset again")):
        fast = _median_time(lambda q=query: engines[q](given | answers), 500)  # type: ignore[misc]
        yield Measurement(f"GPU, {label}", 1 / fast, "fps", f"{slow / fast:.1f} x eager")
    torch.cuda.empty_cache()
    yield Measurement("GPU, memory held", torch.cuda.memory_reserved(device) / 1e6, "MB")
    worst = max(np.abs(answers[name] - x).max() / np.abs(x).max() for name, x in expected.items())
    yield Measurement("GPU, largest difference from fp32", 100 * float(worst), "%")


def _median_time(call: Callable[[], object], repeats: int) -> float:
    ticks = []
    for _ in range(repeats + 1):
        call()
        ticks.append(time.perf_counter())
    return median(b - a for a, b in pairwise(ticks))
