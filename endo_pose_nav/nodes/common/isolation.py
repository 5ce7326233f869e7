"""Keeping the nodes' traffic on this host, and simulated traffic away from any real robot."""

import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from endo_pose_nav.nodes.common.programs import PROFILE_VARIABLES, shared_file
from endo_pose_nav.support.errors import NavError

_NETWORK = "ENDO_POSE_NAV_NETWORK"
_CONFINABLE = "rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp"
_SPARE_DOMAINS = range(215, 233)  # valid on Linux, and beyond the 0 to 101 that ROS recommends for robots
_IP_UNICAST_IF = 50  # Linux's socket option
_CYCLONE = (
    "<CycloneDDS><Domain><General>"
    '<Interfaces><NetworkInterface address="127.0.0.1" multicast="true"/>{interfaces}</Interfaces>'
    "<AllowMulticast>{multicast}</AllowMulticast><MulticastTimeToLive>0</MulticastTimeToLive></General>"
    "<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>100</MaxAutoParticipantIndex>"
    '<Peers><Peer address="127.0.0.1"/></Peers><SPDPInterval>1s</SPDPInterval></Discovery></Domain></CycloneDDS>'
)


def this_host_only() -> dict[str, str]:
    """The environment in which a ROS process sends nothing to another host.

    ROS's own LOCALHOST range will not do: it opens every interface, and answers any host that names this one.
    """
    if (middleware := _middleware()) not in _CONFINABLE:
        raise NavError(
            f"network:=host cannot confine {middleware} to this host, only Fast DDS and Cyclone DDS. "
            "Set RMW_IMPLEMENTATION to one of those, or confine it yourself and give network:=lan."
        )
    return {
        _NETWORK: "host",
        **dict.fromkeys(PROFILE_VARIABLES, str(shared_file("config", "fastdds_host.xml"))),
        "SKIP_DEFAULT_XML_FILE": "1",
        "CYCLONEDDS_URI": _CYCLONE.format(interfaces="", multicast="false"),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        **dict.fromkeys(
            ("ROS_LOCALHOST_ONLY", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "FASTDDS_ENVIRONMENT_FILE"), ""
        ),
    }


def confinement_note() -> str:
    """What to add to the reason for an input that does not come."""
    return " Under network:=host no other host is heard; network:=lan opens it." * _is_confined()


@contextmanager
def hearing_local_drivers(start_dds: Callable[[], Any]) -> Iterator[None]:
    """For the making of a process's first node. `start_dds` makes another, which lasts as long as the block.

    Cyclone DDS on the loopback interface alone ignores a process of this host that uses a network card, as by default
    all do. So it is given the cards too, and the kernel is told to send all its packets over loopback.
    """
    if not (_is_confined() and _middleware() == "rmw_cyclonedds_cpp"):
        yield
        return
    os.environ["CYCLONEDDS_URI"] = cyclone_on_every_interface()
    anchor = start_dds()  # it opens the sockets, but has nothing of a patient's to send
    try:
        send_over_loopback()
        yield
    finally:
        anchor.destroy_node()


def cyclone_on_every_interface() -> str:
    """Its configuration. It takes four interfaces at most, and by default picks the first that has multicast."""
    states, addresses = psutil.net_if_stats(), psutil.net_if_addrs()
    cards = [
        name
        for name in sorted(addresses, key=lambda name: name in states and "multicast" not in states[name].flags)
        if name in states and "up" in (flags := states[name].flags.split(",")) and "loopback" not in flags
        if any(address.family == socket.AF_INET for address in addresses[name])
    ]
    return _CYCLONE.format(interfaces="".join(f'<NetworkInterface name="{c}"/>' for c in cards[:3]), multicast="spdp")


def send_over_loopback() -> None:
    """From now on, what this process's UDP sockets send to another host is lost."""
    loopback = struct.pack("!I", socket.if_nametoindex("lo"))
    for connection in psutil.Process().net_connections("udp4"):
        with socket.socket(fileno=os.dup(connection.fd)) as own:
            own.setsockopt(socket.IPPROTO_IP, _IP_UNICAST_IF, loopback)


@contextmanager
def private_domain(domain: int | None = None) -> Iterator[int]:
    """Confine this process and its children to the host, in that domain or else in one that no other run holds."""
    before = dict(os.environ)
    with socket.socket(socket.AF_UNIX) as claim:
        domain = _claim_spare(claim) if domain is None else domain
        try:
            os.environ.pop("RMW_IMPLEMENTATION", None)
            os.environ.update(ROS_DOMAIN_ID=str(domain), **this_host_only())
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


def _is_confined() -> bool:
    return os.environ.get(_NETWORK) == "host"


def _middleware() -> str:
    """ROS is asked only for its default, since it ends the process if the one that is named is not installed."""
    if named := os.environ.get("RMW_IMPLEMENTATION"):
        return named
    from rclpy.utilities import get_rmw_implementation_identifier

    return str(get_rmw_implementation_identifier())


def _claim_spare(claim: socket.socket) -> int:
    """An abstract socket's name is a lock that ends with its process."""
    for domain in _SPARE_DOMAINS:
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(OSError):
                claim.bind(f"\0endo_pose_nav-domain-{domain}")
                return domain
    raise NavError("Every spare ROS domain is held by another demo. Choose one with --domain.")
