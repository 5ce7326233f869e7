"""What can be chosen about each network. A weights file carries its design, so it is never guessed."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field


class Trunk(NamedTuple):
    """A ResNet and the decoder that follows it."""

    widths: tuple[int, ...]  # of the stem and of the four stages
    blocks: tuple[int, ...]  # in each stage
    decoder: tuple[int, ...]  # from the coarsest level to the finest; each level doubles the resolution
    stem: int = 7  # kernel
    bottlenecks: bool = False
    elu: bool = False  # in the decoder; ReLU is much cheaper on a CPU


class Size(NamedTuple):
    """Every width of one size."""

    prism_pixels: int
    daapnet_pixels: int
    lum: Trunk
    prism_depth: Trunk
    daapnet_depth: Trunk
    pose: Trunk
    pose_head: int
    edge_widths: tuple[int, ...]
    edge_layers: tuple[int, ...]
    attention_width: int
    attention_pixels: int | None  # None for those of the picture


_RESNET18 = Trunk((64, 64, 128, 256, 512), (2, 2, 2, 2), (256, 128, 64, 32, 16), elu=True)
_SLIM = Trunk((8, 8, 16, 24, 32), (1, 1, 1, 1), (24, 16, 8, 8), 3)
SIZES = {
    "paper": Size(
        prism_pixels=288,
        daapnet_pixels=480,
        lum=_RESNET18,
        prism_depth=_RESNET18,
        daapnet_depth=_RESNET18,
        pose=_RESNET18._replace(decoder=(256, 128)),
        pose_head=256,
        edge_widths=(32, 64, 128, 256, 512, 512, 256),
        edge_layers=(2, 3, 3, 3),
        attention_width=16,
        attention_pixels=None,
    ),
    "compact": Size(
        prism_pixels=96,
        daapnet_pixels=96,
        lum=_SLIM,
        prism_depth=Trunk((16, 24, 40, 64, 96), (1, 1, 1, 1), (64, 40, 24, 16), 5),
        daapnet_depth=_SLIM._replace(decoder=(24, 16, 8)),
        pose=Trunk((8, 16, 40, 80, 112), (1, 1, 1, 1), (80, 48), 5),
        pose_head=96,
        edge_widths=(8, 8, 8, 16, 16, 16, 16),
        edge_layers=(1, 1, 1, 1),
        attention_width=8,
        attention_pixels=21,
    ),
}

Priors = Literal["none", "luminance", "edges", "both"]


class Design(BaseModel):
    """What both networks share."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    size: Literal["compact", "paper"] = "compact"
    encoder: Literal["resnet18", "resnet50"] = "resnet18"
    head: Literal["flow", "regression"] = "regression"  # of PoseNet; the papers have regression
    pixels: Annotated[int, Field(ge=64, le=1024, multiple_of=32)] | None = None  # in place of the size's

    @property
    def widths(self) -> Size:
        """The size's widths, with the chosen encoder in DepthNet and PoseNet."""
        size = SIZES[self.size]
        if self.encoder == "resnet18":
            return size
        names = "prism_depth", "daapnet_depth", "pose"
        return size._replace(**{n: getattr(size, n)._replace(blocks=(3, 4, 6, 3), bottlenecks=True) for n in names})


class PrismDesign(Design):
    """Which priors go to which network. The paper's best routing is the default."""

    depth_priors: Priors = "luminance"
    pose_priors: Priors = "edges"

    @property
    def side(self) -> int:
        """The side of the square that it sees."""
        return self.pixels or self.widths.prism_pixels


class DaapnetDesign(Design):
    """The switches of the paper's Tables 3 and 5. The other two are parts of the attention module, and go with it."""

    attention: bool = True
    uncertainty: bool = True
    scale: Literal["z", "xyz", "none"] = "z"

    @property
    def side(self) -> int:
        """The side of the square that it sees."""
        return self.pixels or self.widths.daapnet_pixels
