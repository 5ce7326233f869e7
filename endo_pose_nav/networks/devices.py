"""Where the networks run."""

import torch
from torch import nn

from endo_pose_nav.support.errors import NavError


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`; `auto` is CUDA where it is present."""
    device = torch.device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise NavError(f"The device {name} is absent: PyTorch {torch.__version__} finds {count} CUDA devices.")
    return device


def place(network: nn.Module, device: torch.device) -> None:
    """Move it to the device, with its channels last, in which order convolutions are fastest."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
