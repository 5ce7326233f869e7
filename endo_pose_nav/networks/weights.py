"""Weights as safetensors files, which hold numbers and a design, and nothing that could run."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.designs import DaapnetDesign, PrismDesign
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.networks.weight_files import weights_file
from endo_pose_nav.support.errors import NavError, existing, one_line
from endo_pose_nav.support.files import replace_file

FORMAT = "1"
NAMES = {Prism: "prism", Daapnet: "daapnet"}
KINDS: dict[str, Any] = {name: kind for kind, name in NAMES.items()}
DESIGNS: dict[type, Any] = {Prism: PrismDesign, Daapnet: DaapnetDesign}

Network = TypeVar("Network", Prism, Daapnet)


def read_tensors(path: Path, what: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A safetensors file's tensors, mapped from the disk, and its notes."""
    try:
        with safe_open(existing(path, what), "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise NavError(f"The {what} {path} is cut short, or is not a safetensors file ({one_line(error)}).") from None


def fingerprint(network: Prism | Daapnet) -> str:
    """Tells one set of weights from another."""
    return hashlib.sha256(b"".join(x.cpu().numpy().tobytes() for x in network.state_dict().values())).hexdigest()[:12]


def save_weights(network: Prism | Daapnet, path: Path, trained: dict[str, object]) -> None:
    """`trained` says how. Filters are kept in half precision, which halves the file and changes no result."""
    tensors = {name: (x.half() if x.ndim > 1 else x).cpu().contiguous() for name, x in network.state_dict().items()}
    notes = {"format": FORMAT, "network": NAMES[type(network)], "design": network.design.model_dump_json()}
    replace_file(path, save(tensors, notes | {"trained": json.dumps(trained)}))


def load_weights(kind: type[Network], path: Path | None = None) -> Network:
    """The network that a file describes, or the file of its name in a folder; by default the shipped one."""
    name = NAMES[kind]
    path = weights_file(name, path)
    tensors, notes = read_tensors(path, "weights file")
    if notes.get("network") != name:
        raise NavError(
            f"{path} is not a {name}.safetensors from `train`: it holds {notes.get('network', 'other data')}."
        )
    if notes.get("format") != FORMAT:
        raise NavError(f"{path} has format {notes.get('format')}, but this version reads format {FORMAT}. Upgrade.")
    try:
        design = DESIGNS[kind].model_validate_json(notes.get("design", ""))
    except ValidationError as error:
        raise NavError(f"{path} has a design that this version does not know: {error.errors()[0]['msg']}.") from None
    network = kind(design)
    shapes = [{key: tuple(x.shape) for key, x in state.items()} for state in (tensors, network.state_dict())]
    for key in sorted(shapes[0].keys() | shapes[1].keys()):
        found, wanted = (each.get(key, "absent") for each in shapes)
        if found != wanted:
            raise NavError(f"{path} does not fit a {design.size} {name}: {key} is {found}, and should be {wanted}.")
        if not torch.isfinite(tensors[key]).all():
            raise NavError(f"{path} is damaged: {key} holds numbers that are not finite.")
    network.load_state_dict(tensors)
    return network.eval()
