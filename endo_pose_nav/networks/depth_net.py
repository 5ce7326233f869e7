"""DepthNet, which both papers share: a ResNet and a skip decoder that give disparity at four scales."""

import torch
from torch import Tensor, nn

from endo_pose_nav.networks.blocks import Decoder, Encoder, output_layer
from endo_pose_nav.networks.designs import Trunk


class DepthNet(nn.Module):
    """Depth along z, of unknown scale, between `nearest` and `farthest`."""

    def __init__(self, channels: int, trunk: Trunk, nearest: float, farthest: float) -> None:
        super().__init__()
        self.nearest, self.farthest = nearest, farthest
        self.encoder = Encoder(channels, trunk)
        self.decoder = Decoder(self.encoder, trunk)
        # Low on the sigmoid, the logit is the log of the disparity, and there is room for ten times nearer and farther.
        self.outputs = nn.ModuleList(output_layer(trunk, level, 1, -3.0) for level in range(min(4, len(trunk.decoder))))

    def forward(self, x: Tensor) -> list[Tensor]:
        """(B, channels, H, W) to depths (B, 1, h, w), finest first, each half the size of the one before."""
        levels = self.decoder(self.encoder(x))
        sigmoids = [torch.sigmoid(output(level).float()) for output, level in zip(self.outputs, levels, strict=False)]
        return [1 / ((1 / self.nearest - 1 / self.farthest) * sigmoid + 1 / self.farthest) for sigmoid in sigmoids]
