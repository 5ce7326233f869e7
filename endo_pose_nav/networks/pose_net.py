"""PoseNet, which both papers share: a ResNet over two pictures, and a head that gives their relative pose."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from endo_pose_nav.networks.blocks import Decoder, Encoder, Residual, convolution
from endo_pose_nav.networks.designs import Design, Size
from endo_pose_nav.networks.lens import typical, unproject

_FLOW_UNIT = 0.05  # in stereographic coordinates, for a focal length of one: about a tenth of a radian
_SHARED_STAGES = 3  # down to an eighth of the picture
_REACH = 3  # cells of that size over which the pictures are compared
_DAMPING = 1.0  # information of a prior that the motion is less than the depth and less than a radian


class Flow(NamedTuple):
    """Where the second camera sees each cell of the first picture."""

    points: Tensor  # (B, h, w, 3) in the first camera's frame, in units of its typical depth
    seen: Tensor  # (B, h, w, 2) stereographic coordinates of the direction from the second camera
    whitening: Tensor  # (B, h, w, 2, 2) triangular: takes an error of `seen` to standard deviations
    valid: Tensor  # (B, h, w) one where the first picture has depth


class Motion(NamedTuple):
    """`second_from_first`, with its translation in units of the first picture's typical depth."""

    vector: Tensor  # (B, 6) as `lie.exp` takes it
    flow: Flow | None


def stereographic(points: Tensor) -> Tensor:
    """Directions (..., 3) as two coordinates, which stay finite for points that have passed behind the camera."""
    return points[..., :2] / (points.norm(dim=-1, keepdim=True) + points[..., 2:]).clamp(min=1e-3)


def pose_net(channels: int, design: Design) -> nn.Module:
    """A module from two inputs (B, channels, H, W), the first's depth and the lens to a `Motion`.

    The depth (B, 1, h, w) has any scale, and is zero where it is unknown.
    """
    return (FlowPoseNet if design.head == "flow" else RegressionPoseNet)(channels, design.widths)


class RegressionPoseNet(nn.Module):
    """As in both papers: the pictures are stacked, and a small head regresses six numbers."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.encoder = Encoder(2 * channels, size.pose)
        layers: list[nn.Module] = []
        for before, kernel in ((self.encoder.widths[-1], 1), (size.pose_head, 3), (size.pose_head, 3)):
            layers += [nn.Conv2d(before, size.pose_head, kernel, padding=kernel // 2), nn.ReLU(True)]
        self.head = nn.Sequential(*layers, _quiet(nn.Conv2d(size.pose_head, 6, 1)))

    def forward(self, first: Tensor, second: Tensor, _depth: Tensor, _lens: Tensor) -> Motion:
        """See `pose_net`."""
        return Motion(0.1 * self.head(self.encoder(torch.cat([first, second], 1))[-1]).float().mean((2, 3)), None)


class FlowPoseNet(nn.Module):
    """Ours: the same ResNet compares the pictures halfway up and says where each cell has gone."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.encoder = Encoder(channels, size.pose)
        width = self.encoder.widths[_SHARED_STAGES - 1]
        self.keys = convolution(width, 32, 1)
        compared = 2 * width + (2 * _REACH + 1) ** 2 + 3
        self.mix = nn.Sequential(
            convolution(compared, width, 1), nn.ReLU(True), Residual(width, width, 1, bottleneck=False)
        )
        self.decoder = Decoder(self.encoder, size.pose)
        self.head = _quiet(nn.Conv2d(size.pose.decoder[-1], 5, 3, padding=1))

    def forward(self, first: Tensor, second: Tensor, depth: Tensor, lens: Tensor) -> Motion:
        """See `pose_net`."""
        stages, x = list(self.encoder.stages), torch.cat([first, second]).contiguous(memory_format=torch.channels_last)
        for stage in stages[:_SHARED_STAGES]:
            x = stage(x)
        points, valid = _cells(depth.float(), lens, x.shape[-1])
        directions = stereographic(points)
        where = torch.cat([3 * directions, points[..., 2:].log()], -1).permute(0, 3, 1, 2)
        own, other = x.chunk(2)
        x = self.mix(torch.cat([own, other - own, 2 * _correlation(*self.keys(x).chunk(2)), where], 1))
        features = [x, *(x := stage(x) for stage in stages[_SHARED_STAGES:])]
        cells = self.head(self.decoder(features)[0]).float().permute(0, 2, 3, 1)

        with torch.autocast(cells.device.type, enabled=False):
            seen = directions + _FLOW_UNIT * cells[..., :2] / lens[:, None, None, :2]
            across, down = (6 * torch.tanh(cells[..., 2:4] / 6)).exp().unbind(-1)
            whitening = torch.stack([across, cells[..., 4] * across, torch.zeros_like(down), down], -1) / _FLOW_UNIT
            flow = Flow(points, seen, whitening.unflatten(-1, (2, 2)), valid)
            return Motion(solve(flow), flow)


