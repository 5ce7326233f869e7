"""How the networks are asked, in this process or in another. It imports no PyTorch."""

from collections.abc import Callable

from endo_pose_nav.config import Config
from endo_pose_nav.errors import NavError
from endo_pose_nav.geometry.poses import Array

Arrays = dict[str, Array]
Ask = Callable[[str, Arrays], Arrays]  # as `runtime.Runtime.answer`


class NoAnswerError(NavError):
    """The networks cannot answer now. The message says why."""


def local_networks(config: Config) -> Ask | None:
    """The configured networks in this process, or None if no cue needs them."""
    if not config.cues.need_networks:
        return None
    from endo_pose_nav.networks.runtime import Runtime

    return Runtime(config.networks, config.cues).answer
