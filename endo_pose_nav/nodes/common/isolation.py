"""Keeping simulated and replayed traffic on this host and away from any real robot."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from endo_pose_nav.nodes.common.programs import apply_transport_profile
from endo_pose_nav.support.errors import NavError

_SPARE_DOMAINS = range(215, 233)  # valid on Linux, and beyond the 0 to 101 that ROS recommends for robots
_TRANSPORT_CHOICES = (
    "ROS_LOCALHOST_ONLY", "CYCLONEDDS_URI", "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_ENVIRONMENT_FILE", "RMW_IMPLEMENTATION",
)  # fmt: skip


def this_host_only() -> dict[str, str]:
    """The environment that keeps a ROS process's discovery, and so its traffic, on this host."""
    humble = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "ROS_DISCOVERY_SERVER": "", **humble}


@contextmanager
def private_domain(domain: int | None = None) -> Iterator[int]:
    """Confine this process and its children to the host, in that domain or else in one that no other run holds."""
    before = dict(os.environ)
    with socket.socket(socket.AF_UNIX) as claim:
        domain = _claim_spare(claim) if domain is None else domain
        for name in _TRANSPORT_CHOICES:
            os.environ.pop(name, None)
        os.environ.update(ROS_DOMAIN_ID=str(domain), SKIP_DEFAULT_XML_FILE="1", **this_host_only())
        apply_transport_profile()
        try:
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


def _claim_spare(claim: socket.socket) -> int:
    """An abstract socket's name is a lock that ends with its process."""
    for domain in _SPARE_DOMAINS:
        if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(OSError):
                claim.bind(f"\0endo_pose_nav-domain-{domain}")
                return domain
    raise NavError("Every spare ROS domain is held by another demo. Choose one with --domain.")
