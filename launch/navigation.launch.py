"""Starts the stack: ros2 launch endo_pose_nav navigation.launch.py airway:=MESH"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch.utilities.type_utils import coerce_to_type
from launch_ros.actions import Node

from endo_pose_nav.config import load_config
from endo_pose_nav.errors import NavError, existing
from endo_pose_nav.nodes.programs import PACKAGE, programs, shared_file
from endo_pose_nav.recording.bags import refuse_existing_bag

ARGUMENTS = {
    "airway": ("", "The patient's airway, a mesh or a mask. It overrides airway.path in params_file."),
    "params_file": ("", "Settings, as in config/navigation.yaml."),
    "bag": ("", "A bag to play once, in place of the drivers."),
    "record": ("", "A new folder in which to record a bag."),
    "rviz": ("false", "Whether to start RViz."),
    "namespace": ("", "For the nodes and their navigation/ topics."),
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
    rviz, use_sim_time = (coerce_to_type(given[name], bool) for name in ("rviz", "use_sim_time"))
    config = load_config(Path(params_file) if params_file else None, flags={"airway.path": airway} if airway else {})
    if not config.airway.path:
        raise NavError("No airway is set. Add airway:=MESH.")
    existing(Path(config.airway.path).expanduser(), "airway")
    if bag:
        existing(Path(bag), "bag", folder_too=True)
    if record:
        refuse_existing_bag(Path(record))

    common = {"namespace": given["namespace"] or None, "output": "screen"}
    nodes = [
        Node(
            package=PACKAGE,
            executable=program.name,
            ros_arguments=program.ros_arguments,
            on_exit=_fail_with_it if program.essential else None,
            **common,
        )
        for program in programs(config, bag, record, use_sim_time=use_sim_time)
    ]
    if rviz:
        arguments = ["-d", str(shared_file("config", "navigation.rviz")), "-f", config.frames.prefixed().ct]
        parameters = [{"use_sim_time": use_sim_time}]
        nodes.append(Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=parameters, **common))
    return nodes


def _fail_with_it(event, context):
    """An exception is the only way to make `ros2 launch` end with a status other than zero."""
    if event.returncode and not context.is_shutdown:
        raise NavError(f"{event.process_name} failed; its last line says why.")
