"""Poses being fitted to a frame. The seven unknowns are a step along the camera's own axes, and the wall's offset."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import Array, local_coordinates, retract


class Fit(NamedTuple):
    """What a frame says near one pose."""

    pose: Array  # `ct_from_camera`
    wall: float
    information: Array  # (7, 7) of the video alone
    information_vector: Array  # (7,) the information times the step that the video still asks for
    misfit: float  # the log of the share of the leading factor's detail that the airway does not explain
    curvature: float  # how much the misfit rises to either side, along the weakest direction
    axis: Array  # (3,) that direction
    mahalanobis: float  # the squared distance from the prior
    lights: Array  # (factors, 7) each factor's coefficients
    range: float  # the median distance to the wall
    agreement: Array  # as `agreement.NAMES` lists it


@dataclass
class Fits:
    """k fits at once: `Fit`'s fields with a first axis, and the prior that each is held to."""

    poses: Array
    walls: Array
    information: Array
    information_vectors: Array
    misfits: Array
    curvatures: Array
    axes: Array
    mahalanobis: Array
    lights: Array
    ranges: Array
    agreements: Array
    prior_poses: Array
    prior_walls: Array
    prior_information: Array

    def __len__(self) -> int:
        return len(self.poses)

    def select(self, rows: list[int]) -> "Fits":
        """A copy of those rows."""
        return Fits(*(getattr(self, field.name)[rows] for field in fields(self)))

    def each(self) -> list[Fit]:
        """The fits one by one."""
        return list(map(Fit, *(getattr(self, field.name) for field in fields(self)[: len(Fit._fields)])))

    def retract(self, steps: Array) -> None:
        """Move the unknowns by steps (k, 7)."""
        self.poses, self.walls = np.array(list(map(retract, self.poses, steps))), self.walls + steps[:, 6]

    def step(self, longest: Array, overshoot: float = 1.0) -> None:
        """Move to where the video and the prior balance, but no further than the `longest` (6,) step."""
        to_poses = list(map(local_coordinates, self.poses, self.prior_poses))
        to_prior = np.column_stack([to_poses, self.prior_walls - self.walls])
        prior_vectors = times(self.prior_information, to_prior)
        self.mahalanobis = (to_prior * prior_vectors).sum(axis=1)
        vectors = (self.information_vectors + prior_vectors)[..., None]
        steps = overshoot * np.linalg.solve(self.information + self.prior_information, vectors)[..., 0]
        steps /= np.maximum(np.abs(steps[:, :6] / longest).max(axis=1, keepdims=True), 1)
        self.retract(steps)
        self.information_vectors -= times(self.information, steps)


def times(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
