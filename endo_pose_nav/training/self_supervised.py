"""The papers' objectives, which need no truth. Each takes three frames in order, and the middle one is the target."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from endo_pose_nav.networks import lie
from endo_pose_nav.networks.blocks import field_mean, lit
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.training import losses
from endo_pose_nav.training.clips import Batch
from endo_pose_nav.training.losses import Figures, masked_mean
from endo_pose_nav.training.perturbations import retextured

_ANCHOR_DEPTH, _ANCHOR_MOTION = 0.15, 1.0


class Terms(NamedTuple):
    """The weights of the losses beside the photometric one. The last two are not the papers'."""

    smoothness: float
    edge_weight: float = 0.0
    consistency: float = 0.0
    anchor: float = 0.0  # holds the depth and the motion near those of the weights that it started from
    relight: bool = False  # takes broad changes of brightness out of the photometric error


class _Seen(NamedTuple):
    depths: list[Tensor]  # of the target
    motions: list[Tensor]  # from the target to the frames before and after it, and perhaps between those two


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


def prism_views(prism: Prism, batch: Batch, *, terms: Terms, start: Prism) -> Figures:
    """PRISM's second stage, or with a weight on the edges its third."""

    def seen_by(network: Prism) -> _Seen:
        depths = network(target)
        first, *seconds = network.pose_inputs(images, edges).chunk(3)
        known = depths[0] * lit(target)
        return _Seen(depths, [network.pose_net(first, second, known, batch.lens).vector for second in seconds])

    before, target, after = batch.images
    images = torch.cat([target, before, after])
    edges = prism.edges(images) if terms.edge_weight or terms.anchor else None
    seen, anchor = seen_by(prism), seen_by(start.to(target.device)) if terms.anchor else None
    with torch.autocast(target.device.type, enabled=False):
        figures = _view_synthesis(batch, seen, anchor, terms)
        if edges is not None and terms.edge_weight:
            transforms = _transforms(seen, target)
            errors = [_edge_error(edges, lit(target), depth, transforms, batch.lens) for depth in seen.depths]
            figures |= {
                "loss": figures["loss"] + terms.edge_weight * torch.stack(errors).sum(),
                "edge error": errors[0],
            }
    return figures


def daapnet_views(daapnet: Daapnet, batch: Batch, *, terms: Terms, start: Daapnet) -> Figures:
    """DaAPNet's: the middle frame stands for the virtual view, and its neighbours, retextured, for real ones."""

    def seen_by(network: Daapnet) -> _Seen:
        found = network(firsts, seconds, batch.lens.repeat(count, 1))
        units = typical(found.depths[0], _field(firsts, found.depths[0]))
        motions = lie.in_units(found.motion.vector, units / units[: len(target)].repeat(count, 1, 1, 1))
        return _Seen([depth[: len(target)] for depth in found.depths], list(motions.chunk(count)))

    (before, target, after), count = batch.images, 3 if terms.consistency else 2
    firsts, seconds = torch.cat([target, target, before][:count]), retextured(torch.cat([before, after, after][:count]))
    seen, anchor = seen_by(daapnet), seen_by(start.to(target.device)) if terms.anchor else None
    with torch.autocast(target.device.type, enabled=False):
        figures = _view_synthesis(batch, seen, anchor, terms)
        if terms.consistency:
            back, on, across = map(lie.exp, seen.motions)
            error = losses.pose_consistency(lie.inverse(back), on, across)
            figures |= {"loss": figures["loss"] + terms.consistency * error, "pose inconsistency": error}
    return figures


def _field(images: Tensor, like: Tensor) -> Tensor:
    return (_shrunk(lit(images), like) > 0.99).float()


def _shrunk(maps: Tensor, like: Tensor) -> Tensor:
    return F.avg_pool2d(maps, maps.shape[-1] // like.shape[-1])


def _transforms(seen: _Seen, target: Tensor) -> list[Tensor]:
    unit = typical(seen.depths[0], _field(target, seen.depths[0]))
    return [lie.exp(lie.in_units(motion, unit)) for motion in seen.motions[:2]]


def _view_synthesis(batch: Batch, seen: _Seen, anchor: _Seen | None, terms: Terms) -> Figures:
    """Minimum reprojection with automasking, and edge-aware smoothness, summed over the scales."""
    errors, costs, transforms = [], [], _transforms(seen, batch.images[1])
    for level, depth in enumerate(seen.depths):
        (before, target, after), inside = (_shrunk(x, depth) for x in batch.images), _field(batch.images[1], depth)
        sources, warped = [before, after], []
        for source, transform in zip(sources, transforms, strict=True):
            moved, share = losses.warp(torch.cat([source * inside, inside], 1), depth, transform, batch.lens).split(
                3, 1
            )
            warped.append(moved + (1 - share) * source)  # what has left the field counts as not having moved
        if terms.relight:
            sources, warped = ([losses.relit(x, target) for x in each] for each in (sources, warped))
        error = losses.minimum_reprojection(target, warped)
        errors.append(masked_mean(error, inside))
        costs.append(masked_mean(losses.automasked(error, target, sources), inside))
        costs.append(terms.smoothness * losses.smoothness(depth, target, inside))
        if anchor:
            drift = (depth / anchor.depths[level]).log()
            costs.append(terms.anchor * _ANCHOR_DEPTH * masked_mean((drift - field_mean(drift, inside)).abs(), inside))
    if anchor:
        costs.append(terms.anchor * _ANCHOR_MOTION * F.l1_loss(torch.cat(seen.motions), torch.cat(anchor.motions)))
    return {"loss": torch.stack(costs).sum(), "reprojection error": errors[0]}


def _edge_error(edges: Tensor, inside: Tensor, depth: Tensor, transforms: list[Tensor], lens: Tensor) -> Tensor:
    target, *sources = _shrunk(edges, depth).chunk(3)
    inside, errors = _field(inside, depth), []
    for source, transform in zip(sources, transforms, strict=True):
        warped, seen = losses.warp(torch.cat([source, inside], 1), depth, transform, lens).chunk(2, 1)
        errors.append(masked_mean(losses.dissimilarity(target, warped), inside * (seen.detach() > 0.99)))
    return torch.stack(errors).mean()
