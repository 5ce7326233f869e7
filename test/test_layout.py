import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1] / "endo_pose_nav"
OURS = {path.stem for path in ROOT.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()} - {"__init__"}
GENERATED = {"endo_pose_nav.msg", "endo_pose_nav.srv"}
ROS = {"rclpy", "rosidl_runtime_py", "launch", "launch_ros", "ament_index_python", "cv_bridge", "tf2_ros", *GENERATED}


def imports(part):
    """Of a package or a module at the root, also within functions: ours to the second name, and others to the first."""
    names = []
    for file in [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {".".join(name.split(".")[: 1 + name.startswith("endo_pose_nav.")]) for name in names}


@pytest.fixture(scope="module")
def graph():
    return {part: imports(part) for part in OURS}


def ours(names):
    return {name.partition(".")[2] for name in names - GENERATED if name.startswith("endo_pose_nav.")}


def reached(graph, start):
    """All that it imports, directly or not."""
    names = set(graph[start])
    while more := set().union(*(graph[part] for part in ours(names))) - names:
        names |= more
    return names


def test_no_packages_import_each_other(graph):
    TopologicalSorter({part: ours(names) - {part} for part, names in graph.items()}).prepare()  # raises, with the cycle


def test_geometry_imports_nothing_of_ours_but_the_errors_and_the_compiler(graph):
    assert ours(reached(graph, "geometry")) == {"geometry", "support"}


def test_the_root_holds_only_the_public_api():
    assert {path.name for path in ROOT.glob("*.py")} == {"__init__.py", "navigator.py"}


def test_only_the_nodes_and_what_lies_above_them_need_ros(graph):
    def is_ros(name):
        return name in ROS or name.endswith(("_msgs", "_srvs", "_interfaces"))

    assert {part for part in OURS if any(map(is_ros, reached(graph, part)))} == {"nodes", "harness", "cli"}


def test_every_loop_is_compiled_through_the_one_module_that_copes_without_a_cache(graph):
    assert {part for part, names in graph.items() if "numba" in names} == {"support"}
