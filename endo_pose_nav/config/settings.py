"""One typed configuration for YAML files, `--set` and ROS parameters, under the same dotted names.

config/navigation.yaml explains every key but those of `parameters`.
"""

import difflib
import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, ValidationError, model_validator

from endo_pose_nav.config.group import Group
from endo_pose_nav.config.parameters import EstimatorParameters
from endo_pose_nav.geometry.poses import MM, is_pose
from endo_pose_nav.support.errors import NavError, existing


def _pose_row(row: list[float]) -> list[float]:
    if row and (len(row) != 7 or not is_pose(row)):
        raise ValueError("expected [x, y, z, qx, qy, qz, qw]: metres and a unit quaternion, or [] for none")
    return row


def _point_or_nothing(row: list[float]) -> list[float]:
    if len(row) not in (0, 3):
        raise ValueError("expected [x, y, z] in millimetres, or [] for none")
    return row


def _as_text(value: Any) -> Any:
    """YAML and ROS make a number of `16`, a list of `[1, 2]`, and None of nothing."""
    if value is None:
        return ""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value) if type(value) is int else value


_PoseRow = Annotated[list[float], AfterValidator(_pose_row)]
_Text = Annotated[str, BeforeValidator(_as_text)]
_Prefix = Annotated[str, AfterValidator(lambda name: name.lstrip("/"))]  # tf2 drops a leading slash too
_Name = Annotated[_Prefix, Field(min_length=1)]
_Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
_Spread = Annotated[float, Field(ge=1e-6, le=1000)]
_Rate = Annotated[float, Field(ge=0.001, le=1000)]

RECTIFIED = r"(\b|_)(rect|rectified|undist|undistorted)(\b|_)"  # in a topic's name
TARGET = "guidance.target_mm"  # the one setting that changes while a node is active
REGISTRATION = "transforms.ct_from_tracker"
# What holds for one airway only, and the setting that says for which.
TIES = {REGISTRATION: "transforms.airway_hash", TARGET: "guidance.airway_hash"}


class AirwayConfig(Group):
    """The patient's airway."""

    path: str = ""
    units: Literal["mm", "m"] = "mm"
    space: Literal["auto", "LPS", "RAS"] = "auto"
    segments: _Text = ""
    wall_offset_mm: Annotated[float, Field(ge=-1, le=1)] = 0.25

    def file(self) -> Path:
        """The path, which must be set and must exist."""
        if not self.path:
            raise NavError("No airway is set. Name a mesh or a mask with --airway, airway:= or airway.path.")
        return existing(Path(self.path).expanduser(), "airway", folder_too=True)


class CameraConfig(Group):
    """The scope's camera."""

    calibration_file: str = ""
    calibration: str = ""
    rectified: bool | Literal["auto"] = "auto"
    bits: Annotated[int, Field(ge=0, le=16)] = 0
    mirrored: bool = False
    quarter_turns: Annotated[int, Field(ge=0, le=3)] = 0

    @property
    def is_calibrated(self) -> bool:
        """Whether the settings give a calibration, which then stands in for CameraInfo."""
        return bool(self.calibration_file or self.calibration)


class TopicsConfig(Group):
    """Where the inputs come from."""

    image: _Topic = "/endoscope/image_raw"
    camera_info: _Topic = "/endoscope/camera_info"
    tracker: _Topic = "/em_tracker/pose"


class FramesConfig(Group):
    """Names of tf frames."""

    prefix: _Prefix = ""
    ct: _Name = "ct"
    tracker: _Name = "em_tracker"
    sensor: _Name = "em_sensor"
    camera: _Name = "endoscope_optical"
    refined: _Name = "endoscope_refined"
    ct_refined: _Name = "ct_refined"

    @model_validator(mode="after")
    def _ours_are_new(self) -> "FramesConfig":
        if len({self.refined, self.ct_refined} - {self.ct, self.tracker, self.sensor, self.camera}) < 2:
            raise ValueError("refined and ct_refined are broadcast, so each needs a name that no other frame has")
        return self

    def prefixed(self) -> "FramesConfig":
        """The names as they stand in tf."""
        return FramesConfig(**{key: self.prefix + name for key, name in self if key != "prefix"})


class TransformsConfig(Group):
    """Transforms that are used in place of tf's."""

    ct_from_tracker: _PoseRow | None = None
    sensor_from_camera: _PoseRow | None = None
    airway_hash: _Text = ""

    @property
    def rows(self) -> dict[str, list[float] | None]:
        """The two transforms, by name."""
        return {"ct_from_tracker": self.ct_from_tracker, "sensor_from_camera": self.sensor_from_camera}


class TrackerConfig(Group):
    """What the tracker sends, and how wrong it may be once registered: standard deviations for each axis."""

    units: Literal["m", "mm"] = "m"
    measures_roll: bool = True
    lag_s: Annotated[float, Field(ge=-1, le=1)] = 0.0
    error_mm: _Spread = 9.0
    error_deg: _Spread = 6.0
    noise_mm: _Spread = 0.15
    noise_deg: _Spread = 0.2

    @property
    def unit(self) -> float:
        """Of its positions, in metres."""
        return MM if self.units == "mm" else 1.0


