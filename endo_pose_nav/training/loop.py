"""Taking a network through its stages."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.devices import place
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.training.checkpoints import Checkpoint
from endo_pose_nav.training.clips import Batch, Clips
from endo_pose_nav.training.curves import write_curves
from endo_pose_nav.training.losses import Figures
from endo_pose_nav.training.muon import muon_and_adam
from endo_pose_nav.training.process_group import ProcessGroup
from endo_pose_nav.training.recipes import Stage

_SAVE_EVERY = 30.0  # s
_LOOKS = 25  # at the held-out clips, in a long stage
_HELD_OUT_BATCHES = 12
_LONGEST_GRADIENT = 2.0
_MOST_FAILURES = 20  # steps in a row without a finite gradient


class _Objective(nn.Module):
    """Gradients are shared only for what passes through a `forward`."""

    def __init__(self, network: Prism | Daapnet, stage: Stage) -> None:
        super().__init__()
        self.network, self._objective = network, stage.objective

    def forward(self, batch: Batch) -> Figures:
        device = batch.lens.device.type
        mixed = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        with torch.autocast(device, torch.bfloat16, enabled=mixed):
            return self._objective(self.network, batch)


@dataclass
class Run:
    """One network's training."""

    network: Prism | Daapnet
    checkpoint: Checkpoint
    path: Path  # of the checkpoint; the curves go beside it
    seed: int
    group: ProcessGroup
    fine_tuning: bool  # batch statistics are then left alone: one patient's would not fit the next
    waited: float = 0.0  # s in which the optimiser had no data, while it was simulated, read or put into batches

    def through(self, stages: list[Stage], clips_for: Callable[[Stage], Clips]) -> None:
        """Go on from the checkpoint to the end."""
        if self.checkpoint.done:
            self.network.load_state_dict(self.checkpoint.under("network"))
        place(self.network, self.group.device)
        first = 0
        for stage in stages:
            if self.checkpoint.done < first + stage.steps:
                with self._waiting():
                    learn, held = clips_for(stage).split()
                self._stage(stage, first, learn, held)
            first += stage.steps
        self.network.eval()

    def _stage(self, stage: Stage, first: int, learn: Clips, held: Clips) -> None:
        parameters = self._unfreeze(stage)
        if stage.optimiser == "muon":
            optimisers = muon_and_adam(parameters, stage.rate)
        else:
            optimisers = [torch.optim.Adam(parameters, stage.rate, fused=True)]
        if self.checkpoint.done > first:
            self.checkpoint.restore(optimisers)
        else:
            self._look(stage, 0, held, [])
        objective, saved, failures = self.group.shared(_Objective(self.network, stage)), time.monotonic(), 0
        recent: list[Figures] = []
        for step in (bar := self._steps(stage, first)):
            figures = objective(self._batch(learn, stage, self.seed, 1 + self.group.rank, first + step))
            self.network.zero_grad()
            figures["loss"].backward()
            failures = 0 if nn.utils.clip_grad_norm_(parameters, _LONGEST_GRADIENT).isfinite() else failures + 1
            if failures >= min(_MOST_FAILURES, stage.steps):
                raise NavError(f"The stage {stage.name} diverged at step {step}. Set a rate below {stage.rate}.")
            if not failures:
                recent.append({name: value.detach() for name, value in figures.items()})
                for optimiser in optimisers:
                    optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * stage.rate_share(step)
                    optimiser.step()
            self.checkpoint.done, is_last = first + step + 1, step + 1 == stage.steps
            if is_last or (step + 1) % max(100, math.ceil(stage.steps / _LOOKS)) == 0:
                bar.set_postfix(self._look(stage, step + 1, held, recent))
                recent = []
            if self.group.rank == 0 and (is_last or time.monotonic() - saved > _SAVE_EVERY):
                self.checkpoint.save(self.path, self.network.state_dict(), optimisers)
                write_curves(self.path, self.checkpoint)
                saved = time.monotonic()

    def _steps(self, stage: Stage, first: int) -> "tqdm[int]":
        done, label = self.checkpoint.done - first, f"{self.checkpoint.plan['network']} {stage.name}"
        quiet = self.group.rank > 0 or None
        return tqdm(range(done, stage.steps), label, stage.steps, initial=done, disable=quiet, leave=False)

    def _unfreeze(self, stage: Stage) -> list[nn.Parameter]:
        self.network.eval().requires_grad_(False)
        for part in self._parts(stage):
            part.train(not self.fine_tuning).requires_grad_(True)
        return [parameter for parameter in self.network.parameters() if parameter.requires_grad]

    def _parts(self, stage: Stage) -> Iterator[nn.Module]:
        return (part for name, part in self.network.named_children() if name in stage.parts)

    def _batch(self, clips: Clips, stage: Stage, *seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        torch.manual_seed(int(rng.integers(2**63)))
        with self._waiting():
            return clips.batch(rng, stage.draw, stage.batch, self.group.device)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.waited += time.monotonic() - began

    def _look(self, stage: Stage, step: int, held: Clips, recent: list[Figures]) -> dict[str, float]:
        """Note the figures on the latest batches, and on held-out ones that are the same each time."""
        if self.group.rank:
            return {}
        objective = _Objective(self.network.eval(), stage)
        with torch.no_grad():
            count = min(_HELD_OUT_BATCHES, math.ceil(stage.steps / 10))
            unseen = _means([objective(self._batch(held, stage, 0, 0, n)) for n in range(count)])
        self._unfreeze(stage)
        self.checkpoint.history.append(
            {"stage": stage.name, "step": step, "learnt": _means(recent), "held out": unseen}
        )
        return unseen


def _means(batches: list[Figures]) -> dict[str, float]:
    values = defaultdict(list)
    for figures in batches:
        for name, value in figures.items():
            values[name].append(float(value))
    return {name: float(np.mean(each)) for name, each in values.items()}
