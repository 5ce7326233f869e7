"""Run with `python -I -S`, which has only the standard library: evaluates a launch file against stand-ins for ROS.

The arguments are the file, the install prefix, a folder for logs, and the launch's own. It prints the nodes as JSON.
"""

import json
import runpy
import sys
from types import SimpleNamespace as Stub

file, prefix, logs, *assignments = sys.argv[1:]
given = dict(assignment.split(":=") for assignment in assignments)
sys.modules.update(
    {
        "ament_index_python": Stub(get_package_prefix=lambda _: prefix),
        "launch": Stub(LaunchDescription=list),
        "launch.actions": Stub(
            DeclareLaunchArgument=lambda name, default_value, description: given.setdefault(name, default_value),
            OpaqueFunction=lambda function: function,
            Shutdown=lambda reason: "shutdown",
        ),
        "launch.logging": Stub(get_logger=lambda _: Stub(warning=str), launch_config=Stub(log_dir=logs)),
        "launch.substitutions": Stub(LaunchConfiguration=lambda name: Stub(perform=lambda _: given[name])),
        "launch_ros.actions": Stub(Node=dict),
    }
)
context = Stub(is_shutdown=False)
nodes = runpy.run_path(file)["generate_launch_description"]()[-1](context)
print(json.dumps({n["executable"]: n | {"on_exit": n["on_exit"](Stub(returncode=0), context)} for n in nodes}))
