"""The interface to the networks, in this process or in another. It imports no PyTorch."""

from collections.abc import Callable

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.errors import NavError

VIEW_MARGIN = 1 * MM  # DaAPNet is trained on virtual views from at least so far off the wall

Arrays = dict[str, Array]
Inference = Callable[[str, Arrays], Arrays]  # as `runtime.Runtime.answer`


class InferenceError(NavError):
    """The networks cannot answer now. The message says why."""


def local_networks(config: Config) -> Inference | None:
    """The configured networks in this process, or None if no cue needs them."""
    if not config.cues.need_networks:
        return None
    from endo_pose_nav.networks.runtime import Runtime

    return Runtime(config.networks, config.cues).answer
