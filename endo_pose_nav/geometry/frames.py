"""A tree of coordinate frames, as tf describes it."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import Array, inverse
from endo_pose_nav.support.errors import NavError, listing

_SAME = np.eye(4)
_STALE = 2.0  # s: a slowly published link holds its last value for this long


class MissingTransformError(NavError):
    """Two frames are not connected, or not at that time."""


class _Link(NamedTuple):
    parent: str
    latest: Array
    history: PoseBuffer | None  # None for a static link


class FrameTree:
    """Static and moving links, looked up through any chain and in either direction."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def __str__(self) -> str:
        return listing(f"{link.parent} -> {child}" for child, link in self._links.copy().items())  # any thread may ask

    def add(self, parent: str, child: str, parent_from_child: Array, stamp: float | None = None) -> None:
        """Set a link; with no stamp it holds for all time."""
        history = None
        if stamp is not None:
            known = self._links.get(child)
            history = known.history if known and known.parent == parent else None
            if history is None or stamp < history.newest - _STALE:
                history = PoseBuffer()
            history.add(stamp, parent_from_child)
        self._links[child] = _Link(parent, parent_from_child, history)

    def lookup(self, target: str, source: str, stamp: float) -> Array:
        """`target_from_source` at that time."""
        from_target, from_source = self._chains(target, source)
        down = self._product(from_source, stamp)
        return inverse(self._product(from_target, stamp)) @ down if from_target else down

    def nearest_moving(self, target: str, source: str) -> str | None:
        """The child frame of the first moving link on the way from `source` to `target`."""
        try:
            from_target, from_source = self._chains(target, source)
        except MissingTransformError:
            return None
        return next((child for child in from_source + from_target[::-1] if self._links[child].history), None)

    def _chains(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """The frames from each of the two up to, but without, their common ancestor."""
        above_target, above_source = self._ancestry(target), self._ancestry(source)
        for steps, frame in enumerate(above_source):
            if frame in above_target:
                return above_target[: above_target.index(frame)], above_source[:steps]
        raise MissingTransformError(f"No transform {target} -> {source}; tf has {self}.")

    def _ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _product(self, children: list[str], stamp: float) -> Array:
        product = _SAME
        for child in children:
            parent, pose, history = self._links[child]
            if history and stamp != history.newest:
                if motion := history.at(stamp):
                    pose = motion.pose
                elif abs(age := stamp - history.newest) > _STALE:
                    raise MissingTransformError(f"The transform {parent} -> {child} is {age:.1f} s old.")
            product = pose if product is _SAME else pose @ product
        return product
