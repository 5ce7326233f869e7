"""Starts the stack: ros2 launch endo_pose_nav navigation.launch.py airway:=MESH

An installed `ros2` runs this under the system's Python, whatever venv is active. So it imports only the standard
library and ROS, and leaves all else to prepare_launch, which runs in the venv as the nodes do.
"""

import json
import subprocess
from functools import partial
from pathlib import Path

from ament_index_python import get_package_prefix
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger, launch_config
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

PACKAGE = "endo_pose_nav"
ARGUMENTS = {
    "airway": ("", "The patient's airway, a mesh or a mask. It overrides airway.path in params_file."),
    "params_file": ("", "Settings, as in config/navigation.yaml."),
    "network": ("host", "host keeps the nodes' traffic on this host; lan opens it to the network."),
    "bag": ("", "A bag to play in place of the drivers."),
    "rate": ("1.0", "The bag's speed, as a multiple of the recorded one."),
    "loop": ("false", "Whether to play the bag again and again."),
    "exit_with_bag": ("false", "Whether the launch ends when the bag does."),
    "record": ("", "A new folder in which to record a bag."),
    "rviz": ("false", "Whether to start RViz."),
    "namespace": ("", "For the nodes and their navigation/ topics."),
    "inference": ("true", "Whether to start the inference node here. With network:=lan it may run on another host."),
    "autostart": ("true", "Whether the nodes configure and activate themselves."),
    "use_sim_time": ("false", "Whether to follow /clock. With bag:=, the player then publishes it."),
}


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_nodes)])


def _nodes(context):
    """An exception is the only way to make `ros2 launch` end with a status other than zero."""
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    program = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "prepare_launch")
    command = [program, json.dumps(given), launch_config.log_dir]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    notes = done.stderr.strip().splitlines()
    if done.returncode:
        raise RuntimeError((notes or [f"{program} was stopped."])[-1].removeprefix("error: "))
    for note in notes:
        get_logger(PACKAGE).warning(note)
    answer = json.loads(done.stdout.splitlines()[-1])
    common = {"namespace": given["namespace"] or None, "output": "screen", "additional_env": answer["environment"]}
    return [Node(**each["node"], on_exit=partial(_on_exit, each), **common) for each in answer["nodes"]]


def _on_exit(program, event, context):
    if context.is_shutdown:
        return None
    if event.returncode and program["is_essential"]:
        raise RuntimeError(f"{event.process_name} failed; its error above says why.")
    return Shutdown(reason="The bag has ended.") if program["is_last"] else None
