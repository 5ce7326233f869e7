"""A Kalman filter on the correction that takes the tracker's camera pose to the true one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.config import TrackerConfig
from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, rigid, skew, step_between
from endo_pose_nav.localization.fits import Fit

# The state.
SHIFT = slice(0, 3)  # in `ct`: registration error and the lung's change of shape
BREATH, BREATH_RATE = slice(3, 6), slice(6, 9)  # in `ct`: a damped oscillator
TURN = slice(9, 12)  # about the axes of `ct`: registration error
MOUNT = slice(12, 15)  # about the camera's axes: hand-eye error
WALL = 15  # how much wider the living airway is than the wall that the aligner casts against
BIAS = slice(16, 23)  # the aligner's error at this place, in its own standard deviations
_SIZE = 23

# Random walks: the standard deviation after one second, and after one millimetre of travel.
_DRIFT = np.zeros((2, _SIZE))
_DRIFT[:, SHIFT] = [[0.1 * MM], [0.2 * MM]]
_DRIFT[:, TURN] = [[0.1 * DEG], [0.15 * DEG]]
_DRIFT[:, MOUNT] = [[0.02 * DEG], [0.0]]
_DRIFT[:, WALL] = 0.05 * MM, 0.02 * MM

_BREATH_FREQUENCY = 2 * np.pi / 4  # rad/s
_BREATH_DAMPING = 0.25  # high enough to follow 8 to 25 breaths a minute
_BREATH_SIZE = 2.5 * MM  # until it has been learnt
_LEAST_BREATH = 0.3 * MM
_BREATH_MEMORY = 4.0  # s

_BIAS_LENGTH, _BIAS_TIME = 8 * MM, 10.0  # over which the aligner's error changes
_FIT_NOISE = 0.6  # the variance of its error from frame to frame, as a share of the lasting one
_FLAT = 0.015  # a fit of less sharpness does not move the pose along its weakest direction
_OUTLIER = 14.0  # squared Mahalanobis distance: 95% of a chi-square with 7 degrees of freedom
_UNITS = np.array([MM] * 3 + [3 * DEG] * 3 + [0.3 * MM])  # in which the aligner's errors are of like size
_LEAST_FIT_ERROR = 0.1  # in those units


@dataclass(frozen=True)
class Correction:
    """The belief at one time. It is never changed, so that one thread may read it while another makes the next."""

    stamp: float
    mean: Array
    covariance: Array
    noise: Array  # (7,) the tracker's variances, and none for the wall
    breathing: Array  # (3, 3) covariance of the breathing motion, learnt as it goes
    place: Array  # the tracker's position, slowly followed, so that noise does not count as travel
    travel: float = 0.0  # in the last prediction

    @classmethod
    def unknown(cls, stamp: float, tracked: Array, tracker: TrackerConfig) -> "Correction":
        """No correction, and all the doubt that a registered tracker deserves."""
        spread = np.ones(_SIZE)
        spread[SHIFT], spread[BREATH] = tracker.error_mm * MM, _BREATH_SIZE
        spread[BREATH_RATE] = _BREATH_SIZE * _BREATH_FREQUENCY
        spread[TURN] = spread[MOUNT] = tracker.error_deg * DEG / np.sqrt(2)
        spread[WALL] = 0.2 * MM
        noise = np.array([tracker.noise_mm * MM] * 3 + [tracker.noise_deg * DEG] * 3 + [0]) ** 2
        return cls(stamp, np.zeros(_SIZE), np.diag(spread**2), noise, _BREATH_SIZE**2 * np.eye(3), tracked[:3, 3])

    @property
    def wall(self) -> float:
        """How much wider the living airway is than the wall that the aligner casts against."""
        return float(self.mean[WALL])

    def apply(self, tracked: Array) -> Array:
        """The corrected `ct_from_camera`."""
        x = self.mean
        return rigid(exp(x[TURN]) @ tracked[:3, :3] @ exp(x[MOUNT]), tracked[:3, 3] + x[SHIFT] + x[BREATH])

    def uncertainty(self, pose: Array) -> Array:
        """Covariance (7, 7) of the corrected pose along its own axes, and of the wall's offset."""
        jacobian = _jacobian(pose)
        return jacobian @ self.covariance @ jacobian.T + np.diag(self.noise)

    def predicted(self, stamp: float, tracked: Array) -> "Correction":
        """The belief at a later time, when the tracker has moved on."""
        dt = max(stamp - self.stamp, 0.0)
        way = (tracked[:3, 3] - self.place) * -math.expm1(-dt / 0.3)
        travel = float(np.linalg.norm(way))
        kept = math.exp(-travel / _BIAS_LENGTH - dt / _BIAS_TIME)
        swing, unswung = _oscillator(dt)

        transition = np.eye(_SIZE)
        transition[SHIFT, TURN] = -skew(way)  # a turned registration shifts the camera as it advances
        transition[3:9, 3:9] = _blocks(swing, np.eye(3))
        transition[BIAS, BIAS] *= kept
        drift = _DRIFT[0] ** 2 * dt + _DRIFT[1] ** 2 * travel / MM
        drift[BIAS] = 1 - kept**2
        covariance = transition @ self.covariance @ transition.T + np.diag(drift)
        covariance[3:9, 3:9] += _blocks(unswung, self.breathing)

        rate = self.mean[BREATH_RATE]
        seen = (np.outer(rate, rate) + self.covariance[BREATH_RATE, BREATH_RATE]) / _BREATH_FREQUENCY**2
        seen += _LEAST_BREATH**2 * np.eye(3)
        breathing = self.breathing + (seen - self.breathing) * min(dt, 0.1) / _BREATH_MEMORY
        mean = transition @ self.mean
        return Correction(self.stamp + dt, mean, covariance, self.noise, breathing, self.place + way, travel)

    def updated(self, tracked: Array, fit: Fit, clarity: float = 1.0) -> tuple["Correction", float]:
        """The belief after a fit that counts for `clarity`, from 0 to 1; and the fit's squared Mahalanobis distance.

        Frames taken at one place share their error, so BIAS carries it: staring at a wall earns no confidence.
        """
        pose = self.apply(tracked)
        strengths, axes = np.linalg.eigh(fit.information * np.outer(_UNITS, _UNITS))
        variances = 1 / (np.maximum(strengths, 0) + 1e-4)
        asked = _UNITS * (axes @ (variances * (axes.T @ (fit.pull * _UNITS))))
        whiten = (axes / np.sqrt(variances + _LEAST_FIT_ERROR**2)) @ axes.T / _UNITS

        innovation = whiten @ (np.append(step_between(pose, fit.pose), fit.wall - self.wall) + asked) - self.mean[BIAS]
        jacobian = whiten @ _jacobian(pose)
        jacobian[:, BIAS] = np.eye(7)
        noise = _FIT_NOISE / clarity * np.eye(7) + (whiten * self.noise) @ whiten.T
        expected = jacobian @ self.covariance @ jacobian.T
        distance = float(innovation @ np.linalg.solve(expected + noise, innovation))
        noise = noise + (expected + noise) * max(distance / _OUTLIER - 1, 0)  # an outlier moves the belief little
        gain = np.linalg.solve(expected + noise, jacobian @ self.covariance).T
        # In a plain tube, small errors in the fit's axis would pass for a triangulation of the depth along it.
        axis = pose[:3, :3] @ fit.axis
        blind = np.outer(axis, axis) / (1 + (max(fit.sharpness, 0) / _FLAT) ** 4)
        for part in (SHIFT, BREATH, BREATH_RATE):
            gain[part] -= blind @ gain[part]
        rest = np.eye(_SIZE) - gain @ jacobian
        covariance = rest @ self.covariance @ rest.T + gain @ noise @ gain.T
        return replace(self, mean=self.mean + gain @ innovation, covariance=(covariance + covariance.T) / 2), distance


