"""The papers' losses, and the warp that they share. Maps are (B, C, H, W)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from endo_pose_nav.networks import lie
from endo_pose_nav.networks.blocks import field_mean, lit
from endo_pose_nav.networks.lens import project, unproject
from endo_pose_nav.networks.prism import Intrinsics

Figures = dict[str, Tensor]

_SSIM_SHARE = 0.85
_HIGHLIGHT = 0.85  # in every channel


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where the mask, which is broadcast, is one."""
    return (values * mask).mean() / (mask.mean() + 1e-6)


def steps(values: Tensor, mask: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Across and down: the size of the difference between neighbours, and whether both are in the mask."""
    return [
        (values.diff(dim=axis).abs(), mask.narrow(axis, 1, size - 1) * mask.narrow(axis, 0, size - 1))
        for axis, size in ((3, mask.shape[3]), (2, mask.shape[2]))
    ]


def warp(source: Tensor, depth: Tensor, source_from_target: Tensor, lens: Tensor) -> Tensor:
    """The source as the target's camera would see it, given the target's depth. It is zero beyond the picture."""
    grid = project(lie.apply(source_from_target, unproject(depth, lens)), lens)
    return F.grid_sample(source, grid, align_corners=False)


def dissimilarity(a: Tensor, b: Tensor) -> Tensor:
    """1 - SSIM over 3 x 3 pixels, from 0 to 2."""
    moments = F.pad(torch.cat([a, b, a * a + b * b, a * b], 1), (1, 1, 1, 1), mode="replicate")
    box = moments.new_full((moments.shape[1], 1, 3, 3), 1 / 9)
    mean_a, mean_b, squares, product = F.conv2d(moments, box, groups=len(box)).chunk(4, 1)
    crossed, squared = mean_a * mean_b, mean_a**2 + mean_b**2
    means = (2 * crossed + 0.01**2) / (squared + 0.01**2)
    return (1 - means * (2 * (product - crossed) + 0.03**2) / (squares - squared + 0.03**2)).clamp(0, 2)


def photometric_error(a: Tensor, b: Tensor) -> Tensor:
    """(B, 1, H, W): the papers' pe."""
    return (_SSIM_SHARE / 2 * dissimilarity(a, b) + (1 - _SSIM_SHARE) * (a - b).abs()).mean(1, keepdim=True)


def relit(source: Tensor, target: Tensor) -> Tensor:
    """The source with the target's broad brightness. A scope's light moves with it, which the papers' loss ignores."""
    side = source.shape[-1]
    own, wanted = (F.adaptive_avg_pool2d(x, min(side // 3, 12)) + 0.01 for x in (source, target))
    return source * F.interpolate(wanted / own, side, mode="bilinear")


def minimum_reprojection(target: Tensor, sources: list[Tensor]) -> Tensor:
    """(B, 1, H, W): the least error of any source."""
    return torch.stack([photometric_error(source, target) for source in sources]).amin(0)


def automasked(errors: Tensor, target: Tensor, unwarped: list[Tensor]) -> Tensor:
    """A pixel that is explained better without any motion keeps that error, and so gives no gradient."""
    still = minimum_reprojection(target, unwarped)
    return torch.where(errors <= still, errors, still)


def smoothness(depth: Tensor, images: Tensor, inside: Tensor) -> Tensor:
    """Edge-aware, on the disparity divided by its mean."""
    disparity = 1 / depth
    pairs = zip(steps(disparity / field_mean(disparity, inside), inside), steps(images, inside), strict=True)
    costs = [masked_mean(step * torch.exp(-edge.mean(1, keepdim=True)), both) for (step, both), (edge, _) in pairs]
    return costs[0] + costs[1]


def pose_consistency(b_from_a: Tensor, c_from_b: Tensor, c_from_a: Tensor) -> Tensor:
    """The squared distance, in the Lie algebra, between two transforms (B, 4, 4) in turn and the direct one."""
    return (lie.log(c_from_b @ b_from_a) - lie.log(c_from_a)).square().sum(1).mean()


def rebuilding_error(found: Intrinsics, images: Tensor) -> Tensor:
    """How far reflectance times shading is from the picture away from its highlights, up to each channel's gain."""
    matt = lit(images) * (1 - F.max_pool2d((images.amin(1, keepdim=True) > _HIGHLIGHT).float(), 3, 1, 1))
    misses = torch.log(found.reflectance * found.shading + 0.01) - torch.log(images + 0.03)
    return masked_mean((misses - field_mean(misses, matt)).abs(), matt)
