"""Starts the stack: ros2 launch endo_pose_nav navigation.launch.py airway:=MESH"""

from pathlib import Path

import yaml
from ament_index_python import get_packages_with_prefixes
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.logging import launch_config
from launch.substitutions import LaunchConfiguration
from launch.utilities.type_utils import coerce_to_type
from launch_ros.actions import Node

from endo_pose_nav.config.sources import load_config
from endo_pose_nav.io.bags import read_bag, refuse_existing_bag
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.nodes.common.isolation import this_host_only
from endo_pose_nav.nodes.common.programs import PACKAGE, programs, shared_file
from endo_pose_nav.support.errors import NavError

ARGUMENTS = {
    "airway": ("", "The patient's airway, a mesh or a mask. It overrides airway.path in params_file."),
    "params_file": ("", "Settings, as in config/navigation.yaml."),
    "bag": ("", "A bag to play once, in place of the drivers, on this host only."),
    "record": ("", "A new folder in which to record a bag."),
    "rviz": ("false", "Whether to start RViz."),
    "namespace": ("", "For the nodes and their navigation/ topics."),
    "inference": ("true", "Whether to start the inference node here. It may run on another host."),
    "autostart": ("true", "Whether the nodes configure and activate themselves."),
    "use_sim_time": ("false", "Whether to follow /clock. With bag:=, the player then publishes it."),
}


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=value, description=text) for name, (value, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_nodes)])


def _nodes(context):
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    airway, params_file, bag, record = (
        given[name] and str(Path(given[name]).expanduser().absolute())
        for name in ("airway", "params_file", "bag", "record")
    )
    rviz, use_sim_time, autostart, inference = (
        coerce_to_type(given[name], bool) for name in ("rviz", "use_sim_time", "autostart", "inference")
    )
    flags = {"airway.path": airway} if airway else {}
    config = load_config(Path(params_file) if params_file else None, flags=flags, namespace=given["namespace"])

    # What is wrong is found before any process starts, so that none is left behind and the error stands alone.
    config.airway.file()
    if bag:
        with read_bag(Path(bag)) as opened:
            input_topics(opened, config)
    if record:
        refuse_existing_bag(Path(record))
    if rviz and "rviz2" not in get_packages_with_prefixes():
        raise NavError("rviz:=true needs the package rviz2, which is not installed.")

    # A patient's recorded video and old poses are not for the network, where a robot may listen.
    common = {
        "namespace": given["namespace"] or None,
        "output": "screen",
        "additional_env": this_host_only() if bag else {},
    }
    nodes = [
        Node(
            package=PACKAGE,
            executable=program.name,
            ros_arguments=program.ros_arguments,
            on_exit=_fail_with_it if program.essential else None,
            **common,
        )
        for program in programs(config, bag, record, use_sim_time=use_sim_time, autostart=autostart)
        if inference or program.name != "inference"
    ]
    if rviz:
        arguments, parameters = ["-d", _rviz_file(config.frames.prefixed())], [{"use_sim_time": use_sim_time}]
        nodes.append(Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=parameters, **common))
    return nodes


def _rviz_file(frames):
    """A copy of our RViz configuration with the frames' names in force, among the launch's logs."""
    layout = yaml.safe_load(shared_file("config", "navigation.rviz").read_text())
    layout["Visualization Manager"]["Global Options"]["Fixed Frame"] = frames.ct
    layout["Visualization Manager"]["Views"]["Current"]["Target Frame"] = frames.refined
    path = Path(launch_config.log_dir, "navigation.rviz")
    path.write_text(yaml.safe_dump(layout, sort_keys=False))
    return str(path)


def _fail_with_it(event, context):
    """An exception is the only way to make `ros2 launch` end with a status other than zero."""
    if event.returncode and not context.is_shutdown:
        raise NavError(f"{event.process_name} failed; its error above says why.")
