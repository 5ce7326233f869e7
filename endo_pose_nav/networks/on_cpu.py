"""Answering on the CPU, with ONNX Runtime: three times as fast as PyTorch, which it need not even import."""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from endo_pose_nav.networks.inference import Arrays
from endo_pose_nav.networks.weight_files import GRAPH_NAMES, digest
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import cache_folder

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its builds otherwise report to their maker, from the import on
import onnxruntime

_log = logging.getLogger(__name__)


class CpuEngine:
    """One exported graph. Any thread may call it."""

    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(model.read_bytes(), options, ["CPUExecutionProvider"])
        self._inputs = {x.name: np.uint8 if "uint8" in x.type else np.float32 for x in self._session.get_inputs()}
        self._outputs = [x.name for x in self._session.get_outputs()]
        self.side: int = self._session.get_inputs()[0].shape[1]

    def __call__(self, given: Arrays) -> Arrays:
        inputs = {name: np.ascontiguousarray(given[name], kind) for name, kind in self._inputs.items()}
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))


def cpu_engines(name: str, weights: Path) -> dict[str, CpuEngine]:
    """For each of a network's queries. The export is kept in the user's cache, for these weights and this code."""
    key = f"{name}-{digest(weights, *sorted(Path(__file__).parent.glob('*.py')))}"

    def engines(folder: Path) -> dict[str, CpuEngine]:
        return {query: CpuEngine(folder / f"{query}.onnx") for query in GRAPH_NAMES[name]}

    cache = cache_folder("networks")
    with suppress(Exception):  # absent or damaged, for which ONNX Runtime has no common class
        return engines(cache / key)
    with TemporaryDirectory() as scratch:
        folder = cache / key if os.access(cache, os.W_OK) else Path(scratch)
        _export(name, weights, folder)
        return engines(folder)


def _export(name: str, weights: Path, folder: Path) -> None:
    """In a process of its own, so that PyTorch's memory goes with it."""
    command = [sys.executable, "-m", "endo_pose_nav.networks.export", name, str(weights), str(folder)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            _, errors = process.communicate(timeout=6)  # bad weights are refused by then, in a line of their own
        except subprocess.TimeoutExpired:
            _log.warning("Preparing the weights of %s, which takes some seconds the first time ...", name)
            _, errors = process.communicate()
    if process.returncode:
        raise NavError(
            (errors.strip() or f"The export of {name} was stopped.").splitlines()[-1].removeprefix("error: ")
        )
