"""Names for the trachea, the main bronchi and the lobes, where the tree has a human one's shape in LPS."""

import numpy as np

from endo_pose_nav.airway.centreline import Piece
from endo_pose_nav.geometry.poses import MM, Array

_MAIN, _LOBE, _MIDDLE = 0.15, 0.1, 0.04  # the least share of the tree, and of a lung, that such a part has
_APART = 15 * MM  # between the middles of two parts, in the direction that tells them apart
_LEFT_MAIN, _RIGHT_MAIN = (28 * MM, 80 * MM), (5 * MM, 42 * MM)  # lengths between the centreline's forks
_INTERMEDIUS = 55 * MM  # at most


class _Anatomy:
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces, self.names = pieces, [""] * len(pieces)
        self.children = [[n for n, piece in enumerate(pieces) if piece.parent == m] for m in range(len(pieces))]
        self.below = [[n] for n in range(len(pieces))]
        for n in reversed(range(1, len(pieces))):
            self.below[pieces[n].parent] += self.below[n]

    def length(self, pieces: list[int]) -> float:
        return sum(len(self.pieces[n].points) - 1 for n in pieces) * MM

    def size(self, top: int) -> float:
        return self.length(self.below[top])

    def middle(self, top: int) -> Array:
        return np.concatenate([self.pieces[n].points for n in self.below[top]]).mean(axis=0)

    def stem(self, top: int, least: float) -> tuple[list[int], list[int]]:
        """The pieces down to the first fork into parts of that size or more, and those parts."""
        stem = [top]
        while len(parts := [n for n in self.children[stem[-1]] if self.size(n) >= least]) == 1:
            stem += parts
        return stem, parts

    def name(self, pieces: list[int], name: str) -> None:
        for n in pieces:
            self.names[n] = name

    def sorted_along(self, parts: list[int], axis: int) -> list[int]:
        """Two parts in the order of their middles, or none if that is not plain."""
        parts = sorted(parts, key=lambda n: self.middle(n)[axis])
        return parts if len(parts) == 2 and (self.middle(parts[1]) - self.middle(parts[0]))[axis] > _APART else []

    def name_lower_right(self, top: int, lung: float) -> None:
        """The middle lobe is the first large part that leaves the bronchus intermedius forwards."""
        stem, beside = [top], list[int]()
        while self.length(stem) < _INTERMEDIUS and self.children[stem[-1]]:
            *sides, onward = sorted(self.children[stem[-1]], key=lambda n: -self.middle(n)[2] + self.middle(n)[1])
            fork, beside = self.pieces[stem[-1]].points[-1], beside + sides
            forward = [n for n in sides if self.size(n) > _MIDDLE * lung and (fork - self.middle(n))[1] > _APART]
            if len(forward) == 1 and self.middle(onward)[1] - self.middle(forward[0])[1] > _APART:
                self.name(stem, "bronchus intermedius")
                for n in (onward, *(n for n in beside if self.middle(n)[1] > fork[1] + _APART / 2)):
                    self.name(self.below[n], "right lower lobe")
                self.name(self.below[forward[0]], "right middle lobe")
                return
            stem.append(max(self.children[stem[-1]], key=self.size))


def names_of(pieces: list[Piece]) -> list[str]:
    """A name for each piece; empty where it is in doubt. A lobe's name holds for all that is in the lobe."""
    tree = _Anatomy(pieces)
    trachea, mains = tree.stem(0, _MAIN * tree.size(0))
    if not mains:
        return tree.names
    tree.name(trachea, "trachea")
    down = pieces[trachea[-1]].points[-1] - pieces[0].points[0]
    if -down[2] < 0.7 * np.linalg.norm(down) or not (mains := tree.sorted_along(mains, 0)):
        return tree.names
    (right, right_parts), (left, left_parts) = (tree.stem(n, _LOBE * tree.size(n)) for n in mains)
    if tree.length(left) < tree.length(right):  # as in a scan that is mirrored, or in RAS
        return tree.names
    tree.name(left, "left main bronchus")
    tree.name(right, "right main bronchus")
    if not (_LEFT_MAIN[0] < tree.length(left) < _LEFT_MAIN[1] and _RIGHT_MAIN[0] < tree.length(right) < _RIGHT_MAIN[1]):
        return tree.names
    for part, name in zip(tree.sorted_along(left_parts, 2), ("left lower lobe", "left upper lobe"), strict=False):
        tree.name(tree.below[part], name)
    if right_parts := tree.sorted_along(right_parts, 2):
        tree.name(tree.below[right_parts[1]], "right upper lobe")
        tree.name_lower_right(right_parts[0], tree.size(mains[0]))
    return tree.names