class AlignConfig(Group):
    """Dense alignment."""

    enabled: bool = True
    grid: Annotated[int, Field(ge=32, le=192)] = 56


class CuesConfig(Group):
    """Which evidence is used."""

    shading: bool = True
    depth: bool = True
    daapnet: bool = True

    @property
    def need_networks(self) -> bool:
        """Whether any comes from PRISM or DaAPNet."""
        return self.depth or self.daapnet


class NetworksConfig(Group):
    """PRISM and DaAPNet."""

    weights: str = ""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    depth_rate_hz: _Rate = 5.0
    timeout_s: Annotated[float, Field(gt=0, le=1000)] = 0.15


class GuidanceConfig(Group):
    """The target, and the scope that is to reach it."""

    target_mm: Annotated[list[float], AfterValidator(_point_or_nothing)] | None = None
    airway_hash: _Text = ""
    scope_diameter_mm: Annotated[float, Field(gt=0, le=20)] = 3.5
    lookahead_mm: Annotated[float, Field(ge=2, le=50)] = 10.0
    camera_from_channel: _PoseRow | None = None


class LimitsConfig(Group):
    """When the state stops being `tracking`, and when it is `lost`."""

    bound_mm: PositiveFloat = 30.0
    confirmation_age_s: PositiveFloat = 0.35
    tracker_age_s: PositiveFloat = 2.0
    video_age_s: PositiveFloat = 5.0


class OutputConfig(Group):
    """What the live nodes publish."""

    broadcast_tf: bool = True
    view_size: Annotated[int, Field(ge=32, le=1024)] = 200
    view_rate_hz: _Rate = 10.0


class Config(Group):
    """Every setting."""

    airway: AirwayConfig = AirwayConfig()
    camera: CameraConfig = CameraConfig()
    topics: TopicsConfig = TopicsConfig()
    frames: FramesConfig = FramesConfig()
    transforms: TransformsConfig = TransformsConfig()
    tracker: TrackerConfig = TrackerConfig()
    align: AlignConfig = AlignConfig()
    cues: CuesConfig = CuesConfig()
    networks: NetworksConfig = NetworksConfig()
    guidance: GuidanceConfig = GuidanceConfig()
    limits: LimitsConfig = LimitsConfig()
    output: OutputConfig = OutputConfig()
    estimator: EstimatorParameters = EstimatorParameters()
    single_frame: bool = False

    def changed(self, values: Mapping[str, Any]) -> "Config":
        """With other values under some dotted or nested keys."""
        return build_config(overridden(dotted(self.model_dump()), dotted(values)))

    @property
    def video_is_rectified(self) -> bool:
        """As it is set, or as the topic's name says by ROS's convention."""
        setting = self.camera.rectified
        return bool(re.search(RECTIFIED, self.topics.image, re.IGNORECASE)) if setting == "auto" else setting

    def tied_to(self, airway_hash: str) -> "Config":
        """With its registration and its target marked as that airway's, unless they are marked already."""
        values = dotted(self.model_dump())
        return self.changed({tie: values[tie] or airway_hash for key, tie in TIES.items() if values[key]})

    def to_yaml(self) -> str:
        """Text that `load_config` reads back."""
        return "# The settings in force, as endo-pose-nav wrote them.\n" + yaml.safe_dump(
            self.model_dump(), sort_keys=False, allow_unicode=True
        )


def dotted(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `dotted`."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *groups, name = key.split(".")
        reduce(lambda parent, group: parent.setdefault(group, {}), groups, tree)[name] = value
    return tree


DEFAULTS = dotted(Config().model_dump())
GROUPS = {key.rpartition(".")[0] for key in DEFAULTS} - {""}


def overridden(values: Mapping[str, Any], newer: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted settings with newer ones in their place. A new registration or target is not tied to the old's airway."""
    return {**values, **{tie: "" for key, tie in TIES.items() if key in newer}, **newer}


def refuse_other_airway(key: str, tied_to: str, airway_hash: str) -> None:
    """For the value of one of the `TIES`."""
    if tied_to not in ("", airway_hash):
        what = "target" if key == TARGET else "registration"
        raise NavError(
            f"The {what} in {key} belongs to the airway with the hash {tied_to}, but this airway's is {airway_hash}. "
            f"Give this patient's {what}, or, if both airways are from one scan, empty {TIES[key]}."
        )


def build_config(values: Mapping[str, Any]) -> Config:
    """The defaults, with values under dotted keys in their place."""
    for key, value in values.items():
        if key in GROUPS:
            raise NavError(f"The group {key} must hold `key: value` pairs, with the space, but holds {value!r}.")
        if key not in DEFAULTS:
            nearest = difflib.get_close_matches(key[:200], DEFAULTS, n=3, cutoff=0)
            raise NavError(f"Unknown setting {key!r}. The nearest are {', '.join(nearest)}.")
    try:
        return Config(**nested(values))
    except ValidationError as error:
        first = error.errors()[0]
        raise NavError(f"Bad setting {'.'.join(map(str, first['loc']))}={first['input']!r}: {first['msg']}.") from None
