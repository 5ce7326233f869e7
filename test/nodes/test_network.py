"""What crosses from one host to another."""

from ctypes import CDLL

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("endo_pose_nav.msg")

import two_hosts

HERE = ["early", "late", "ours", "ours too"]
needs_two_hosts = pytest.mark.skipif(
    not two_hosts.are_possible(), reason="it takes iproute2, and the right to make network namespaces"
)


@needs_two_hosts
@pytest.mark.parametrize("middleware", ["rmw_fastrtps_cpp", "rmw_cyclonedds_cpp"])
def test_host_hears_this_hosts_drivers_and_no_other_host_hears_it(middleware):
    try:
        CDLL(f"lib{middleware}.so")
    except OSError:
        pytest.skip(f"{middleware} is not installed")
    heard = two_hosts.trial("who_hears_whom", "host", RMW_IMPLEMENTATION=middleware)
    assert heard["ours"] == heard["ours too"] == HERE
    assert heard["far"] == ["early", "far", "late"]  # the drivers show that the way is open
    assert heard["early"] == heard["late"] == sorted([*HERE, "far"])


@needs_two_hosts
def test_the_inference_node_may_be_on_another_host(short, config):
    assert two_hosts.trial("remote_inference", short / "bag", config.airway.path) == ["daapnet", "depth", "shading"]
