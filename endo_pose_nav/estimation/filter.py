"""A Kalman filter on the correction that takes the tracker's camera pose to the true one."""

import math
from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.config.settings import TrackerConfig
from endo_pose_nav.estimation import breathing
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.geometry import roll
from endo_pose_nav.geometry.pose_buffer import Motion
from endo_pose_nav.geometry.poses import DEG, MM, Array, local_coordinates, turned
from endo_pose_nav.support.jit import brief

# The state.
SHIFT = slice(0, 3)  # in `ct`: registration error and the lung's change of shape
SLOPE = slice(3, 6)  # how the shift changes as the camera advances along the airway
TURN = slice(6, 9)  # about the axes of `ct`: registration error, and the field's distortion
MOUNT = slice(9, 12)  # about the camera's axes: hand-eye error
WALL = 12  # how much wider the living airway is than the wall that the aligner casts against
BIAS = slice(13, 20)  # the aligner's error at this place, in its own standard deviations
JITTER = slice(20, 26)  # the tracker's passing error, along and about the camera's axes
BREATH = slice(26, 26 + breathing.SIZE)
ROLL = slice(BREATH.stop, BREATH.stop + roll.SIZE)  # idle, unless the sensor does not measure it
_SIZE = ROLL.stop
_VECTORS = np.r_[SHIFT, SLOPE, BREATH.start + 1 : BREATH.stop]  # the parts that are positions in `ct`

_POSITION = np.zeros((3, _SIZE))  # the camera's displacement in `ct`
for _start in (SHIFT.start, *(BREATH.start + n for n in breathing.DISPLACEMENTS)):
    _POSITION[:, _start : _start + 3] = np.eye(3)

_CONSTANT = np.zeros((7, _SIZE))  # of the Jacobian
_CONSTANT[3:6, MOUNT], _CONSTANT[:6, JITTER], _CONSTANT[6, WALL] = np.eye(3), np.eye(6), 1

_NO_NOISE = np.zeros((7, 7))

# Random walks: the variance after one second, and after one millimetre of travel.
_DRIFT, _DEFORMING = np.zeros((2, 2, _SIZE))
_DRIFT[:, MOUNT] = [[(0.02 * DEG) ** 2], [0.0]]
_DRIFT[:, WALL] = (0.05 * MM) ** 2, (0.02 * MM) ** 2
_DEFORMING[:, SHIFT] = (0.05 * MM) ** 2
_DEFORMING[:, TURN] = [[(0.22 * DEG) ** 2], [(0.38 * DEG) ** 2]]
_SLOPE, _SLOPE_LENGTH = 0.06, 30 * MM
_DEFORMATION, _DEFORMATION_LENGTH = (0.12, 4.0), 20 * MM  # its range, and the travel over which it is learnt

_ACCELERATION = np.repeat([25 * MM, 50 * DEG], 3)  # which a line through the tracker's samples misses
_JITTER_TIME, _JITTER_GAIN = 0.035, 2.2
_BRISK = np.array([14, 14, 55]) * MM  # a second: beyond these speeds it may well be the patient that moves
_HEAVE, _HEAVE_TIME = 40 * MM, 0.3  # the most of such a speed that counts, and for how long it lasts

