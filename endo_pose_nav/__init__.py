"""Bronchoscope camera localisation in a CT scan, from video and an electromagnetic tracker. See docs/api.md."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from endo_pose_nav.geometry.camera import Camera
    from endo_pose_nav.integrity.estimate import Estimate, State
    from endo_pose_nav.navigator import Navigator
    from endo_pose_nav.support.errors import BadMessageError, NavError

__all__ = ["BadMessageError", "Camera", "Estimate", "NavError", "Navigator", "State"]
_MODULES = "support.errors", "geometry.camera", "integrity.estimate", "navigator"

# Lets a checkout find the generated endo_pose_nav.msg, which lies in the install prefix.
__path__ = pkgutil.extend_path(__path__, __name__)


def __getattr__(name: str) -> Any:
    """The public names are imported when they are first used, so that `--help` and the messages need no Open3D."""
    for module in _MODULES if name in __all__ else ():
        if hasattr(found := import_module(f"{__name__}.{module}"), name):
            return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
