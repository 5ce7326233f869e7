"""The breathing part of the correction: two harmonics that turn at one rate, each a vector in `ct`.

The state is the rate in rad/s, then each harmonic's displacement and what that was a quarter of its period ago.
So the phase, the depth and the direction of the breath are all linear in it.
"""

import math

import numpy as np

from endo_pose_nav.geometry.poses import MM, Array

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

_QUARTER_TURN = np.kron([[0, -1], [1, 0]], np.eye(3))
_SPIN = np.kron(np.diag([1.0, 2.0]), _QUARTER_TURN)
_PARTS = np.array([np.kron(np.diag(one), turn) for one in np.eye(2) for turn in (np.eye(6), _QUARTER_TURN)])
_OCTAVE = np.diag([2.0] + [1.0] * 12)[np.r_[0, 7:13, 1:7]]  # for when the second harmonic has become the breath
_SHARES = np.diag([1, 1, _SECOND**2, _SECOND**2])[:, None, :, None]


def unknown() -> tuple[Array, Array]:
    """The mean and the standard deviations before any breath has been seen."""
    sizes = np.outer([1, 1, 0.7 * _SECOND, 0.7 * _SECOND], _AXES).ravel() * _DEPTH
    return np.append(_RATE, np.zeros(SIZE - 1)), np.append(_RATE_SPREAD, sizes)


def predicted(mean: Array, covariance: Array, dt: float, travel: float) -> tuple[Array, Array, Array, Array]:
    """The state `dt` later, its Jacobian and its added covariance; and the added covariance of the breath's middle."""
    kept, angle = math.exp(-dt / _RATE_MEMORY), mean[0] * dt
    weights = math.exp(-dt / _FADING) * np.array([f(n * angle) for n in (1, 2) for f in (math.cos, math.sin)])
    turn = (weights @ _PARTS.reshape(4, -1)).reshape(SIZE - 1, SIZE - 1)
    waves = turn @ mean[1:]
    later = _SPIN @ waves  # their change with the phase
    jacobian, noise = np.zeros((2, SIZE, SIZE))
    jacobian[0, 0], jacobian[1:, 0], jacobian[1:, 1:] = kept, later * min(dt, 1), turn

    first = waves[:6].reshape(2, 3)
    stroke = (first.T @ first + covariance[1:4, 1:4] + covariance[4:7, 4:7]) * min(dt, _FADING)
    shape = _SHAPE_DRIFT**2 * stroke + np.diag(_AXES**2 * (_ONSET[0] ** 2 * dt + _ONSET[1] ** 2 * travel / MM))
    noise[0, 0] = _RATE_DRIFT**2 * _RATE_MEMORY / 2 * (1 - kept**2)
    noise[1:, 1:] = _PHASE_DRIFT**2 * dt * later[:, None] * later + (_SHARES * shape[:, None]).reshape(12, 12)
    mean = np.concatenate([[min(max(_RATE + kept * (mean[0] - _RATE), _RATES[0]), _RATES[1])], waves])
    if waves[6:] @ waves[6:] > 1.5 * waves[:6] @ waves[:6] + _DEPTH**2 and 2 * mean[0] < _RATES[1]:
        mean, jacobian, noise = _OCTAVE @ mean, _OCTAVE @ jacobian, _OCTAVE @ noise @ _OCTAVE.T
    return mean, jacobian, noise, _MIDDLE_DRIFT**2 * stroke
