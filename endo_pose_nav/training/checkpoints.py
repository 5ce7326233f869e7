"""All that a training run needs to go on, in one file that is replaced whole."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor
from torch.optim import Optimizer

from endo_pose_nav.networks.weights import read_tensors
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.files import replace_file

Row = dict[str, Any]  # a stage, a step, and figures by name


@dataclass
class Checkpoint:
    """Batches are drawn from the seed and the step, so no random state is kept."""

    plan: dict[str, Any]  # only the same plan may go on from it
    done: int = 0  # steps, over all stages
    history: list[Row] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def resumed(cls, path: Path, plan: dict[str, Any]) -> "Checkpoint":
        """The one at the path, or a new one."""
        if not path.exists():
            return cls(plan)
        tensors, notes = read_tensors(path, "checkpoint")
        if "progress" not in notes:
            raise NavError(f"{path} is no checkpoint of `train`. Name another folder.")
        found = cls(**json.loads(notes["progress"]), tensors={name: x.clone() for name, x in tensors.items()})
        for key, wanted in json.loads(json.dumps(plan)).items():
            if found.plan.get(key) != wanted:
                raise NavError(
                    f"{path} is of another run: its {key} is {found.plan.get(key)}, not {wanted}. "
                    "Repeat that run's options, or name another folder."
                )
        return found

    def save(self, path: Path, network: dict[str, Tensor], optimisers: list[Optimizer]) -> None:
        """With the network's and the optimisers' state as they are now."""
        tensors = {f"network/{name}": x for name, x in network.items()}
        for n, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser {n}/{index}/{name}": x for name, x in state.items()}
        progress = json.dumps({"plan": self.plan, "done": self.done, "history": self.history})
        replace_file(path, save({name: x.cpu().contiguous() for name, x in tensors.items()}, {"progress": progress}))

    def under(self, prefix: str) -> dict[str, Tensor]:
        """The tensors of the `network`, or of `optimiser N`."""
        return {name.partition("/")[2]: x for name, x in self.tensors.items() if name.startswith(f"{prefix}/")}

    def restore(self, optimisers: list[Optimizer]) -> None:
        """Give the optimisers the state that they had, laid out in memory as their parameters are."""
        for n, optimiser in enumerate(optimisers):
            parameters = optimiser.param_groups[0]["params"]
            for key, x in self.under(f"optimiser {n}").items():
                index, name = key.split("/")
                own = parameters[int(index)]
                optimiser.state[own][name] = own.detach().clone().copy_(x) if x.ndim else x.to(own.device)
