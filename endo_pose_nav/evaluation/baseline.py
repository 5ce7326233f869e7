"""The yardstick for speed: DaAPNet's `paper` networks on one pair at 480 x 480, in eager fp32 PyTorch.

Only the arithmetic matters here, so the weights are random.
"""

import time
from itertools import pairwise
from statistics import median

import torch

from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.designs import DaapnetDesign


def time_baseline(threads: int = 2, repeats: int = 9) -> float:
    """The median seconds for two depth passes, the attention and one pose pass."""
    torch.set_num_threads(threads)
    network = Daapnet(DaapnetDesign(size="paper")).eval()
    virtual, real = torch.rand(2, 1, 3, network.design.side, network.design.side)
    ticks = []
    with torch.inference_mode():
        for _ in range(repeats + 1):
            network(virtual, real, torch.tensor([[1.0, 1, 0, 0, 0]]))
            ticks.append(time.perf_counter())
    return median(b - a for a, b in pairwise(ticks))
