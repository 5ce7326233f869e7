"""The launch file, in an interpreter that has none of our libraries."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("endo_pose_nav.msg")

from ament_index_python import get_package_prefix

from endo_pose_nav.nodes.common.programs import PACKAGE, shared_file


@pytest.fixture
def launch(config, tmp_path):
    def run(*arguments):
        places = shared_file("launch", "navigation.launch.py"), get_package_prefix(PACKAGE), tmp_path
        words = [sys.executable, "-I", "-S", Path(__file__).with_name("bare_launch.py"), *places]
        done = subprocess.run(
            [*words, f"airway:={config.airway.path}", *arguments], capture_output=True, text=True, check=False
        )
        return done.stderr.splitlines()[-1] if done.returncode else json.loads(done.stdout)

    return run


def test_every_node_is_confined_unless_the_network_is_opened(launch, short):
    nodes = launch(f"bag:={short / 'bag'}", "rate:=2", "exit_with_bag:=True")
    assert {name: node["on_exit"] for name, node in nodes.items() if node["on_exit"]} == {"play": "shutdown"}
    assert (len(nodes), "rate:=2.0" in nodes["play"]["ros_arguments"]) == (4, True)
    profiles = {
        node["additional_env"]["FASTRTPS_DEFAULT_PROFILES_FILE"] for node in [*nodes.values(), *launch().values()]
    }
    assert profiles == {str(shared_file("config", "fastdds_host.xml"))}
    assert [node["additional_env"] for node in launch("network:=lan").values()] == [{}] * 3


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("network:=wifi", "takes host or lan"),
        ("rate:=0,5", "from 0.01 to 100"),
        ("loop:=true", "are for a bag"),
        ("rviz:=perhaps", "takes true or false"),
        ("params_file:=/no/such.yaml", "does not exist"),
    ],
)
def test_a_bad_argument_is_named_before_anything_starts(launch, argument, message):
    assert message in launch(argument)


def test_another_middleware_is_refused_by_name_even_if_it_is_absent(launch, monkeypatch):
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")
    assert "cannot confine rmw_zenoh_cpp" in launch()
