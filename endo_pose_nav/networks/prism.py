"""PRISM (Ju et al., Multi-modal monocular endoscopic depth and pose estimation with edge-guided self-supervision)."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endo_pose_nav.networks.blocks import Decoder, Encoder, convolution, levelled, lit, output_layer
from endo_pose_nav.networks.depth_net import DepthNet
from endo_pose_nav.networks.designs import Priors, PrismDesign, Trunk
from endo_pose_nav.networks.pose_net import Motion, pose_net

_CHANNELS = {"none": 3, "luminance": 4, "edges": 4, "both": 5}


class Intrinsics(NamedTuple):
    """A picture without its highlights is the product of these, both from 0 to 1."""

    reflectance: Tensor  # (B, 3, H, W)
    shading: Tensor  # (B, 1, H, W), the paper's luminance


class LumNet(nn.Module):
    """Tells the light from the tissue's own colour."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        self.encoder = Encoder(3, trunk)
        self.decoder = Decoder(self.encoder, trunk)
        self.reflectance, self.shading = output_layer(trunk, 0, 3), output_layer(trunk, 0, 1)

    def forward(self, images: Tensor) -> Intrinsics:
        """Of pictures (B, 3, H, W)."""
        finest = self.decoder(self.encoder(levelled(images)))[0]
        return Intrinsics(torch.sigmoid(self.reflectance(finest).float()), torch.sigmoid(self.shading(finest).float()))


class DenseBlock(nn.Module):
    """DexiNed's main block: after each pair of convolutions, the block's input is averaged back in."""

    def __init__(self, before: int, width: int, count: int) -> None:
        super().__init__()
        self.skip = convolution(before, width, 1)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.ReLU(), convolution(width if n else before, width), nn.ReLU(True), convolution(width, width)
            )
            for n in range(count)
        )

    def forward(self, x: Tensor) -> Tensor:
        """(B, before, H, W) to (B, width, H, W)."""
        skip = self.skip(x)
        for layer in self.layers:
            x = (layer(x) + skip) / 2
        return x


class EdgeNet(nn.Module):
    """After DexiNed: six blocks, each with a shortcut round it and an edge map of its own, and the maps' fusion."""

    _POOLED = False, False, True, True, True, False

    def __init__(self, widths: tuple[int, ...], layers: tuple[int, ...]) -> None:
        super().__init__()
        first, *outs = widths
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(before, middle, 3, stride), nn.ReLU(True), convolution(middle, after))
            for before, middle, after, stride in ((3, first, outs[0], 2), (outs[0], outs[1], outs[1], 1))
        )
        self.blocks.extend(map(DenseBlock, outs[1:], outs[2:], layers))
        self.shortcuts = nn.ModuleList(convolution(a, b, 1) for a, b in pairwise(outs[:-1]))
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in outs)
        self.fusion = nn.Conv2d(len(outs), 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Pictures (B, 3, H, W) to logits (B, 7, H, W): the fused map, then each block's."""
        x, sides = levelled(images).contiguous(memory_format=torch.channels_last), []
        for n, (block, side) in enumerate(zip(self.blocks, self.sides, strict=True)):
            x = F.max_pool2d(x, 3, 2, 1) if self._POOLED[n] else x
            y = block(x)
            sides.append(F.interpolate(side(y), images.shape[2:], mode="bilinear"))
            x = F.relu(y + self.shortcuts[n - 1](x) if 0 < n <= len(self.shortcuts) else y)
        maps = torch.cat(sides, 1)
        return torch.cat([self.fusion(maps), maps], 1).float()


class Prism(nn.Module):
    """Depth from one picture and motion from two, each helped by the priors that are routed to it."""

    def __init__(self, design: PrismDesign) -> None:
        super().__init__()
        self.design, size = design, design.widths
        self.lum_net = LumNet(size.lum)
        self.edge_net = EdgeNet(size.edge_widths, size.edge_layers)
        self.depth_net = DepthNet(_CHANNELS[design.depth_priors], size.prism_depth, 0.1, 100)
        self.pose_net = pose_net(_CHANNELS[design.pose_priors], design)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Pictures (B, 3, H, W), from 0 to 1, to depths at four scales."""
        return self.depth_net(self._with(self.design.depth_priors, images))

    def edges(self, images: Tensor) -> Tensor:
        """(B, 1, H, W): how likely an occluding edge is."""
        return torch.sigmoid(self.edge_net(images)[:, :1]) * lit(images)

    def pose_inputs(self, images: Tensor, edges: Tensor | None = None) -> Tensor:
        """What PoseNet takes of each picture. Give its `edges` if they are at hand."""
        return self._with(self.design.pose_priors, images, edges)

    def motion(self, first: Tensor, second: Tensor, depth: Tensor, lens: Tensor) -> Motion:
        """Between two pictures, given the first's depth."""
        return self.pose_net(*self.pose_inputs(torch.cat([first, second])).chunk(2), depth, lens)

    def _with(self, priors: Priors, images: Tensor, edges: Tensor | None = None) -> Tensor:
        channels = [levelled(images)]
        if priors in ("luminance", "both"):
            channels.append(levelled(self.lum_net(images).shading * lit(images)))
        if priors in ("edges", "both"):
            channels.append(2 * (self.edges(images) if edges is None else edges))
        return torch.cat(channels, 1)
