"""The way through the airway to the point that is best placed for a target."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.geometry.lines import resampled
from endo_pose_nav.geometry.poses import DEG, MM, Array, unit
from endo_pose_nav.support.errors import NavError

_SIDEWAYS = 0.6  # a target beside the scope counts as so much further than one ahead, since a needle leaves forwards
_AS_GOOD = 2 * MM  # a point that the scope can reach may be so much worse than one that it cannot
_FURTHEST = 80 * MM
_LEG = 8 * MM  # before and after a fork, between which its turn is measured


class Turn(NamedTuple):
    """A fork on the route."""

    row: int
    branch: int  # the one to take
    degrees: float
    opening: int  # the row at which that branch leaves its parent's lumen


@dataclass(frozen=True, eq=False)
class Route:
    """Nodes of the tree, from the top of the trachea."""

    tree: Tree
    nodes: Array
    target: Array
    scope_diameter: float
    nearest_reachable: int | None  # the best node for this scope, if it cannot reach the last

    @cached_property
    def points(self) -> Array:
        """(n, 3)"""
        return self.tree.points[self.nodes]

    @cached_property
    def depths(self) -> Array:
        """(n,) along it."""
        return self.tree.depths[self.nodes]

    @cached_property
    def diameters(self) -> Array:
        """(n,) of the lumen."""
        return _diameters(self.tree)[self.nodes]

    @cached_property
    def blocked(self) -> int | None:
        """The first row that is too narrow for the scope."""
        narrow = self.diameters < self.scope_diameter
        return int(narrow.argmax()) if narrow.any() else None

    @cached_property
    def turns(self) -> list[Turn]:
        """In their order."""
        branches, turns = self.tree.branches[self.nodes], []
        for row in np.flatnonzero(np.diff(branches)).tolist():
            before, fork, after = self.at(self.depths[row] + np.array([-_LEG, 0, _LEG]))
            degrees = math.acos(np.clip(unit(fork - before) @ unit(after - fork), -1, 1)) / DEG
            opening = np.searchsorted(self.depths, self.depths[row] + self.diameters[row] / 2 + MM)
            turns.append(Turn(row, int(branches[row + 1]), degrees, min(int(opening), len(branches) - 1)))
        return turns

    @property
    def parts(self) -> dict[str, Array]:
        """Its points as lines to draw: as far as the scope fits, and beyond."""
        if self.blocked is None:
            return {"route": self.points}
        parts = {"route": self.points[: self.blocked + 1], "too narrow": self.points[self.blocked :]}
        return {name: points for name, points in parts.items() if len(points) > 1}

    def at(self, depths: Array) -> Array:
        """The points (n, 3) so far along it."""
        return resampled(self.points, self.depths, depths)

    def place(self, row: int) -> str:
        """Where a row is, for people."""
        return f"{self.depths[row] / MM:.0f} mm along, in {self.tree.describe(self.tree.branches[self.nodes[row]])}"

    def summary(self) -> list[str]:
        """What a user must know of it, sentence by sentence."""
        narrowest, scope = int(self.diameters.argmin()), f"A scope of {self.scope_diameter / MM:g} mm"
        end, left = self.tree.branches[self.nodes[-1]], math.dist(self.points[-1], self.target) / MM
        lines = [
            f"The route is {self.depths[-1] / MM:.0f} mm long and has {len(self.turns)} forks.",
            f"It ends in {self.tree.describe(end)}, {left:.1f} mm from the target.",
            f"It is narrowest {self.place(narrowest)}: {self.diameters[narrowest] / MM:.1f} mm across.",
        ]
        if self.blocked is None:
            return [*lines, f"{scope} fits all the way."]
        left = math.dist(self.points[self.blocked], self.target) / MM
        lines.append(
            f"{scope} does not fit from {self.place(self.blocked)}, where the airway is "
            f"{self.diameters[self.blocked] / MM:.1f} mm across and the target {left:.1f} mm away."
        )
        if (node := self.nearest_reachable) is not None and node not in self.nodes:
            left = math.dist(self.tree.points[node], self.target) / MM
            lines.append(f"Its best place is in {self.tree.describe(self.tree.branches[node])}, {left:.1f} mm from it.")
        return lines


def plan_route(tree: Tree, target: Array, scope_diameter: float) -> Route:
    """To the best point, even where the scope cannot follow, unless one that it can reach is about as good."""
    offsets = target - tree.points
    distances = np.linalg.norm(offsets, axis=1)
    if not distances.min() <= _FURTHEST:
        flipped = np.linalg.norm(target * [-1, -1, 1] - tree.points, axis=1).min() / MM
        raise NavError(
            f"The target {np.round(target / MM, 1).tolist()} is {distances.min() / MM:.0f} mm from the airway; it must "
            f"be in millimetres and LPS. Taken as RAS, it would be {flipped:.0f} mm away."
        )
    costs = distances + _SIDEWAYS * (distances - np.einsum("ij,ij->i", offsets, tree.headings))
    fits = _diameters(tree) >= scope_diameter
    for node, parent in enumerate(tree.parents.tolist()[1:], 1):
        fits[node] &= fits[parent]
    best = int(costs.argmin())
    reachable = int(np.where(fits, costs, np.inf).argmin()) if fits.any() else None
    if reachable is not None and costs[reachable] <= costs[best] + _AS_GOOD:
        best, reachable = reachable, None
    return Route(tree, tree.way_to(max(best, 1)), target, scope_diameter, reachable)


def _diameters(tree: Tree) -> Array:
    """The first nodes take the widest of them, since the scan ends there and not the trachea."""
    diameters = 2 * tree.radii
    diameters[:12] = np.maximum.accumulate(diameters[:12][::-1])[::-1]
    return diameters
