"""Trained networks behind NumPy arrays. It keeps nothing from one query to the next."""

from collections.abc import Mapping
from ctypes import CDLL
from pathlib import Path
from typing import Protocol

import numpy as np

from endo_pose_nav.config.settings import CuesConfig, NetworksConfig
from endo_pose_nav.networks.inference import Arrays, InferenceError
from endo_pose_nav.networks.weight_files import BY_CUE, GRAPH_NAMES, digest, weights_file
from endo_pose_nav.support.errors import one_line


class Engine(Protocol):
    """Answers one query, as its class in `graphs` defines it."""

    side: int

    def __call__(self, given: Arrays) -> Arrays: ...


class Runtime:
    """PRISM if the depth cue is on, and DaAPNet if its cue is."""

    def __init__(self, config: NetworksConfig, cues: CuesConfig) -> None:
        folder = Path(config.weights) if config.weights else None
        names = {cue: name for cue, name in BY_CUE.items() if getattr(cues, cue)}
        files = {name: weights_file(name, folder) for name in names.values()}
        self.device, self._engines = _on_cuda(config.device, files) or _on_cpu(files)
        self.digests = {cue: digest(files[name]) for cue, name in names.items()}
        self._pixels = {cue: np.array([self._engines[GRAPH_NAMES[name][0]].side]) for cue, name in names.items()}

    def answer(self, query: str, given: Arrays) -> Arrays:
        """`pixels` gives the side of the pictures for each cue. The other queries are those of `graphs`."""
        if query == "pixels":
            return self._pixels
        if query not in self._engines:
            raise InferenceError(f"The network that gives the {query} is switched off.")
        engine = self._engines[query]
        try:
            answers = (self._engines.get(f"{query} again", engine) if "real_depth" in given else engine)(given)
        except Exception as error:  # a malformed query, or a failing device; ONNX Runtime has no common class
            raise InferenceError(f"The networks failed on {self.device}: {one_line(error)[:200]}") from None
        if not all(np.isfinite(x).all() for x in answers.values()):
            raise InferenceError(f"The networks gave a {query} that is not finite.")
        return answers


def _on_cuda(device: str, files: Mapping[str, Path]) -> tuple[str, Mapping[str, Engine]] | None:
    """PyTorch takes seconds to import, so it is not asked where there is no CUDA driver."""
    if device == "cpu" or (device == "auto" and not _has_driver()):
        return None
    from endo_pose_nav.networks.devices import on_cuda_if_usable
    from endo_pose_nav.networks.on_cuda import cuda_engines

    return on_cuda_if_usable(device, lambda chosen: (str(chosen), cuda_engines(files, chosen)))


def _on_cpu(files: Mapping[str, Path]) -> tuple[str, Mapping[str, Engine]]:
    from endo_pose_nav.networks.on_cpu import cpu_engines

    return "cpu", {query: engine for name in files for query, engine in cpu_engines(name, files[name]).items()}


def _has_driver() -> bool:
    try:
        CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
