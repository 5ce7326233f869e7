"""The ResNet encoder and the skip decoder from which most of the networks are made."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endo_pose_nav.networks.designs import Trunk


def lit(images: Tensor) -> Tensor:
    """(B, 1, H, W): one in the scope's field. Pictures are zero outside it, and nowhere else."""
    return (images[:, :1] > 0).to(images.dtype)


def field_mean(values: Tensor, inside: Tensor) -> Tensor:
    """(B, C, 1, 1): each channel's mean over the cells where `inside` is one."""
    return (values * inside).mean((2, 3), keepdim=True) / (inside.mean((2, 3), keepdim=True) + 1e-6)


def levelled(images: Tensor) -> Tensor:
    """Logarithms of pictures (B, C, H, W) about each channel's mean, so that exposure and white balance drop out."""
    inside, logs = lit(images), torch.log(images + 0.03)
    return 2 * (logs - field_mean(logs, inside)) * inside


def convolution(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution and its batch normalisation."""
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    """ResNet's basic block, or its bottleneck."""

    def __init__(self, before: int, width: int, stride: int, *, bottleneck: bool) -> None:
        super().__init__()
        self.width = 4 * width if bottleneck else width
        if bottleneck:
            layers = [convolution(before, width, 1), nn.ReLU(True), convolution(width, width, 3, stride)]
        else:
            layers = [convolution(before, width, 3, stride)]
        self.body = nn.Sequential(*layers, nn.ReLU(True), convolution(width, self.width, 1 if bottleneck else 3))
        unchanged = stride == 1 and before == self.width
        self.shortcut = nn.Identity() if unchanged else convolution(before, self.width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        """(B, before, H, W) to (B, width, H / stride, W / stride)."""
        return F.relu(self.body(x) + self.shortcut(x), inplace=True)


class Encoder(nn.Module):
    """A ResNet without its classifier."""

    def __init__(self, channels: int, trunk: Trunk) -> None:
        super().__init__()
        self.widths = [trunk.widths[0]]
        self.stages = nn.ModuleList(
            [nn.Sequential(convolution(channels, trunk.widths[0], trunk.stem, 2), nn.ReLU(True))]
        )
        for n, (width, count) in enumerate(zip(trunk.widths[1:], trunk.blocks, strict=True)):
            layers: list[nn.Module] = [] if n else [nn.MaxPool2d(3, 2, 1)]
            before = self.widths[-1]
            for block in range(count):
                layers.append(
                    last := Residual(before, width, 2 if n and not block else 1, bottleneck=trunk.bottlenecks)
                )
                before = last.width
            self.stages.append(nn.Sequential(*layers))
            self.widths.append(before)

    def forward(self, x: Tensor) -> list[Tensor]:
        """(B, channels, H, W) to features at 1/2, 1/4, 1/8, 1/16 and 1/32 of that size."""
        x = x.contiguous(memory_format=torch.channels_last)
        return [x := stage(x) for stage in self.stages]


class Decoder(nn.Module):
    """Each level narrows the one below, doubles its size, and merges it with the encoder's features of that size."""

    def __init__(self, encoder: Encoder, trunk: Trunk) -> None:
        super().__init__()
        widths, self.activation = trunk.decoder, nn.ELU() if trunk.elu else nn.ReLU(True)
        befores, skips = [encoder.widths[-1], *widths], [*encoder.widths[-2::-1], 0]
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in zip(befores, widths, strict=False))
        self.merge = nn.ModuleList(nn.Conv2d(a + b, b, 3, padding=1) for a, b in zip(skips, widths, strict=False))

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        """The encoder's features to those of each level, finest first."""
        x, *skips = features[::-1]
        levels = []
        for n, (narrow, merge) in enumerate(zip(self.narrow, self.merge, strict=True)):
            x = F.interpolate(self.activation(narrow(x)), scale_factor=2.0)
            x = self.activation(merge(torch.cat([x, *skips[n : n + 1]], 1)))
            levels.append(x)
        return levels[::-1]


def output_layer(trunk: Trunk, level: int, channels: int, bias: float = 0.0) -> nn.Sequential:
    """From a decoder's level to a map. A decoder that stops short of the picture's size gains one doubling here."""
    zoom = 1 if len(trunk.decoder) == 5 else 2
    layer = nn.Conv2d(trunk.decoder[-1 - level], channels * zoom**2, 3, padding=1)
    nn.init.constant_(layer.get_parameter("bias"), bias)
    return nn.Sequential(layer, nn.PixelShuffle(zoom))
