"""The stages in which each network is trained."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from endo_pose_nav.networks.daapnet import Daapnet
from endo_pose_nav.networks.prism import Prism
from endo_pose_nav.training import self_supervised, supervised
from endo_pose_nav.training.clips import Batch, Draw
from endo_pose_nav.training.losses import Figures
from endo_pose_nav.training.self_supervised import Terms

Recipe = Literal["supervised", "self-supervised"]


class Tuning(BaseModel):
    """The settings of a recipe. What is None is as the recipe has it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    batch: Annotated[int, Field(ge=2)] | None = None  # for each process
    rate: PositiveFloat | None = None
    smoothness: NonNegativeFloat | None = None
    consistency: NonNegativeFloat | None = None
    edge_weight: NonNegativeFloat | None = None
    anchor: NonNegativeFloat | None = None
    relight: bool | None = None
    stride: PositiveInt | None = None  # frames between those of a clip; by default chosen by how much the picture moves


class Stage(NamedTuple):
    """Some parts learn, and the rest is frozen."""

    name: str
    parts: tuple[str, ...]
    objective: Callable[[Any, Batch], Figures]
    draw: Draw
    steps: int
    batch: int = 16
    rate: float = 0.005
    optimiser: Literal["muon", "adam"] = "muon"
    needs_truth: bool = True
    is_prior: bool = False  # learnt once, and kept in fine-tuning

    def rate_share(self, step: int) -> float:
        """Muon warms up, holds and fades. The papers' Adam drops to a tenth after three quarters."""
        if self.optimiser == "adam":
            return 1.0 if step < 0.75 * self.steps else 0.1
        return min((step + 1) / min(50, self.steps / 10), 1, (self.steps - step) / (0.75 * self.steps))


def stages(
    network: Prism | Daapnet, recipe: Recipe, tuning: Tuning, steps: int | None, *, fine_tuning: bool
) -> list[Stage]:
    """In order. `steps` are shared out in proportion to the stages' full lengths."""
    if recipe == "supervised":
        found = _SUPERVISED_PRISM if isinstance(network, Prism) else _SUPERVISED_DAAPNET
    else:
        terms = _CAUTIOUS if fine_tuning else _AS_PUBLISHED[type(network)]
        terms = terms._replace(**tuning.model_dump(include=set(Terms._fields), exclude_none=True))
        start = copy.deepcopy(network).eval().requires_grad_(False)
        found = _prism_paper(start, terms) if isinstance(start, Prism) else _daapnet_paper(start, terms)
    if fine_tuning:
        usual_steps, rate = _FINE_TUNING[recipe]
        found, steps = [stage._replace(rate=rate) for stage in found if not stage.is_prior], steps or usual_steps
    share = steps / sum(stage.steps for stage in found) if steps else 1
    changes: dict[str, Any] = tuning.model_dump(include={"batch", "rate"}, exclude_none=True)
    return [stage._replace(steps=max(1, round(stage.steps * share)), **changes) for stage in found]


_AS_PUBLISHED = {Prism: Terms(0.1, edge_weight=1.0), Daapnet: Terms(0.001, consistency=0.1)}
# From trained weights, the published losses would undo what the simulator has taught.
_CAUTIOUS = Terms(0.001, edge_weight=0.03, consistency=0.1, anchor=0.5, relight=True)
_FINE_TUNING = {"supervised": (500, 0.0008), "self-supervised": (200, 2e-5)}  # steps and rate
_SUPERVISED_PRISM = [
    Stage("luminance", ("lum_net",), supervised.shading, "frame", 1200, is_prior=True),
    Stage("edges", ("edge_net",), supervised.edges, "frame", 500, is_prior=True),
    Stage("depth", ("depth_net",), supervised.depth, "frame", 20_000),
    Stage("pose", ("pose_net",), supervised.step, "two frames", 4000),
]
_SUPERVISED_DAAPNET = [
    Stage("depth", ("depth_net",), supervised.depth, "frame or view", 1500, is_prior=True),
    Stage("pose", ("attention", "scale_head", "pose_net"), supervised.offset, "view and frame", 18_000),
]


def _prism_paper(start: Prism, terms: Terms) -> list[Stage]:
    """The paper's 20 epochs of 16,976 frames. EdgeNet learns from labels, so its stage needs simulated clips."""
    third = partial(self_supervised.prism_views, terms=terms, start=start)
    second = partial(third, terms=terms._replace(edge_weight=0))
    stage = partial(Stage, steps=28_300, batch=12, rate=1e-4, optimiser="adam", needs_truth=False)
    return [
        stage("luminance", ("lum_net",), self_supervised.decomposition, "frame", is_prior=True),
        stage("edges", ("edge_net",), supervised.edges, "frame", is_prior=True, needs_truth=True),
        stage("joint", ("depth_net", "pose_net"), second, "three frames"),
        stage("refine", ("pose_net",), third, "three frames"),
    ]


def _daapnet_paper(start: Daapnet, terms: Terms) -> list[Stage]:
    """The paper's 20 epochs of 3,942 frames."""
    objective = partial(self_supervised.daapnet_views, terms=terms, start=start)
    parts = "depth_net", "attention", "scale_head", "pose_net"
    return [Stage("joint", parts, objective, "three frames", 9900, 8, 1e-5, "adam", needs_truth=False)]
