"""Where the networks run."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from endo_pose_nav.support.errors import NavError, one_line

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`; `auto` is CUDA where it is present and works."""
    return on_cuda_if_usable(name, _rehearsed) or torch.device("cpu")


def on_cuda_if_usable(name: str, prepare: Callable[[torch.device], _T]) -> _T | None:
    """What `prepare` makes on the named CUDA device, or None if the CPU is to be used.

    A GPU that is present may still be full, taken, or too old for this PyTorch. Only `auto` then falls back.
    """
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return None
    device = torch.device("cuda" if name == "auto" else name)
    if name != "auto" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise NavError(f"The device {name} is absent: PyTorch {torch.__version__} finds {count} CUDA devices.")
    try:
        return prepare(device)
    except NavError:
        raise
    except Exception as error:  # PyTorch reports a device's faults under several unrelated classes
        cause = one_line(error)[:200].rstrip(".")
    if name != "auto":
        raise NavError(f"The device {name} is unusable: {cause}. Choose auto or cpu.")
    _log.warning("CUDA is present but unusable, so the networks run on the CPU: %s.", cause)
    return None


def place(network: nn.Module, device: torch.device) -> None:
    """Move it to the device, with its channels last, in which order convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _rehearsed(device: torch.device) -> torch.device:
    ones = torch.ones(1, 4, 4, 4, device=device)
    if (total := nn.functional.conv2d(ones, ones).item()) != ones.numel():
        raise ArithmeticError(f"it sums {ones.numel()} ones to {total}")
    return device
