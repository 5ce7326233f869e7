"""`train`: from a user's options to weights."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import torch
from pydantic import ValidationError

from endo_pose_nav.networks.weights import DESIGNS, KINDS, NAMES, Network, fingerprint, load_weights, save_weights
from endo_pose_nav.support.errors import NavError, listing
from endo_pose_nav.training import recipes
from endo_pose_nav.training.checkpoints import Checkpoint
from endo_pose_nav.training.curves import outcome
from endo_pose_nav.training.loop import Run
from endo_pose_nav.training.process_group import ProcessGroup
from endo_pose_nav.training.recipes import Recipe, Tuning
from endo_pose_nav.training.sources import Source


@dataclass(frozen=True)
class Options:
    """What is None follows from the data."""

    out: Path
    networks: tuple[str, ...]
    recipe: Recipe | None
    start: str | None  # nothing, shipped, or a folder of weights
    steps: int | None
    seed: int
    settings: dict[str, Any]  # of the designs and of the recipe


def train(options: Options, source: Source, group: ProcessGroup) -> Iterator[str]:
    """Write NETWORK.safetensors for each network, with a checkpoint and curves. Yields what to tell the user."""
    if options.out.exists() and not options.out.is_dir():
        raise NavError(f"The output {options.out} is a file. Name a folder.")
    jobs = [_Job(KINDS[name], options, source, group) for name in options.networks]  # all are checked before any starts
    torch.set_flush_denormal(True)  # tiny gradients would otherwise slow a CPU severalfold
    known = {*Tuning.model_fields, *(name for job in jobs for name in type(job.network.design).model_fields)}
    if unknown := options.settings.keys() - known:
        raise NavError(
            f"{' and '.join(options.networks)} has no setting {listing(unknown)}. There are {listing(known, 20)}."
        )
    for job in jobs:
        yield from job.run()


class _Job(Generic[Network]):
    def __init__(self, kind: type[Network], options: Options, source: Source, group: ProcessGroup) -> None:
        self._name, self._options, self._source, self._group = NAMES[kind], options, source, group
        recipe = options.recipe or ("supervised" if source.has_truth else "self-supervised")
        if recipe == "supervised" and not source.has_truth:
            raise NavError(f"{source.name} has no true depth or pose, so only the self-supervised recipe can use it.")
        start = options.start or ("shipped" if source.is_one_patient else "nothing")
        self._fine_tuning = start != "nothing"
        self.network: Network = self._starting(kind, start, recipe)
        self._tuning = _validated(Tuning, options.settings)
        self._stages = recipes.stages(self.network, recipe, self._tuning, options.steps, fine_tuning=self._fine_tuning)
        plan = {
            "network": self._name,
            "design": self.network.design.model_dump(),
            "recipe": recipe,
            "start": f"weights {fingerprint(self.network)}" if self._fine_tuning else start,
            "data": source.description,
            "steps": {stage.name: stage.steps for stage in self._stages},
            "settings": self._tuning.model_dump(exclude_defaults=True),
            "seed": options.seed,
        }
        self._weights = options.out / f"{self._name}.safetensors"
        self._path = options.out / f"{self._name}.checkpoint"
        self._checkpoint = group.from_leader(lambda: self._resumed(plan))

    def _starting(self, kind: type[Network], start: str, recipe: Recipe) -> Network:
        design, settings = DESIGNS[kind], self._options.settings
        if start == "nothing":
            torch.manual_seed(self._options.seed)
            return kind(_validated(design, {"head": "flow" if recipe == "supervised" else "regression"} | settings))
        network = load_weights(kind, None if start == "shipped" else Path(start))
        for key, found in network.design:
            if settings.get(key, found) != found:
                raise NavError(
                    f"The {self._name} weights to start from ({start}) have {key} {found}, not {settings[key]}. "
                    "Another design must be trained with --from nothing."
                )
        return network

    def _resumed(self, plan: dict[str, Any]) -> Checkpoint:
        for result in (self._weights, self._weights.with_suffix(".html")):
            if result.exists() and not self._path.exists():
                raise NavError(f"{result} exists, and would be replaced. Name another folder.")
        return Checkpoint.resumed(self._path, plan)

    def run(self) -> Iterator[str]:
        """Train what is left to train."""
        pixels, stride, checkpoint = self.network.design.side, self._tuning.stride, self._checkpoint
        if checkpoint.done:
            yield f"{self._name}: going on from step {checkpoint.done}"
        self._options.out.mkdir(parents=True, exist_ok=True)
        run = Run(self.network, checkpoint, self._path, self._options.seed, self._group, self._fine_tuning)
        began = time.monotonic()
        run.through(self._stages, lambda stage: self._source.clips(pixels, stride, with_truth=stage.needs_truth))
        if self._group.rank == 0:
            save_weights(self.network, self._weights, checkpoint.plan)
            yield from (f"{self._name} {line}" for line in outcome(checkpoint.history))
            took = time.monotonic() - began
            yield f"{self._name}: the optimiser was busy for {1 - run.waited / took:.0%} of {took:.0f} s"
            yield f"Weights: {self._weights}. Curves: {self._weights.with_suffix('.html')}"


def _validated(model: Any, settings: dict[str, Any]) -> Any:
    try:
        return model(**{key: value for key, value in settings.items() if key in model.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise NavError(f"Bad setting {first['loc'][0]}={first['input']!r}: {first['msg']}.") from None