_BIAS, _BIAS_LENGTH, _BIAS_TIME = 1.25, 6 * MM, 10.0  # the aligner's lasting error, and over what it changes
_FIT_NOISE = 0.65  # the variance of its error from frame to frame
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
    noise: Array  # (6,) the variances of one tracker sample
    transition: Array  # of the last prediction
    place: Array | None = None  # the camera's position, slowly followed, so that noise does not count as travel
    travel: float = 0.0  # in the last prediction
    deformation: float = 1.0  # how much this lung differs from its CT, as a factor on the variances of the drift
    upset: float = -math.inf  # when the patient last may have moved
    spindle: Array | None = None  # `sensor_from_camera` of a sensor that does not measure its roll

    @classmethod
    def unknown(cls, stamp: float, tracker: TrackerConfig, spindle: Array | None = None) -> "Correction":
        """No correction, and all the doubt that a registered tracker deserves."""
        mean, spread = np.zeros(_SIZE), np.full(_SIZE, _BIAS)
        spread[SHIFT], spread[SLOPE], spread[WALL] = tracker.error_mm * MM, _SLOPE, 0.2 * MM
        spread[TURN] = spread[MOUNT] = tracker.error_deg * DEG / np.sqrt(2)
        spread[JITTER] = np.repeat([tracker.noise_mm * MM, tracker.noise_deg * DEG], 3)
        mean[BREATH], spread[BREATH] = breathing.unknown()
        spread[ROLL] = roll.SPREAD
        return cls(stamp, mean, np.diag(spread**2), spread[JITTER] ** 2, np.eye(_SIZE), spindle=spindle)

    @property
    def wall(self) -> float:
        """How much wider the living airway is than the wall that the aligner casts against."""
        return float(self.mean[WALL])

    @property
    def breaths_a_minute(self) -> float:
        """The estimated rate."""
        return float(self.mean[BREATH.start]) * 60 / (2 * np.pi)

    def apply(self, tracked: Array) -> Array:
        """The corrected `ct_from_camera`."""
        if self.spindle is not None:
            tracked = roll.rolled(tracked, self.spindle, self.mean[ROLL.start])
        x, jitter = self.mean, self.mean[JITTER]
        pose = turned(tracked, x[TURN], x[MOUNT] + jitter[3:])
        pose[:3, 3] += _POSITION @ x + tracked[:3, :3] @ jitter[:3]
        return pose

    def uncertainty(self, pose: Array) -> Array:
        """Covariance (7, 7) of the corrected pose along its own axes, and of the wall's offset."""
        return _projected(self._jacobian(pose), self.covariance, _NO_NOISE)

    def predicted(self, stamp: float, motion: Motion) -> "Correction":
        """The belief at a later time, when the tracker has moved on."""
        dt, here = float(max(stamp - self.stamp, 0)), motion.pose[:3, 3] + _POSITION @ self.mean
        place = here if self.place is None else self.place
        way = (here - place) * -math.expm1(-dt / 0.3)
        travel = math.hypot(*way.tolist())

        breath = breathing.predicted(self.mean[BREATH], self.covariance[BREATH, BREATH], dt, travel)
        transition, noise = _steps(dt, way, self.deformation, self.noise, motion.pose, motion.noise, motion.beyond)
        if self.spindle is not None:
            transition[ROLL, ROLL], noise[ROLL, ROLL] = roll.predicted(dt)
        mean = _with_breath(self.mean, transition, noise, dt, motion.pose, motion.velocity, *breath)
        covariance = _projected(transition, self.covariance, noise)
        return replace(
            self, stamp=self.stamp + dt, mean=mean, covariance=covariance, transition=transition, place=place + way,
            travel=travel,
        )  # fmt: skip

    def loosened(self, shift: float, turn: float) -> "Correction":
        """The belief if the patient may just have moved by about so much along and about each axis."""
        added = np.zeros(_SIZE)
        added[SHIFT], added[TURN] = shift**2, turn**2
        return replace(self, covariance=self.covariance + np.diag(added), place=None, upset=self.stamp)

    def over_rolls(self, tracked: Array, likely: Array) -> list["Correction"]:
        """Beliefs that a search can start from: this one, or else one for each roll, beginning with that pose's."""
        if self.spindle is None or self.covariance[ROLL.start, ROLL.start] < roll.REACH**2:
            return [self]
        covariance = self.covariance.copy()
        covariance[ROLL], covariance[:, ROLL] = 0, 0
        covariance[ROLL, ROLL] = np.diag([roll.REACH, roll.SPREAD[1]]) ** 2
        first = self.mean[ROLL.start] + roll.angle_between(self.apply(tracked), likely, self.spindle)
        angles = first + np.arange(0, 2 * np.pi - 1e-6, 2 * roll.REACH)
        return [replace(self, mean=np.r_[self.mean[: ROLL.start], a, 0], covariance=covariance) for a in angles]

    def updated(self, tracked: Array, fit: Fit, clarity: float = 1.0) -> tuple["Correction", float]:
        """The belief after a fit that counts for `clarity`, from 0 to 1; and the fit's squared Mahalanobis distance.

        Frames taken at one place share their error, so BIAS carries it: staring at a wall earns no confidence.
        """
        pose = self.apply(tracked)
        strengths, axes = np.linalg.eigh(fit.information * np.outer(_UNITS, _UNITS))
        variances = 1 / (np.maximum(strengths, 0) + 1e-4)
        asked = _UNITS * (axes @ (variances * (axes.T @ (fit.pull * _UNITS))))
        whiten = (axes / np.sqrt(variances + _LEAST_FIT_ERROR**2)) @ axes.T / _UNITS
        innovation = (
            whiten @ (np.append(local_coordinates(pose, fit.pose), fit.wall - self.wall) + asked) - self.mean[BIAS]
        )
        jacobian = whiten @ self._jacobian(pose)
        jacobian[:, BIAS] = np.eye(7)

        # In a plain tube, small errors in the fit's axis would pass for a triangulation of the depth along it.
        axis = pose[:3, :3] @ fit.axis
        blind = np.outer(axis, axis) / (1 + (max(fit.sharpness, 0) / _FLAT) ** 4)
        after, distance = self.measured(jacobian, innovation, _FIT_NOISE / clarity * np.eye(7), blind)

        slope = after.mean[SLOPE]
        seen = min(_DEFORMATION[0] + slope @ slope / _SLOPE**2, _DEFORMATION[1])
        deformation = self.deformation + (seen - self.deformation) * min(self.travel / _DEFORMATION_LENGTH, 1)
        return replace(
            after, deformation=float(deformation), place=None if distance > _OUTLIER else self.place
        ), distance

    def measured(
        self, jacobian: Array, innovation: Array, noise: Array, blind: Array | None = None
    ) -> tuple["Correction", float]:
        """After any linear measurement, which moves no position by the part that `blind` (3, 3) projects on."""
        coupling = jacobian @ self.covariance
        expected = coupling @ jacobian.T + noise
        solved = np.linalg.solve(expected, np.column_stack([innovation, coupling]))
        distance = float(innovation @ solved[:, 0])
        widening = max(distance / _OUTLIER, 1)  # an outlier moves the belief little
        gain = solved[:, 1:].T / widening
        if blind is not None:
            gain[_VECTORS] -= (blind @ gain[_VECTORS].reshape(-1, 3, len(noise))).reshape(-1, len(noise))
        change = gain @ (widening * expected @ gain.T / 2 - coupling)  # Joseph's form, which holds for any gain
        return replace(
            self, mean=self.mean + gain @ innovation, covariance=self.covariance + change + change.T
        ), distance

    def _jacobian(self, pose: Array) -> Array:
        """How the corrected pose, along its own axes, and the wall's offset change with the state."""
        jacobian = _CONSTANT.copy()
        jacobian[:3] += pose[:3, :3].T @ _POSITION
        jacobian[3:6, TURN] = pose[:3, :3].T
        if self.spindle is not None:
            jacobian[:6, ROLL.start] = roll.twist(self.spindle)
        return jacobian


