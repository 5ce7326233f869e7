"""Poses being fitted to a frame. The seven unknowns are a step along the camera's own axes, and the wall's offset."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates, retract

_LONGEST_STEP = np.array([3 * MM] * 3 + [8 * DEG] * 3)
_WORST_MISFIT = 0.85
_LEAST_CONTRAST = 0.15  # of the cue with the log range
_MOST_SURPRISE = 50.0
_RELIEF = 0.3


class Fit(NamedTuple):
    """What a frame says near one pose."""

    pose: Array  # `ct_from_camera`
    wall: float
    information: Array  # (7, 7) of the video alone
    pull: Array  # (7,) the information times the step that the video still asks for
    misfit: float  # the share of the first cue's detail that the airway does not explain
    sharpness: float  # how much the log misfit rises to either side, along the weakest direction
    axis: Array  # (3,) that direction
    surprise: float  # squared Mahalanobis distance from the prior
    lights: Array  # (cues, 7) each cue's coefficients

    @property
    def relief(self) -> float:
        """How much the first cue follows the wall's angle to the light."""
        return float(self.lights[0, 2])

    @property
    def mismatch(self) -> float:
        """What places are ranked by. In a wrong one the wall's relief fades from the fit, and the misfit rises."""
        return math.log(self.misfit) - _RELIEF * min(self.relief, 0.7)

    @property
    def explains(self) -> bool:
        """Whether the airway accounts for the frame at all. A red-out is explained by a vignette alone."""
        contrast = abs(self.lights[0, 0])
        return bool(self.misfit < _WORST_MISFIT and contrast > _LEAST_CONTRAST and self.surprise < _MOST_SURPRISE)


@dataclass
class Fits:
    """k fits at once: `Fit`'s fields with a first axis, and the prior that each is held to."""

    poses: Array
    walls: Array
    information: Array
    pull: Array
    misfits: Array
    sharpness: Array
    axes: Array
    surprises: Array
    lights: Array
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

    def shift(self, steps: Array) -> None:
        """Move the unknowns by steps (k, 7)."""
        self.poses, self.walls = np.array(list(map(retract, self.poses, steps))), self.walls + steps[:, 6]

    def step(self, overshoot: float = 1.0) -> None:
        """Move to where the video and the prior balance, but no further than the linearisation holds."""
        to_prior = np.column_stack(
            [list(map(local_coordinates, self.poses, self.prior_poses)), self.prior_walls - self.walls]
        )
        prior_pull = times(self.prior_information, to_prior)
        self.surprises = (to_prior * prior_pull).sum(axis=1)
        steps = np.linalg.solve(self.information + self.prior_information, (self.pull + prior_pull)[..., None])[..., 0]
        steps *= overshoot
        steps /= np.maximum(np.abs(steps[:, :6] / _LONGEST_STEP).max(axis=1, keepdims=True), 1)
        self.shift(steps)
        self.pull -= times(self.information, steps)


def times(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
