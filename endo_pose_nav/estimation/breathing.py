"""The breathing part of the correction: two harmonics that turn at one rate, each a vector in `ct`.

The state is the rate in rad/s, then each harmonic's displacement and what that was a quarter of its period ago.
So the phase, the depth and the direction of the breath are all linear in it.
"""

import math

import numpy as np

from endo_pose_nav.config.parameters import BreathingParameters
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.jit import brief

SIZE = 13
DISPLACEMENTS = 1, 7  # where each harmonic's begins
PER_MINUTE = 2 * np.pi / 60  # rad/s
_OCTAVE = np.r_[0, 7:13, 1:7]  # the state's order once the second harmonic has become the breath


def unknown(p: BreathingParameters) -> tuple[Array, Array]:
    """The mean and the standard deviations before any breath has been seen."""
    sizes = np.outer(np.repeat([1, p.second_harmonic], 2), [p.sideways, p.sideways, 1]).ravel() * p.depth_mm * MM
    rate, spread = p.rate_per_min * PER_MINUTE, p.rate_spread_per_min * PER_MINUTE
    return np.append(rate, np.zeros(SIZE - 1)), np.append(spread, sizes)


def packed(p: BreathingParameters) -> Array:
    """The parameters as `predict` takes them, in SI units."""
    rates = np.array([p.rate_per_min, p.rate_spread_per_min, p.fastest_per_min]) * PER_MINUTE
    shape = p.depth_mm * MM, p.sideways, p.second_harmonic
    return np.array([*rates, p.memory_s, *shape, p.phase_drift_rad, p.shape_drift, p.onset_mm * MM])


@brief
def predict(mean: Array, covariance: Array, dt: float, travel: float, p: Array) -> tuple[Array, Array, Array, Array]:
    """The state `dt` later, its Jacobian and its added covariance; and the added covariance of the breath's middle."""
    usual, spread, fastest, memory, depth, sideways, second, phase_drift, shape_drift, onset = p
    kept = math.exp(-dt / memory)
    after, later = np.empty(SIZE), np.zeros(SIZE)  # the second is the first's change with the phase
    jacobian, noise, middle = np.zeros((SIZE, SIZE)), np.zeros((SIZE, SIZE)), np.empty((3, 3))
    after[0], jacobian[0, 0] = min(max(usual + kept * (mean[0] - usual), usual**2 / fastest), fastest), kept
    for harmonic, first in enumerate(DISPLACEMENTS, 1):
        cos, sin = kept * math.cos(harmonic * mean[0] * dt), kept * math.sin(harmonic * mean[0] * dt)
        for now in range(first, first + 3):
            ago = now + 3
            after[now], after[ago] = cos * mean[now] - sin * mean[ago], sin * mean[now] + cos * mean[ago]
            later[now], later[ago] = -harmonic * after[ago], harmonic * after[now]
            jacobian[now, now], jacobian[now, ago], jacobian[ago, now], jacobian[ago, ago] = cos, -sin, sin, cos
            jacobian[now, 0], jacobian[ago, 0] = later[now] * min(dt, 1), later[ago] * min(dt, 1)

    for i, j in np.ndindex(SIZE, SIZE):
        noise[i, j] = phase_drift**2 * dt * later[i] * later[j]
    noise[0, 0] = spread**2 * (1 - kept**2)
    for i, j in np.ndindex(3, 3):
        stroke = after[1 + i] * after[1 + j] + after[4 + i] * after[4 + j]
        drift = shape_drift**2 * (stroke + covariance[1 + i, 1 + j] + covariance[4 + i, 4 + j]) * min(dt, memory)
        fresh = (i == j) * (onset * (1.0 if i == 2 else sideways)) ** 2 * (dt + travel / MM)
        middle[i, j] = drift / 3
        for first in range(1, SIZE, 3):
            noise[first + i, first + j] += (drift + fresh) * (second**2 if first > 6 else 1.0)

    if (after[7:] ** 2).sum() > 1.5 * (after[1:7] ** 2).sum() + depth**2 and 2 * after[0] < fastest:
        old, old_jacobian, old_noise = after.copy(), jacobian.copy(), noise.copy()
        for i, j in np.ndindex(SIZE, SIZE):
            row, column = 1 + (i == 0), 1 + (j == 0)  # the rate doubles
            after[i], jacobian[i, j] = row * old[_OCTAVE[i]], row * old_jacobian[_OCTAVE[i], j]
            noise[i, j] = row * column * old_noise[_OCTAVE[i], _OCTAVE[j]]
    return after, jacobian, noise, middle
