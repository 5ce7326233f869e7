"""What the networks learn from the simulator's truth.

Each objective returns its figures by name. `loss` is the one that is minimised.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from endo_pose_nav.geometry.poses import DEG, MM
from endo_pose_nav.networks import lie
from endo_pose_nav.networks.blocks import field_mean, levelled, lit
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.pose_net import Motion, stereographic
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.training.clips import Batch
from endo_pose_nav.training.losses import Figures, masked_mean, rebuilding_error, steps
from endo_pose_nav.training.perturbations import recoloured

_SHARP_EDGE = 0.2  # relative kink in the disparity
_OFFSET_TOLERANCE = 0.4 * MM, 0.4 * MM, 1.0 * MM, 1.5 * DEG, 1.5 * DEG, 1.5 * DEG
_STEP_TOLERANCE = 0.2 * MM, 0.2 * MM, 0.3 * MM, 0.7 * DEG, 0.7 * DEG, 0.7 * DEG


def shading(prism: Prism, batch: Batch) -> Figures:
    """LumNet: the shading is the simulator's light, and the reflectance rebuilds the picture."""
    (images,) = recoloured(batch.images)
    found = prism.lum_net(images)
    error = masked_mean((levelled(found.shading * lit(images)) - levelled(batch.shadings[0])).abs(), lit(images))
    level = masked_mean((found.shading - batch.shadings[0]).abs(), lit(images))
    return {"loss": error + 0.3 * level + 0.1 * rebuilding_error(found, images), "shading error": error}


def edges(prism: Prism, batch: Batch) -> Figures:
    """EdgeNet: every side output and their fusion show the occluding edges. Edges are rare, so they count more."""
    (images,), (depth,) = recoloured(batch.images), batch.depths
    logits, (truth, known) = prism.edge_net(images), occluding_edges(depth)
    errors = F.binary_cross_entropy_with_logits(logits, truth.expand_as(logits), reduction="none") * (1 + 3 * truth)
    fused = masked_mean(errors[:, :1], known)
    return {"loss": fused + 0.3 * masked_mean(errors[:, 1:], known), "edge error": fused}


def occluding_edges(depth: Tensor) -> tuple[Tensor, Tensor]:
    """From 0 to 1, and where that is known. A plane's disparity has no kink, however slanted it is."""
    disparity = 1 / depth.clamp(min=1e-4)
    kinks = 4 * (F.avg_pool2d(disparity, 3, 1, 1) - disparity).abs() * depth
    return (kinks / _SHARP_EDGE - 0.25).clamp(0, 1), 1 - F.max_pool2d((depth == 0).float(), 3, 1, 1)


def depth(network: Prism | Daapnet, batch: Batch) -> Figures:
    """DepthNet: log depth and its slopes, up to a scale for each picture."""
    (images,), (truth,) = recoloured(batch.images), batch.depths
    depths = network(images) if isinstance(network, Prism) else network.depth_net(levelled(images))
    logs, known = truth.clamp(min=1e-4).log(), (truth > 0).float()
    figures = {"loss": torch.zeros((), device=logs.device)}
    for level, found in enumerate(depths):
        while logs.shape[-1] > found.shape[-1]:
            logs, known = F.avg_pool2d(logs, 2), (F.avg_pool2d(known, 2) == 1).float()
        misses = found.log() - logs
        misses = misses - field_mean(misses, known)
        error = masked_mean(misses.abs(), known)
        slopes = sum(masked_mean(step, both) for step, both in steps(misses, known))
        drift = (field_mean(found.log(), known) - torch.log(found.new_tensor(20 * network.depth_net.nearest))).square()
        figures["loss"] = figures["loss"] + (0.15 if level else 1) * (error + slopes + 0.02 * drift.mean())
        figures.setdefault("log depth error", error)
    return figures


def step(prism: Prism, batch: Batch) -> Figures:
    """PRISM's PoseNet: the motion between two frames."""
    first, second = recoloured(batch.images)
    return _motion_figures(prism.motion(first, second, batch.depths[0], batch.lens), batch, _STEP_TOLERANCE)


def offset(daapnet: Daapnet, batch: Batch) -> Figures:
    """DaAPNet's attention, scale head and PoseNet: the offset from a virtual view to a frame."""
    found = daapnet(batch.images[0], recoloured(batch.images[1:])[0], batch.lens, batch.depths[0])
    return _motion_figures(found.motion, batch, _OFFSET_TOLERANCE)


def _motion_figures(motion: Motion, batch: Batch, tolerance: tuple[float, ...]) -> Figures:
    with torch.autocast(batch.lens.device.type, enabled=False):
        unit = typical(batch.depths[0], (batch.depths[0] > 0).float())
        truth = lie.inverse(batch.poses[1]) @ batch.poses[0]
        misses = lie.log(truth @ lie.inverse(lie.exp(lie.in_units(motion.vector, unit)))).abs()
        # The logarithm keeps the pairs that share nothing from drowning those that could be exact.
        loss = torch.log1p(misses / misses.new_tensor(tolerance)).mean()
        if flow := motion.flow:
            seen = stereographic(lie.apply(truth, flow.points * unit)).clamp(-2, 2)
            strays = flow.seen - seen
            deviations = (flow.whitening @ strays[..., None]).square().sum((-1, -2))
            sharpness = flow.whitening.diagonal(dim1=-1, dim2=-2).log().sum(-1)
            surprise = 2.5 * torch.log1p(deviations / 3) - sharpness + 8  # under Student's t, less a constant
            # The likelihood alone would give up on the cells that are hard at first.
            loss = loss + masked_mean(0.25 * surprise + 0.6 * torch.log1p(strays.norm(dim=-1) / 0.05), flow.valid)
    millimetres = misses[:, :3] / MM
    errors = {"mm": millimetres.norm(dim=1), "lateral mm": millimetres[:, :2], "degrees": misses[:, 3:] / DEG}
    return {"loss": loss} | {name: error.mean() for name, error in errors.items()}
