"""The eight ways to mirror or turn a square picture. Each gives a true picture of a mirrored or turned airway."""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array


class Symmetry(NamedTuple):
    """Each axis is kept (1) or reversed (-1), and then the two may be swapped."""

    across: int
    down: int
    swapped: bool

    @property
    def axes(self) -> Array:
        """(4, 4): from the camera's frame to the changed one."""
        return np.diag([self.across, self.down, 1, 1]).astype(np.float32)[[1, 0, 2, 3] if self.swapped else slice(4)]

    def of_maps(self, maps: Array) -> Array:
        """Pictures or maps (K, S, S, ...), changed."""
        maps = maps[:, :: self.down, :: self.across]
        return maps.swapaxes(1, 2) if self.swapped else maps

    def of_lens(self, lens: Array) -> Array:
        """The lens (5,) that would take the changed pictures."""
        turn = self.axes[:2, :2]
        return np.concatenate([np.abs(turn) @ lens[:2], turn @ lens[2:4], lens[4:]])

    def of_poses(self, poses: Array) -> Array:
        """Transforms (..., 4, 4) between cameras that are all changed."""
        return self.axes @ poses @ self.axes.T

    def undone(self) -> "Symmetry":
        """The one that changes them back."""
        return Symmetry(self.down, self.across, True) if self.swapped else self


# Neighbours differ the most, so that the first few already cancel much of a network's bias.
SYMMETRIES = [Symmetry(a, d, swapped) for swapped in (False, True) for a, d in ((1, 1), (-1, -1), (1, -1), (-1, 1))]
