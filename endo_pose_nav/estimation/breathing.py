"""The breathing part of the correction: two harmonics that turn at one rate, each a vector in `ct`.

The state is the rate in rad/s, then each harmonic's displacement and what that was a quarter of its period ago.
So the phase, the depth and the direction of the breath are all linear in it.
"""

import math

import numpy as np

from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.jit import brief

SIZE = 13
DISPLACEMENTS = 1, 7  # where each harmonic's begins

_RATE, _RATE_SPREAD, _RATE_MEMORY = 2 * np.pi / 4.0, 0.35, 20.0
_RATES = 2 * np.pi / 10, 2 * np.pi / 1.8  # from 6 to 33 breaths a minute
_AXES = np.array([0.5, 0.5, 1.0])  # a lung moves mostly along the body
_SECOND = 0.4  # of the first harmonic's size
_DEPTH = 1.5 * MM  # until it has been learnt
_FADING = 40.0  # s

# Random walks, as standard deviations after one second or one millimetre of travel.
_RATE_DRIFT, _PHASE_DRIFT = 0.13, 0.28
_SHAPE_DRIFT, _MIDDLE_DRIFT = 0.17, 0.1  # as shares of the breath's size, and in its directions
_ONSET = 0.02 * MM, 0.025 * MM

_OCTAVE = np.r_[0, 7:13, 1:7]  # the state's order once the second harmonic has become the breath


def unknown() -> tuple[Array, Array]:
    """The mean and the standard deviations before any breath has been seen."""
    sizes = np.outer([1, 1, 0.7 * _SECOND, 0.7 * _SECOND], _AXES).ravel() * _DEPTH
    return np.append(_RATE, np.zeros(SIZE - 1)), np.append(_RATE_SPREAD, sizes)


@brief
def predicted(mean: Array, covariance: Array, dt: float, travel: float) -> tuple[Array, Array, Array, Array]:
    """The state `dt` later, its Jacobian and its added covariance; and the added covariance of the breath's middle."""
    kept, faded = math.exp(-dt / _RATE_MEMORY), math.exp(-dt / _FADING)
    after, later = np.empty(SIZE), np.zeros(SIZE)  # the second is the first's change with the phase
    jacobian, noise, middle = np.zeros((SIZE, SIZE)), np.zeros((SIZE, SIZE)), np.empty((3, 3))
    after[0], jacobian[0, 0] = min(max(_RATE + kept * (mean[0] - _RATE), _RATES[0]), _RATES[1]), kept
    for harmonic, first in enumerate(DISPLACEMENTS, 1):
        cos, sin = faded * math.cos(harmonic * mean[0] * dt), faded * math.sin(harmonic * mean[0] * dt)
        for now in range(first, first + 3):
            ago = now + 3
            after[now], after[ago] = cos * mean[now] - sin * mean[ago], sin * mean[now] + cos * mean[ago]
            later[now], later[ago] = -harmonic * after[ago], harmonic * after[now]
            jacobian[now, now], jacobian[now, ago], jacobian[ago, now], jacobian[ago, ago] = cos, -sin, sin, cos
            jacobian[now, 0], jacobian[ago, 0] = later[now] * min(dt, 1), later[ago] * min(dt, 1)

    for i, j in np.ndindex(SIZE, SIZE):
        noise[i, j] = _PHASE_DRIFT**2 * dt * later[i] * later[j]
    noise[0, 0] = _RATE_DRIFT**2 * _RATE_MEMORY / 2 * (1 - kept**2)
    for i, j in np.ndindex(3, 3):
        stroke = (
            after[1 + i] * after[1 + j]
            + after[4 + i] * after[4 + j]
            + covariance[1 + i, 1 + j]
            + covariance[4 + i, 4 + j]
        )
        stroke *= min(dt, _FADING)
        onset = (i == j) * _AXES[i] ** 2 * (_ONSET[0] ** 2 * dt + _ONSET[1] ** 2 * travel / MM)
        middle[i, j] = _MIDDLE_DRIFT**2 * stroke
        for first in range(1, SIZE, 3):
            noise[first + i, first + j] += (_SHAPE_DRIFT**2 * stroke + onset) * (_SECOND**2 if first > 6 else 1.0)

    if (after[7:] ** 2).sum() > 1.5 * (after[1:7] ** 2).sum() + _DEPTH**2 and 2 * after[0] < _RATES[1]:
        old, old_jacobian, old_noise = after.copy(), jacobian.copy(), noise.copy()
        for i, j in np.ndindex(SIZE, SIZE):
            row, column = 1 + (i == 0), 1 + (j == 0)  # the rate doubles
            after[i], jacobian[i, j] = row * old[_OCTAVE[i]], row * old_jacobian[_OCTAVE[i], j]
            noise[i, j] = row * column * old_noise[_OCTAVE[i], _OCTAVE[j]]
    return after, jacobian, noise, middle
