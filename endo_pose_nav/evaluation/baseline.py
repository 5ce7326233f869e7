"""The yardstick for speed: two ResNet-18 depth passes and one pose pass at 480 x 480, in eager fp32 PyTorch.

Only the arithmetic matters here, so the weights are random, and DaAPNet's attention and scale modules, which hold a
two-thousandth of its parameters, are left out.
"""

import time
from itertools import pairwise
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SIZE = 480
_ENCODER = (64, 64, 128, 256, 512)
_DECODER = (16, 32, 64, 128, 256)


def _normed(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(_normed(inputs, outputs, 3, stride), nn.ReLU(), _normed(outputs, outputs, 3, 1))
        self.shortcut = _normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x))


def _resnet18(channels: int) -> list[nn.Module]:
    stages = [nn.Sequential(_Residual(a, b), _Residual(b, b)) for a, b in pairwise(_ENCODER)]
    stages[0].insert(0, nn.MaxPool2d(3, 2, 1))
    return [nn.Sequential(_normed(channels, _ENCODER[0], 7, 2), nn.ReLU()), *stages]


class _Depth(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_resnet18(3))
        below, skips = (*_DECODER[1:], _ENCODER[-1]), (0, *_ENCODER[:-1])
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in zip(below, _DECODER, strict=True))
        self.merge = nn.ModuleList(nn.Conv2d(a + b, b, 3, padding=1) for a, b in zip(skips, _DECODER, strict=True))
        self.head = nn.Conv2d(_DECODER[0], 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x[:, :0]]
        for stage in self.encoder:
            x = stage(x)
            features.append(x)
        for level in reversed(range(len(_DECODER))):
            x = F.interpolate(F.elu(self.narrow[level](x)), scale_factor=2)
            x = F.elu(self.merge[level](torch.cat([x, features[level]], 1)))
        return self.head(x).sigmoid()


def time_baseline(threads: int = 2, repeats: int = 9) -> float:
    """The median seconds for one pair of views."""
    torch.set_num_threads(threads)
    head = [
        nn.Conv2d(512, 256, 1),
        nn.Conv2d(256, 256, 3, padding=1),
        nn.Conv2d(256, 256, 3, padding=1),
        nn.Conv2d(256, 6, 1),
    ]
    depth, pose = _Depth().eval(), nn.Sequential(*_resnet18(6), *head).eval()
    real, virtual = torch.rand(2, 1, 3, _SIZE, _SIZE)
    ticks = []
    with torch.inference_mode():
        for _ in range(repeats + 1):
            depth(real), depth(virtual), pose(torch.cat([real, virtual], 1))
            ticks.append(time.perf_counter())
    return median(b - a for a, b in pairwise(ticks))
