"""Each query as a module from tensors of fixed shapes to named tensors, which a faster runtime can take over.

Pictures are (S, S, 3) uint8 as `Window.picture` makes them, a depth is (S, S) and zero where it is unknown, and a lens
is `Window.lens`.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from endo_pose_nav.networks import lie
from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.lens import typical
from endo_pose_nav.networks.pose_net import Motion
from endo_pose_nav.networks.prism import Prism

Tensors = dict[str, Tensor]


class Graph(nn.Module):
    """One query to one network."""

    def __init__(self, network: Prism | Daapnet) -> None:
        super().__init__()
        self.network, self.side = network, network.design.side
        self.eval()

    def example(self) -> Tensors:
        """Inputs of the right names, shapes and types."""
        pictures = torch.ones(2, self.side, self.side, 3, dtype=torch.uint8)
        return {
            "pictures": pictures,
            "depth": torch.ones(self.side, self.side),
            "lens": torch.tensor([1.0, 1, 0, 0, 0]),
        }


class Depth(Graph):
    """For one picture: `depths` (1, S, S) along z, of unknown scale."""

    def example(self) -> Tensors:
        return {"pictures": super().example()["pictures"][:1]}

    def forward(self, pictures: Tensor) -> Tensors:
        return {"depths": self.network(_images(pictures))[0][:, 0]}


class Step(Graph):
    """For two frames and the first's depth: `second_from_first` (4, 4), in the depth's unit."""

    network: Prism

    def forward(self, pictures: Tensor, depth: Tensor, lens: Tensor) -> Tensors:
        first, second = _images(pictures).chunk(2)
        return _transform(self.network.motion(first, second, depth[None, None], lens[None]), depth)


class Offset(Graph):
    """The same for a virtual and a real picture; the attention `masks` (2, S, S); and the network's `real_depth`."""

    def forward(self, pictures: Tensor, depth: Tensor, lens: Tensor, real_depth: Tensor | None = None) -> Tensors:
        found = self.network(*_images(pictures).chunk(2), lens[None], depth[None, None], real_depth)
        return _transform(found.motion, depth) | {"masks": found.masks[0].float(), "real_depth": found.real_depth}


class OffsetAgain(Offset):
    """The same, given the `real_depth` from an earlier answer for that frame, which spares one of two depth passes."""

    def example(self) -> Tensors:
        with torch.no_grad():
            return super().example() | {"real_depth": self(**super().example())["real_depth"]}


GRAPHS = {"depth": Depth, "step": Step, "offset": Offset}


def fuse(network: nn.Module) -> None:
    """Fold each batch normalisation into its convolution."""
    for module in list(network.modules()):
        if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
            module[0], module[1] = fuse_conv_bn_eval(*module), nn.Identity()  # type: ignore[arg-type]


def _images(pictures: Tensor) -> Tensor:
    return pictures.permute(0, 3, 1, 2).float() / 255


def _transform(motion: Motion, depth: Tensor) -> Tensors:
    with torch.autocast(depth.device.type, enabled=False):
        unit = typical(depth[None, None], (depth[None, None] > 0).float())
        return {"second_from_first": lie.exp(lie.in_units(motion.vector.float(), unit))[0]}