def _jacobian(pose: Array) -> Array:
    """How the corrected pose, along its own axes, and the wall's offset change with the state."""
    jacobian = np.zeros((7, _SIZE))
    jacobian[:3, SHIFT] = jacobian[:3, BREATH] = jacobian[3:6, TURN] = pose[:3, :3].T
    jacobian[3:6, MOUNT] = np.eye(3)
    jacobian[6, WALL] = 1
    return jacobian


def _oscillator(dt: float) -> tuple[Array, Array]:
    """The transition of position and rate, and the noise that keeps the position's variance at one."""
    w, decay = _BREATH_FREQUENCY, _BREATH_DAMPING * _BREATH_FREQUENCY
    ringing = math.sqrt(w**2 - decay**2)
    cos, sin = math.cos(ringing * dt), math.sin(ringing * dt) / ringing
    swing = math.exp(-decay * dt) * np.array([[cos + decay * sin, sin], [-(w**2) * sin, cos - decay * sin]])
    steady = np.diag([1, w**2])
    return swing, steady - swing @ steady @ swing.T


def _blocks(outer: Array, inner: Array) -> Array:
    """The Kronecker product of a 2 x 2 and a 3 x 3 matrix, at a tenth of `np.kron`'s cost."""
    return (outer[:, None, :, None] * inner[None, :, None, :]).reshape(6, 6)
