"""The optimiser of the supervised recipe: Muon (Jordan et al., 2024) for filters, and Adam for the rest.

PyTorch's own Muon takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_DECAY = 0.03
_ADAM_SHARE = 0.25  # of Muon's learning rate
_QUINTIC = 3.4445, -4.7750, 2.0315


def muon_and_adam(parameters: list[nn.Parameter], rate: float) -> list[torch.optim.Optimizer]:
    """Between them, they cover the parameters."""
    filters = [p for p in parameters if p.ndim > 1 and min(len(p), p[0].numel()) >= 8]
    rest = [p for p in parameters if not any(p is other for other in filters)]
    return [Muon(filters, rate), torch.optim.Adam(rest, rate * _ADAM_SHARE, (0.9, 0.98), fused=True)]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step for each layer is made roughly orthogonal."""

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the parameters that have gradients."""
        for group in self.param_groups:
            for parameter in (p for p in group["params"] if p.grad is not None):
                momentum = self.state[parameter].setdefault("momentum", torch.zeros_like(parameter))
                ahead = parameter.grad.lerp(momentum.lerp_(parameter.grad, 1 - _MOMENTUM), _MOMENTUM)
                step = _orthogonal(ahead.flatten(1)).reshape(parameter.shape)
                parameter.mul_(1 - group["lr"] * _DECAY).sub_(step, alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
