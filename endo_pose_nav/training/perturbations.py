"""Changes of appearance that leave the geometry as it is. Pictures are (B, 3, S, S) and stay zero outside the field."""

import torch
import torch.nn.functional as F
from torch import Tensor

from endo_pose_nav.networks.blocks import lit

_GREY = 0.05  # the share of scopes that are taken to be monochrome


def recoloured(images: Tensor) -> Tensor:
    """As another video processor would show them. Pictures (K, B, 3, S, S) of one sample change alike."""
    count, device = images.shape[1], images.device
    mix = torch.eye(3, device=device) + 0.06 * torch.randn(count, 3, 3, device=device)
    mix = torch.where(torch.rand(count, 1, 1, device=device) < _GREY, 1 / 3, mix)
    return (mix @ images.flatten(3)).view(images.shape).clamp(1 / 255, 1) * (images[:, :, :1] > 0)


def retextured(images: Tensor) -> Tensor:
    """DaAPNet's texture perturbation: the wall's colour shifts, as a whole and in patches of two sizes."""
    count, side = len(images), images.shape[-1]
    shifts = sum(
        F.interpolate(strength * torch.randn(count, 3, cells, cells, device=images.device), side, mode="bilinear")
        for cells, strength in ((1, 0.15), (6, 0.06), (24, 0.04))
    )
    return (images * torch.as_tensor(shifts).exp()).clamp(1 / 255, 1) * lit(images)
