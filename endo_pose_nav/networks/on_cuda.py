"""Answering on a GPU: half precision, channels last, and one CUDA graph from pinned memory to pinned memory."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.devices import place
from endo_pose_nav.networks.graphs import GRAPHS, Graph, OffsetAgain, Tensors, fuse
from endo_pose_nav.networks.inference import Arrays
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.networks.weight_files import GRAPH_NAMES
from endo_pose_nav.networks.weights import KINDS, NAMES, load_weights

_REHEARSALS = 3  # in which cuDNN chooses its algorithms; a capture allows no such work
_AGREES = 0.05  # the relative error of an answer, at most
_turn = threading.Lock()


class CudaEngine:
    """One graph, captured with its upload and its download, so that an answer is one launch."""

    def __init__(self, graph: Graph, example: Tensors, stream: torch.cuda.Stream, pool: Any) -> None:
        """Engines may share the memory `pool`, since they take turns and leave nothing in it."""
        self.side, self._stream, device = graph.side, stream, stream.device
        self._module = graph  # the capture only points at its weights
        self._given = {name: x.pin_memory() for name, x in example.items()}

        def run() -> Tensors:
            return in_half(graph, {name: x.to(device, non_blocking=True) for name, x in self._given.items()})

        torch.cuda.synchronize(device)  # the weights were placed on another stream
        with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            with torch.cuda.stream(self._stream):
                for _ in range(_REHEARSALS):
                    answers = run()
            self._answers = {name: torch.empty(x.shape, dtype=x.dtype).pin_memory() for name, x in answers.items()}
            self._captured = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._captured, pool, self._stream, capture_error_mode="thread_local"):
                for name, x in run().items():
                    self._answers[name].copy_(x, non_blocking=True)

    def __call__(self, given: Arrays) -> Arrays:
        with _turn, torch.cuda.stream(self._stream):
            for name, x in self._given.items():
                x.numpy()[:] = given[name].reshape(x.shape)
            self._captured.replay()
            self._stream.synchronize()
            return {name: x.numpy().copy() for name, x in self._answers.items()}


def cuda_engines(files: Mapping[str, Path], device: torch.device) -> dict[str, CudaEngine]:
    """For each query of the networks in those weights files. Each network's first answer must agree with fp32."""
    engines: dict[str, CudaEngine] = {}
    for name, file in files.items():
        network, query = load_weights(KINDS[name], file), GRAPH_NAMES[name][0]
        given = _probe(graph := GRAPHS[query](network))
        with torch.no_grad():
            expected = {key: x.numpy() for key, x in graph(**given).items()}
        engines |= captured(network, device)
        for key, x in engines[query]({key: x.numpy() for key, x in given.items()}).items():
            if not (error := np.linalg.norm(x - expected[key]) / np.linalg.norm(expected[key])) < _AGREES:
                raise ArithmeticError(f"its {key} from {name} differs from fp32's by {error:.0%}")
    return engines


def _probe(graph: Graph) -> Tensors:
    """A view down a ringed tube, which unlike the flat example puts every layer to work."""
    given, axis = graph.example(), torch.linspace(-1, 1, graph.side)
    radius = torch.hypot(axis[:, None], axis - 0.2).clamp(0.1, 1)
    shades = radius * (0.9 + 0.1 * torch.cos(4 / radius))
    given["pictures"][:] = (shades[..., None] * torch.tensor([230, 150, 130])).byte()
    return given | ({"depth": 1 / radius} if "depth" in given else {})


def captured(network: Prism | Daapnet, device: torch.device) -> dict[str, CudaEngine]:
    """The same for a network on the CPU, which it changes. DaAPNet gains the query `offset again`."""
    graphs = {query: GRAPHS[query](network) for query in GRAPH_NAMES[NAMES[type(network)]]}
    if isinstance(network, Daapnet):
        graphs["offset again"] = OffsetAgain(network)
    examples = {query: graph.example() for query, graph in graphs.items()}
    halve(network)
    place(network, device)
    stream, pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
    return {query: CudaEngine(graph, examples[query], stream, pool) for query, graph in graphs.items()}


def halve(network: nn.Module) -> None:
    """The normalisations are folded in first, while the numbers are still exact."""
    fuse(network)
    network.half()


def in_half(graph: Graph, inputs: Tensors) -> Tensors:
    """Convolutions and attention run in half precision; logarithms, sums and geometry stay in single."""
    with torch.no_grad(), torch.autocast(inputs["pictures"].device.type, torch.float16, cache_enabled=False):
        return {name: x.float().contiguous() for name, x in graph(**inputs).items()}
