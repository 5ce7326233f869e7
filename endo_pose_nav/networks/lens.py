"""The camera inside the networks: a division model, which projects and unprojects in closed form.

A lens (B, 5) is fx, fy, cx, cy and k, in coordinates that run from -1 to 1 across the picture, as `grid_sample`'s do.
The pixel at (cx + fx x, cy + fy y) looks along (x, y, 1 + k (x^2 + y^2)).
"""

import torch
from torch import Tensor

from endo_pose_nav.networks.blocks import field_mean


def unproject(depth: Tensor, lens: Tensor) -> Tensor:
    """Points (B, H, W, 3) from depths along z (B, 1, H, W) of a square picture."""
    side = depth.shape[-1]
    fx, fy, cx, cy, k = lens[:, :, None, None].unbind(1)
    steps = (torch.arange(side, device=lens.device, dtype=lens.dtype) * 2 + 1) / side - 1
    x, y = torch.broadcast_tensors((steps - cx) / fx, (steps[:, None] - cy) / fy)
    z = (1 + k * (x**2 + y**2)).clamp(min=0.1)
    return torch.stack([x / z, y / z, torch.ones_like(z)], -1) * depth[:, 0, :, :, None]


def project(points: Tensor, lens: Tensor) -> Tensor:
    """Where points (B, H, W, 3) appear (B, H, W, 2). Those behind the camera fall far outside the picture."""
    plane = points[..., :2] / points[..., 2:].clamp(min=1e-4)
    lens = lens[:, None, None]
    root = (1 - 4 * lens[..., 4:] * plane.square().sum(-1, keepdim=True)).clamp(min=1e-6).sqrt()
    return lens[..., 2:4] + lens[..., :2] * 2 * plane / (1 + root)


def typical(depth: Tensor, inside: Tensor) -> Tensor:
    """(B, 1, 1, 1): the geometric mean of depths (B, 1, H, W), which is the unit of the networks' translations."""
    return field_mean(depth.clamp(min=1e-6).log(), inside).exp()
