"""Where a network's weights are. It imports no PyTorch."""

import hashlib
from pathlib import Path

from endo_pose_nav.support.errors import existing

SHIPPED = Path(__file__).with_name("shipped")
BY_CUE = {"depth": "prism", "daapnet": "daapnet"}
GRAPH_NAMES = {"prism": ("depth", "step"), "daapnet": ("offset",)}


def weights_file(name: str, path: Path | None) -> Path:
    """The file, or that of the network's name in a folder; by default the shipped one.

    A run that trained only the other network leaves this one as shipped.
    """
    path = (path or SHIPPED).expanduser()
    if path.is_dir():
        has_other = any((path / f"{other}.safetensors").exists() for other in GRAPH_NAMES)
        path = (SHIPPED if has_other and not any(path.glob(f"{name}.*")) else path) / f"{name}.safetensors"
    return existing(path, "weights file")


def digest(*files: Path) -> str:
    """Tells one set of files from another."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
