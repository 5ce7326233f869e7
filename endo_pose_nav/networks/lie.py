"""Differentiable maps between motions (B, 6), a translation and then an axis times its angle, and transforms."""

import torch
from torch import Tensor

_TINY = 1e-12  # keeps the gradient of a length finite at zero


def exp(motion: Tensor) -> Tensor:
    """Transforms (B, 4, 4). As in both papers, the translation is taken as it is."""
    axis = motion[:, 3:]
    angle = (axis.square().sum(1) + _TINY).sqrt()[:, None, None]
    eye = torch.eye(4, dtype=motion.dtype, device=motion.device)
    skew = torch.linalg.cross(eye[None, :3, :3], axis[:, None])
    half = torch.sin(angle / 2) / angle
    rotation = eye[:3, :3] + torch.sin(angle) / angle * skew + 2 * half**2 * skew @ skew
    return torch.cat([torch.cat([rotation, motion[:, :3, None]], 2), eye[3:].expand(len(motion), 1, 4)], 1)


def log(transform: Tensor) -> Tensor:
    """The inverse of `exp`, for turns of less than half a circle."""
    twice = transform - transform.mT
    sines = torch.stack([twice[:, 2, 1], twice[:, 0, 2], twice[:, 1, 0]], 1) / 2
    sine = (sines.square().sum(1, keepdim=True) + _TINY).sqrt()
    cosine = (transform[:, :3, :3].diagonal(dim1=1, dim2=2).sum(1, keepdim=True) - 1) / 2
    return torch.cat([transform[:, :3, 3], sines * torch.atan2(sine, cosine) / sine], 1)


def inverse(transform: Tensor) -> Tensor:
    """`source_from_target`, given `target_from_source` (B, 4, 4)."""
    back = transform[:, :3, :3].mT
    return torch.cat([torch.cat([back, -back @ transform[:, :3, 3:]], 2), transform[:, 3:]], 1)


def apply(transform: Tensor, points: Tensor) -> Tensor:
    """Points (B, H, W, 3) in the target's frame."""
    return points @ transform[:, None, :3, :3].mT + transform[:, None, None, :3, 3]


def in_units(motion: Tensor, unit: Tensor) -> Tensor:
    """The motion with its translation multiplied by a unit (B, 1, 1, 1), or by one (B, 3) for each axis."""
    return torch.cat([motion[:, :3] * unit.flatten(1), motion[:, 3:]], 1)
