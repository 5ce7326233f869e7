"""Checks the launch's arguments, and says which processes to start.

The launch file runs under ROS's own interpreter, which may have none of our libraries.
So it leaves that work to this program.
"""

import json
import logging
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from ament_index_python import get_packages_with_prefixes

from endo_pose_nav.config.settings import Config, FramesConfig
from endo_pose_nav.config.sources import load_config
from endo_pose_nav.io.bag_writer import refuse_existing_bag
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import configured_camera
from endo_pose_nav.io.recorded import recorded_settings
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.nodes.common.isolation import this_host_only
from endo_pose_nav.nodes.common.programs import PACKAGE, playing_rate, programs, shared_file
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.process import exit_on_user_error

_PATHS = "airway", "params_file", "bag", "record"
_SWITCHES = "rviz", "use_sim_time", "autostart", "inference", "loop", "exit_with_bag"
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def prepare_launch(arguments: dict[str, str], log_folder: Path) -> dict[str, Any]:
    """What is wrong is found before any process starts, so that none is left behind and the error stands alone."""
    given = _parsed(arguments)
    environment = this_host_only() if given["network"] == "host" else {}
    config, bag, record = _configuration(given), given["bag"], given["record"]
    if record:
        refuse_existing_bag(Path(record))
    options = {name: given[name] for name in ("use_sim_time", "autostart", "rate", "loop")}
    nodes = [
        {
            "node": {"package": PACKAGE, "executable": program.name, "ros_arguments": program.ros_arguments},
            "is_essential": program.essential,
            "is_last": program.name == "play" and given["exit_with_bag"],
        }
        for program in programs(config, bag, record, **options)
        if given["inference"] or program.name != "inference"
    ]
    if given["rviz"]:
        if "rviz2" not in get_packages_with_prefixes():
            raise NavError("rviz:=true needs the package rviz2, which is not installed.")
        rviz = {
            "package": "rviz2",
            "executable": "rviz2",
            "arguments": ["-d", _rviz_file(config.frames.prefixed(), log_folder)],
            "parameters": [{"use_sim_time": given["use_sim_time"]}],
        }
        nodes.append({"node": rviz, "is_essential": False, "is_last": False})
    return {"environment": environment, "nodes": nodes}


def _parsed(arguments: dict[str, str]) -> dict[str, Any]:
    given: dict[str, Any] = {**arguments, "rate": playing_rate(arguments["rate"])}
    given |= {name: str(Path(arguments[name]).expanduser().absolute()) for name in _PATHS if arguments[name]}
    for name in _SWITCHES:
        if (truth := _TRUTHS.get(arguments[name].strip().lower())) is None:
            raise NavError(f"{name}:= takes true or false, but got {arguments[name]!r}.")
        given[name] = truth
    if given["network"] not in ("host", "lan"):
        raise NavError(f"network:= takes host or lan, but got {given['network']!r}.")
    if not given["bag"] and (given["rate"] != 1 or given["loop"] or given["exit_with_bag"]):
        raise NavError("rate:=, loop:= and exit_with_bag:= are for a bag. Name one with bag:=.")
    if given["loop"] and given["exit_with_bag"]:
        raise NavError("With loop:=true the bag never ends. Leave out that, or exit_with_bag:=true.")
    return given


def _configuration(given: dict[str, Any]) -> Config:
    file = Path(given["params_file"]) if given["params_file"] else None
    flags = {"airway.path": given["airway"]} if given["airway"] else {}
    load = partial(load_config, file, flags=flags, namespace=given["namespace"])
    with ExitStack() as stack:
        bag = given["bag"] and stack.enter_context(read_bag(Path(given["bag"])))
        config = load(recorded=partial(recorded_settings, bag)) if bag else load()
        config.airway.file()
        configured_camera(config)
        if bag:
            input_topics(bag, config)
    return config


def _rviz_file(frames: FramesConfig, folder: Path) -> str:
    """A copy of our RViz configuration with the frames' names in force."""
    layout = yaml.safe_load(shared_file("config", "navigation.rviz").read_text())
    layout["Visualization Manager"]["Global Options"]["Fixed Frame"] = frames.ct
    layout["Visualization Manager"]["Views"]["Current"]["Target Frame"] = frames.refined
    (path := folder / "navigation.rviz").write_text(yaml.safe_dump(layout, sort_keys=False))
    return str(path)


def main() -> None:
    """The arguments are the launch's as JSON, and the folder of its logs. The answer is the last line printed."""
    logging.basicConfig(format="%(message)s")
    with exit_on_user_error():
        print(json.dumps(prepare_launch(json.loads(sys.argv[1]), Path(sys.argv[2]))))


if __name__ == "__main__":
    main()
