"""Lines through points."""

import numpy as np

from endo_pose_nav.geometry.poses import Array


def lengths_along(points: Array) -> Array:
    """How far each of the points (n, 3) is from the first, along the line."""
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def resampled(points: Array, along: Array, wanted: Array) -> Array:
    """The line at the wanted places, given the rising places of its own points (n, k). Beyond its ends it stays."""
    return np.column_stack([np.interp(wanted, along, coordinate) for coordinate in points.T])
