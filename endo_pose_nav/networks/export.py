"""Writes a network's graphs as ONNX files: python -m endo_pose_nav.networks.export NAME WEIGHTS FOLDER"""

import sys
from pathlib import Path

import torch

from endo_pose_nav.networks.graphs import GRAPHS, fuse
from endo_pose_nav.networks.weight_files import GRAPH_NAMES
from endo_pose_nav.networks.weights import KINDS, load_weights
from endo_pose_nav.support.files import replace_file
from endo_pose_nav.support.process import exit_on_user_error


def export(name: str, weights: Path, folder: Path) -> None:
    """QUESTION.onnx for each query that the network answers."""
    fuse(network := load_weights(KINDS[name], weights))
    for query in GRAPH_NAMES[name]:
        graph = GRAPHS[query](network)
        example = graph.example()
        with torch.no_grad():
            program = torch.onnx.export(graph, (), kwargs=example, output_names=list(graph(**example)), verbose=False)
        assert program
        folder.mkdir(exist_ok=True)
        replace_file(folder / f"{query}.onnx", program.model_proto.SerializeToString())


if __name__ == "__main__":
    with exit_on_user_error():
        export(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
