"""DaAPNet (A self-supervised depth-aware method for pose optimization in hybrid bronchoscopic navigation)."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endo_pose_nav.networks import lie
from endo_pose_nav.networks.blocks import levelled, lit
from endo_pose_nav.networks.depth_net import DepthNet
from endo_pose_nav.networks.designs import DaapnetDesign
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.pose_net import Motion, pose_net

_WINDOW = 7


class Offset(NamedTuple):
    """What DaAPNet makes of a virtual and a real picture."""

    motion: Motion  # `real_from_virtual`
    depths: list[Tensor]  # of the virtual picture, at each scale
    masks: Tensor  # (B, 2, H, W) attention on the virtual and on the real picture
    real_depth: Tensor  # at the finest scale


def _layers(*widths: int, bias: float | None = None) -> nn.Sequential:
    """3 x 3 convolutions with ReLU between them."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(True)]
    if bias is not None:
        nn.init.constant_(layers[-2].get_parameter("bias"), bias)
    return nn.Sequential(*layers[:-1])


class DepthAwareAttention(nn.Module):
    """Masks that stress what the two depth maps share, and fade where the module is unsure."""

    def __init__(self, width: int, *, uncertainty: bool) -> None:
        super().__init__()
        self.depth_encoder = nn.Sequential(_layers(1, width, width, width), nn.ReLU(True))
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.mask_head = _layers(2 * width, width, 1, bias=1.0)
        # A logit of zero has the most entropy, and would blank the pictures before anything is learnt.
        self.uncertainty_head = _layers(width, width, 1, bias=3.0) if uncertainty else None

    def forward(self, depths: Tensor) -> tuple[Tensor, Tensor]:
        """B virtual and then B real depths (2B, 1, H, W) to masks (2B, 1, H, W) and features (2B, width, H, W)."""
        own = self.depth_encoder(depths)
        attended = self._attend(own)
        masks = torch.sigmoid(self.mask_head(torch.cat([own, attended], 1)))
        if self.uncertainty_head is not None:
            logits = self.uncertainty_head(attended)
            entropy = (F.softplus(logits) - logits * torch.sigmoid(logits)) / math.log(2)
            masks = masks * (1 - entropy)
        return masks, attended

    def _attend(self, features: Tensor) -> Tensor:
        """In each window, one picture's features ask and the other's answer."""
        count, width, side, _ = features.shape
        across = -(-side // _WINDOW)
        padded = F.pad(features, (0, across * _WINDOW - side) * 2).permute(0, 2, 3, 1)
        windows = padded.reshape(count, across, _WINDOW, across, _WINDOW, width).transpose(2, 3)
        own = windows.reshape(count, across**2, _WINDOW**2, width)
        other = own.roll(count // 2, 0)
        answers = F.scaled_dot_product_attention(self.query(own), self.key(other), self.value(other))
        answers = answers.reshape(windows.shape).transpose(2, 3).reshape(padded.shape)
        return answers.permute(0, 3, 1, 2)[..., :side, :side]


class ScaleHead(nn.Module):
    """Positive factors for the translation: along z alone, or along each axis."""

    def __init__(self, width: int, axes: int) -> None:
        super().__init__()
        self.features = nn.Conv2d(width, width // 2, 3, padding=1)
        self.output = nn.Linear(width // 2, axes)
        nn.init.constant_(self.output.bias, math.log(math.e - 1))  # a factor of one

    def forward(self, attended: Tensor) -> Tensor:
        """(B, width, H, W) to (B, 3)."""
        factors = F.softplus(self.output(F.relu(self.features(attended)).mean((2, 3))).float())
        return F.pad(factors, (3 - factors.shape[1], 0), value=1.0)


class Daapnet(nn.Module):
    """The offset between a virtual view of the CT and the real view."""

    def __init__(self, design: DaapnetDesign) -> None:
        super().__init__()
        self.design, size = design, design.widths
        self.depth_net = DepthNet(3, size.daapnet_depth, 0.005, 200)
        width, scaled = size.attention_width, design.attention and design.scale != "none"
        self.attention = DepthAwareAttention(width, uncertainty=design.uncertainty) if design.attention else None
        self.scale_head = ScaleHead(width, len(design.scale)) if scaled else None
        self.pose_net = pose_net(3, design)

    def forward(
        self,
        virtual: Tensor,
        real: Tensor,
        lens: Tensor,
        known_depth: Tensor | None = None,
        real_depth: Tensor | None = None,
    ) -> Offset:
        """Pictures (B, 3, H, W) from 0 to 1. The CT's depth (B, 1, H, W), if given, serves the flow head.

        The `real_depth` of an earlier call on the same real pictures is not computed again.
        """
        images = torch.cat([virtual, real])
        inputs, inside = levelled(images), lit(images)
        depths = self.depth_net(inputs if real_depth is None else inputs[: len(virtual)])
        both = depths[0] if real_depth is None else torch.cat([depths[0], real_depth])
        masks, attended = inside, None
        if self.attention is not None:
            side = self.design.widths.attention_pixels or images.shape[-1]
            depth, seen = (F.interpolate(x, side, mode="bilinear") for x in (both, inside))
            masks, attended = self.attention((depth / typical(depth, seen)).log() * seen)
            masks = F.interpolate(masks, images.shape[2:], mode="bilinear") * inside
        depths = [depth[: len(virtual)] for depth in depths]
        if known_depth is None:
            known_depth = depths[0] * F.interpolate(lit(virtual), depths[0].shape[2:])
        motion = self.pose_net(*(inputs * masks).chunk(2), known_depth, lens)
        if self.scale_head is not None and attended is not None:
            motion = motion._replace(vector=lie.in_units(motion.vector, self.scale_head(attended[: len(virtual)])))
        return Offset(motion, depths, torch.cat(masks.chunk(2), 1), both[len(virtual) :])
