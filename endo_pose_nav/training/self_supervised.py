"""The papers' objectives, which need no truth. Each takes three frames in order, and the middle one is the target."""

import torch
import torch.nn.functional as F
from torch import Tensor

from endo_pose_nav.networks import lie
from endo_pose_nav.networks.blocks import lit
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.training import losses
from endo_pose_nav.training.clips import Batch
from endo_pose_nav.training.losses import Figures, masked_mean
from endo_pose_nav.training.perturbations import retextured


def decomposition(prism: Prism, batch: Batch) -> Figures:
    """PRISM's first stage for LumNet: rebuild the picture without its highlights from a plain reflectance.

    Nothing else says which factor is which, so the shading must also be smooth wherever the colour changes.
    """
    (images,) = batch.images
    found, inside = prism.lum_net(images), lit(images)
    error = losses.rebuilding_error(found, images)
    hues = losses.steps(images / (images.sum(1, keepdim=True) + 0.03), inside)
    rough = torch.zeros_like(error)
    for (hue, both), (colour, _), (light, _) in zip(
        hues, losses.steps(found.reflectance.log(), inside), losses.steps(found.shading.log(), inside), strict=True
    ):
        same = torch.exp(-100 * hue.mean(1, keepdim=True))
        rough = rough + masked_mean(colour * same + light * (1 - same), both)
    plain = masked_mean((found.reflectance - 0.5).square(), inside)
    return {"loss": error + 0.5 * rough + plain, "rebuilding error": error}


def prism_views(prism: Prism, batch: Batch, *, smoothness: float, edge_weight: float) -> Figures:
    """PRISM's second stage, or with an `edge_weight` its third."""
    before, target, after = batch.images
    depths = prism(target)
    known = depths[0] * lit(target)
    images = torch.cat([target, before, after])
    edges = prism.edges(images) if edge_weight else None
    first, *seconds = prism.pose_inputs(images, edges).chunk(3)
    motions = [prism.pose_net(first, second, known, batch.lens).vector for second in seconds]
    with torch.autocast(target.device.type, enabled=False):
        transforms = _transforms(motions, depths[0], target)
        figures = _view_synthesis(batch, depths, transforms, smoothness)
        if edges is not None:
            errors = [_edge_error(edges, lit(target), depth, transforms, batch.lens) for depth in depths]
            figures |= {"loss": figures["loss"] + edge_weight * torch.stack(errors).sum(), "edge error": errors[0]}
    return figures


def daapnet_views(daapnet: Daapnet, batch: Batch, *, smoothness: float, consistency: float) -> Figures:
    """DaAPNet's: the middle frame stands for the virtual view, and its neighbours, retextured, for real ones."""
    before, target, after = batch.images
    firsts, seconds = [target, target], [before, after]
    if consistency:
        firsts, seconds = [*firsts, before], [*seconds, after]
    count = len(firsts)
    found = daapnet(torch.cat(firsts), retextured(torch.cat(seconds)), batch.lens.repeat(count, 1))
    with torch.autocast(target.device.type, enabled=False):
        depths = [depth.chunk(count)[0] for depth in found.depths]
        motions = list(found.motion.vector.chunk(count))
        figures = _view_synthesis(batch, depths, _transforms(motions[:2], depths[0], target), smoothness)
        if consistency:  # all in the target's unit of length
            ratio = typical(found.depths[0].chunk(count)[2], _field(before, depths[0]))
            ratio = ratio / typical(depths[0], _field(target, depths[0]))
            back, on, across = map(lie.exp, [*motions[:2], lie.in_units(motions[2], ratio)])
            error = losses.pose_consistency(lie.inverse(back), on, across)
            figures |= {"loss": figures["loss"] + consistency * error, "pose inconsistency": error}
    return figures


def _field(images: Tensor, like: Tensor) -> Tensor:
    return (_shrunk(lit(images), like) > 0.99).float()


def _shrunk(maps: Tensor, like: Tensor) -> Tensor:
    return F.avg_pool2d(maps, maps.shape[-1] // like.shape[-1])


def _transforms(motions: list[Tensor], depth: Tensor, target: Tensor) -> list[Tensor]:
    return [lie.exp(lie.in_units(motion, typical(depth, _field(target, depth)))) for motion in motions]


def _view_synthesis(batch: Batch, depths: list[Tensor], transforms: list[Tensor], smoothness: float) -> Figures:
    """Minimum reprojection with automasking, and edge-aware smoothness, summed over the scales."""
    errors, costs = [], []
    for depth in depths:
        (before, target, after), inside = (_shrunk(x, depth) for x in batch.images), _field(batch.images[1], depth)
        sources = [before, after]
        warped = [losses.warp(x, depth, moved, batch.lens) for x, moved in zip(sources, transforms, strict=True)]
        error = losses.minimum_reprojection(target, warped)
        errors.append(masked_mean(error, inside))
        cost = masked_mean(losses.automasked(error, target, sources), inside)
        costs.append(cost + smoothness * losses.smoothness(depth, target, inside))
    return {"loss": torch.stack(costs).sum(), "reprojection error": errors[0]}


def _edge_error(edges: Tensor, inside: Tensor, depth: Tensor, transforms: list[Tensor], lens: Tensor) -> Tensor:
    target, *sources = _shrunk(edges, depth).chunk(3)
    inside, errors = _field(inside, depth), []
    for source, transform in zip(sources, transforms, strict=True):
        warped, seen = losses.warp(torch.cat([source, inside], 1), depth, transform, lens).chunk(2, 1)
        errors.append(masked_mean(losses.dissimilarity(target, warped), inside * (seen.detach() > 0.99)))
    return torch.stack(errors).mean()