def _quiet(layer: nn.Module) -> nn.Module:
    """Makes an untrained network start near the identity."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.1)
    return layer


def _cells(depth: Tensor, lens: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """`Flow`'s points and valid."""
    known = (depth > 0).float()
    logs = (depth / typical(depth, known)).clamp(min=1e-6).log() * known
    logs, shares = (F.avg_pool2d(x, depth.shape[-1] // side) for x in (logs, known))
    return unproject((logs / shares.clamp(min=1e-3)).exp(), lens), (shares[:, 0] > 0.4).float()


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    """(B, shifts, h, w): the cosine between each cell's features and those of the cells around it in the second."""
    count, _, side, _ = first.shape
    padded, shifts = F.pad(F.normalize(second), (_REACH,) * 4), torch.arange(2 * _REACH + 1, device=first.device)
    near = torch.arange(side, device=first.device)[:, None] + shifts
    index = (near[:, None, :, None] * padded.shape[-1] + near[:, None]).reshape(side**2, -1)
    every_pair = F.normalize(first).flatten(2).mT @ padded.flatten(2)
    return every_pair.gather(2, index.expand(count, -1, -1)).view(count, side, side, -1).permute(0, 3, 1, 2)


def solve(flow: Flow) -> Tensor:
    """The motion (B, 6) that best explains the flow, to first order in the rotation.

    A point X seen at s along the unit vector b has (X_x, X_y) = s (b . X + X_z), which is linear in X.
    """
    seen, points = flow.seen, flow.points[..., None, :]
    rise = 2 / (1 + seen.square().sum(-1, keepdim=True))  # 1 + b_z
    towards = torch.cat([seen * rise, rise], -1)  # b + (0, 0, 1)
    rows = torch.eye(2, 3, device=seen.device) - seen[..., None] * towards[..., None, :]
    rows = flow.whitening @ rows * (flow.valid[..., None] / rise / points.norm(dim=-1))[..., None]
    slopes = torch.cat([rows, torch.linalg.cross(points, rows)], -1).flatten(1, 3)
    misses = (rows * points).sum(-1).flatten(1)[..., None]
    information = slopes.mT @ slopes + _DAMPING * torch.eye(6, device=seen.device)
    return -_solved(information, slopes.mT @ misses)


def _solved(matrix: Tensor, vector: Tensor) -> Tensor:
    """Gauss-Jordan for a positive definite (B, n, n) and (B, n, 1), since ONNX has no solver."""
    both, eye = torch.cat([matrix, vector], -1), torch.eye(matrix.shape[-1], device=matrix.device)
    for n in range(matrix.shape[-1]):
        row = both[:, n, None] / both[:, n, n, None, None]
        both = torch.where(eye[:, n, None] > 0, row, both - both[:, :, n, None] * row)
    return both[..., -1]
