"""The process model: how the state changes from one motion to the next."""

import math

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation import breathing
from endo_pose_nav.estimation.evidence import NoiseModel
from endo_pose_nav.estimation.state import BIAS, BREATH, OFFSET, POSITION, SHIFT, SIZE, SLOPE, TURN, VELOCITY, WALL
from endo_pose_nav.geometry.poses import DEG, MM, Array
from endo_pose_nav.support.jit import brief


class ProcessModel:
    """The parameters in SI units, as the compiled functions below take them."""

    def __init__(self, config: Config, noise: NoiseModel) -> None:
        self.config, self.parameters, self.noise = config, config.estimator, noise
        motion, p = config.estimator.motion, config.estimator.correction
        bias = noise.bias_share, noise.bias_length_mm * MM, noise.bias_time_s
        self.drift = np.array([p.drift_mm * MM, p.drift_deg * DEG, p.slope, p.slope_length_mm * MM, *bias])
        self.passing = np.array([*motion.speed, motion.velocity_memory_s, motion.smoothing_s])
        self.fastest = motion.speed * [1, 1, *[motion.burst] * 4]
        self.breathing = breathing.packed(config.estimator.breathing)


@brief
def drifted(
    mean: Array, covariance: Array, dt: float, way: Array, forward: Array, deformation: float, p: Array, breath: Array
) -> tuple[Array, Array, Array]:
    """The mean, the transition and the added covariance of the parts that last, after the camera has gone that way."""
    drift, turning, slope, slope_length, bias_share, bias_length, bias_seconds = p
    transition, noise, travel = np.eye(SIZE), np.zeros((SIZE, SIZE)), math.sqrt((way**2).sum())
    walk = dt + travel / MM
    for n in range(SIZE):
        kept, steady = 1.0, 0.0  # of parts that fade, with the variance at which they stay
        if SLOPE.start <= n < SLOPE.stop:
            kept, steady = math.exp(-travel / slope_length), slope**2 * deformation
        elif BIAS.start <= n < BIAS.stop:
            kept, steady = math.exp(-travel / bias_length - dt / bias_seconds), bias_share
        transition[n, n], noise[n, n] = kept, steady * (1 - kept**2)
    noise[WALL, WALL] = drift**2 * dt
    for i in range(3):
        j, k, shift = (i + 1) % 3, (i + 2) % 3, SHIFT.start + i
        noise[shift, shift] = drift**2 * deformation * walk
        noise[TURN.start + i, TURN.start + i] = turning**2 * deformation * walk
        transition[shift, SLOPE.start + i] = (way * forward).sum()
        # A turned registration shifts the camera as it advances.
        transition[shift, TURN.start + j], transition[shift, TURN.start + k] = way[k], -way[j]
    after = transition @ mean
    first, last = BREATH.start, BREATH.stop
    own = covariance[first:last, first:last]
    state, jacobian, added, middle = breathing.predict(mean[BREATH], own, dt, travel, breath)
    for i, j in np.ndindex(jacobian.shape):
        after[first + i], transition[first + i, first + j] = state[i], jacobian[i, j]
        noise[first + i, first + j] = added[i, j]
    for i, j in np.ndindex(3, 3):
        noise[SHIFT.start + i, SHIFT.start + j] += middle[i, j]
    return after, transition, noise


@brief
def dead_reckoned(
    mean: Array, transition: Array, noise: Array, dt: float, follows: bool,
    free: Array, velocity: Array, variance: Array, p: Array,
) -> Array:  # fmt: skip
    """Fills in the offset and the velocity, and returns the step that the prior's pose must take in their place.

    In the `free` directions the velocity fades and the offset integrates it. In the others the velocity is the prior's
    own, and the offset is its noise, which is forgotten unless this motion `follows` one of the same prior.
    """
    memory, window = p[6:]
    kept, faded = follows * math.exp(-dt / window), math.exp(-dt / memory)
    glide, wander = memory * (1 - faded), memory**2 * max(2 * dt / memory - 3 + 4 * faded - faded**2, 0)
    o, v, before, step = OFFSET.start, VELOCITY.start, mean.copy(), np.zeros(6)
    for i in range(6):
        mean[o + i] = mean[v + i] = 0
        for j in range(6):
            measured = (i == j) - free[i, j]
            step[i] += free[i, j] * (before[o + j] + glide * before[v + j])
            mean[o + i] += kept * measured * before[o + j]
            mean[v + i] += faded * free[i, j] * before[v + j] + measured * velocity[j]
            transition[o + i, o + j] = kept * measured + free[i, j]
            transition[o + i, v + j], transition[v + i, v + j] = glide * free[i, j], faded * free[i, j]
            for k in range(6):
                both_free, both_measured = free[i, k] * free[j, k], ((i == k) - free[i, k]) * ((j == k) - free[j, k])
                noise[o + i, o + j] += both_free * p[k] ** 2 * wander + both_measured * variance[k] * (1 - kept**2)
                noise[v + i, v + j] += p[k] ** 2 * (both_free * (1 - faded**2) + both_measured * window / memory)
                noise[o + i, v + j] += both_free * p[k] ** 2 * glide * (1 - faded)
            noise[v + j, o + i] = noise[o + i, v + j]
    return step


@brief
def jumped(noise: Array, excess: Array, step: Array, change: Array, pose: Array, reach: Array) -> Array:
    """The one model of a jump: motion of the prior that no scope could make is an error of unknown truth.

    `excess` (6,) is the sum of that motion so far, along the camera's axes. It gains the prior's `step`, less the
    breath in the state's `change`, and loses what a scope can `reach` meanwhile. As far as it grows, the shift and the
    turn gain variance along it. That covers a cough, a patient who slides, and a tracker that leaps near metal.
    """
    after = excess + step
    for i, j in np.ndindex(3, 3):
        after[j] += pose[i, j] * (POSITION[i, BREATH.start :] * change[BREATH.start :]).sum()
    for first, part in ((0, SHIFT.start), (3, TURN.start)):
        own, before = after[first : first + 3], excess[first : first + 3]
        own *= 1 - 1 / max(math.sqrt(((own / reach[first : first + 3]) ** 2).sum()), 1)
        size = (own**2).sum()
        growth = size - (before**2).sum()
        if growth > 0:
            for i, j in np.ndindex(3, 3):
                along = (pose[i, :3] * own).sum() * (pose[j, :3] * own).sum() / size
                noise[part + i, part + j] += growth * (along + 0.1 * (i == j))
    return after


@brief
def propagated(matrix: Array, covariance: Array, noise: Array) -> Array:
    """The covariance of the matrix times the state, with noise."""
    return matrix @ covariance @ matrix.T + noise
