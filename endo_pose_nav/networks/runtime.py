"""Trained networks behind NumPy arrays. It keeps nothing from one query to the next."""

from collections.abc import Mapping
from ctypes import CDLL
from pathlib import Path
from typing import Protocol

import numpy as np

from endo_pose_nav.config.settings import CuesConfig, NetworksConfig
from endo_pose_nav.networks.inference import Arrays, InferenceError
from endo_pose_nav.networks.weight_files import BY_CUE, digest, weights_file
from endo_pose_nav.support.errors import one_line


class Engine(Protocol):
    """Answers one query, as its class in `graphs` defines it."""

    side: int

    def __call__(self, given: Arrays) -> Arrays: ...


class Runtime:
    """PRISM if the depth cue is on, and DaAPNet if its cue is."""

    def __init__(self, config: NetworksConfig, cues: CuesConfig) -> None:
        self.device = _device(config.device)
        self.digests: dict[str, str] = {}
        self._pixels: Arrays = {}
        self._engines: dict[str, Engine] = {}
        for cue, name in BY_CUE.items():
            if getattr(cues, cue):
                file = weights_file(name, Path(config.weights) if config.weights else None)
                self._engines |= (engines := _engines(name, file, self.device))
                self._pixels[cue] = np.array([next(iter(engines.values())).side])
                self.digests[cue] = digest(file)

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


def _device(name: str) -> str:
    """PyTorch takes seconds to import, so it is not asked where there is no CUDA driver."""
    if name == "cpu" or (name == "auto" and not _has_driver()):
        return "cpu"
    from endo_pose_nav.networks.devices import choose_device

    return str(choose_device(name))


def _has_driver() -> bool:
    try:
        CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _engines(name: str, weights: Path, device: str) -> Mapping[str, Engine]:
    if device == "cpu":
        from endo_pose_nav.networks.on_cpu import cpu_engines

        return cpu_engines(name, weights)
    from endo_pose_nav.networks.on_cuda import cuda_engines

    return cuda_engines(name, weights, device)
