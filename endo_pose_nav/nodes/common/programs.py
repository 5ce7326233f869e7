"""The stack's processes and their environment, for both the launch file and the demo."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory

from endo_pose_nav.config.settings import DEFAULTS, Config, dotted
from endo_pose_nav.support.errors import NavError

PACKAGE = "endo_pose_nav"
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


@dataclass(frozen=True)
class Program:
    """An executable, which is also its module in this package and its node's name."""

    name: str
    parameters: Mapping[str, Any]
    essential: bool  # whether the stack is pointless once it has failed

    @property
    def ros_arguments(self) -> list[str]:
        """The parameters, as they follow `--ros-args`. JSON is YAML that keeps text as text."""
        pairs = (("-p", f"{key}:={json.dumps(value, ensure_ascii=False)}") for key, value in self.parameters.items())
        return [word for pair in pairs for word in pair]


def programs(
    config: Config,
    bag: str = "",
    record: str = "",
    *,
    use_sim_time: bool = False,
    autostart: bool = True,
    rate: float = 1.0,
    loop: bool = False,
) -> list[Program]:
    """The three nodes, with a recorder and a player if they are asked for."""
    values = dotted(config.model_dump()).items()
    settings = {key: value for key, value in values if value not in (DEFAULTS[key], [])}  # ROS takes no empty list
    settings["use_sim_time"] = use_sim_time
    node = settings | {"autostart": autostart}
    stack = [Program("renderer", node, essential=False), Program("localizer", node, essential=True)]
    if config.cues.need_networks:
        stack.append(Program("inference", node, essential=False))
    if record:
        stack.append(Program("record", settings | {"bag": record}, essential=True))
    if bag:
        listeners = "localizer record" if record else "localizer"
        waits = {"wait_for": listeners, "wait_for_inference": config.cues.need_networks and autostart}
        stack.append(Program("play", settings | {"bag": bag, "rate": rate, "loop": loop} | waits, essential=True))
    return stack


def playing_rate(given: Any) -> float:
    """A bag's, which must be one."""
    with suppress(TypeError, ValueError):
        if 0.01 <= (rate := float(given)) <= 100:
            return rate
    raise NavError(f"The rate is {given!r}, but must be a number from 0.01 to 100, such as 0.5 for half speed.")


def shared_file(*parts: str) -> Path:
    """A file in the package's share folder."""
    return Path(get_package_share_directory(PACKAGE), *parts)


def apply_transport_profile() -> None:
    """Give Fast DDS room for video frames, unless the user has a profile. Call it before ROS starts."""
    if not any(map(os.environ.get, PROFILE_VARIABLES)) and not Path("DEFAULT_FASTRTPS_PROFILES.xml").exists():
        os.environ.update(dict.fromkeys(PROFILE_VARIABLES, str(shared_file("config", "fastdds.xml"))))