def lasting_part(pose: Array) -> Array:
    """The matrix that gives the correction's shift and turn in `ct`, for a camera at that pose, without the breath."""
    matrix = np.zeros((6, _SIZE))
    matrix[:3, SHIFT], matrix[3:, TURN], matrix[3:, MOUNT] = np.eye(3), np.eye(3), pose[:3, :3]
    return matrix


@brief
def _steps(
    dt: float, way: Array, deformation: float, sample: Array, pose: Array, share: float, beyond: float
) -> tuple[Array, Array]:
    """The transition and the added covariance of all but the breath and the roll, given a `sample`'s variances."""
    transition, noise, travel = np.eye(_SIZE), np.zeros((_SIZE, _SIZE)), math.sqrt((way**2).sum())
    for n in range(_SIZE):
        kept, steady = 1.0, 0.0  # of parts that fade, with the variance at which they stay
        if SLOPE.start <= n < SLOPE.stop:
            kept, steady = math.exp(-travel / _SLOPE_LENGTH), _SLOPE**2 * deformation
        elif BIAS.start <= n < BIAS.stop:
            kept, steady = math.exp(-travel / _BIAS_LENGTH - dt / _BIAS_TIME), _BIAS**2
        elif JITTER.start <= n < JITTER.stop:
            kept, missed = math.exp(-dt / _JITTER_TIME), _ACCELERATION[n - JITTER.start] * (beyond + 0.05) ** 2 / 2
            steady = sample[n - JITTER.start] * share * _JITTER_GAIN**2 + missed**2
        transition[n, n], noise[n, n] = kept, steady * (1 - kept**2)
        noise[n, n] += dt * (_DRIFT[0, n] + deformation * _DEFORMING[0, n])
        noise[n, n] += travel / MM * (_DRIFT[1, n] + deformation * _DEFORMING[1, n])
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        transition[SHIFT.start + i, SLOPE.start + i] = (way * pose[:3, 2]).sum()
        # A turned registration shifts the camera as it advances.
        transition[SHIFT.start + i, TURN.start + j], transition[SHIFT.start + i, TURN.start + k] = way[k], -way[j]
    return transition, noise


@brief
def _with_breath(
    before: Array, transition: Array, noise: Array, dt: float, pose: Array, velocity: Array,
    breath: Array, jacobian: Array, added: Array, middle: Array,
) -> Array:  # fmt: skip
    """Puts what `breathing.predicted` gives into the two matrices, and returns the predicted mean.

    The shift also gains variance in a cough or a slide: a speed that the breath and the scope do not account for.
    """
    mean, first = transition @ before, BREATH.start
    for i, j in np.ndindex(jacobian.shape):
        mean[first + i], transition[first + i, first + j], noise[first + i, first + j] = (
            breath[i],
            jacobian[i, j],
            added[i, j],
        )
    excess = np.zeros(3)
    if dt:
        breathed, own = _POSITION[:, BREATH] * (mean - before)[BREATH] / dt, velocity[:3].copy()
        for i, j in np.ndindex(3, 3):
            own[j] += pose[i, j] * breathed[i].sum()
        beyond = 1 - 1 / max(math.sqrt(((own / _BRISK) ** 2).sum()), 1)
        for i, j in np.ndindex(3, 3):
            excess[i] += pose[i, j] * own[j] * beyond
        excess = excess * (_HEAVE / max(math.sqrt((excess**2).sum()), _HEAVE))
    for i, j in np.ndindex(3, 3):
        heave = excess[i] * excess[j] + 0.1 * (excess**2).sum() * (i == j)
        noise[SHIFT.start + i, SHIFT.start + j] += middle[i, j] + heave * _HEAVE_TIME * min(dt, 0.1)
    return mean


@brief
def _projected(matrix: Array, covariance: Array, noise: Array) -> Array:
    return matrix @ covariance @ matrix.T + noise
