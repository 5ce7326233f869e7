"""`sensor_from_camera` and the time offset, from a bag in which the tracked scope looks at a checkerboard at rest."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from endo_pose_nav.calibration.board import Board
from endo_pose_nav.calibration.reading import Reader
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.pose_buffer import PoseBuffer
from endo_pose_nav.geometry.poses import DEG, MM, Array, inverse, log, retract, rigid
from endo_pose_nav.io.bags import Bag
from endo_pose_nav.support.errors import NavError

_PERIOD = 0.06  # s between the frames that are searched
_FEWEST, _MOST = 20, 600  # views
_LEAST_TURN = 3 * DEG  # standard deviation, about the second most used axis
_LAGS = np.linspace(-0.5, 0.5, 21)  # s
_NOISE = np.repeat([0.15 * MM, 0.25 * DEG], 3)
_LARGEST_SIGMAS = np.array([0.25 * MM] * 3 + [0.25 * DEG] * 3 + [0.005])  # the largest standard deviations accepted
_MOST_RESIDUAL = 1.5 * MM, 2 * DEG
_HALF_TURN = np.diag([-1.0, -1, 1, 1])


class HandEye(NamedTuple):
    """A calibration, with what it rests on."""

    sensor_from_camera: Array
    lag: float  # s by which the tracker's stamps are later than the video's
    views: int
    residuals: tuple[float, float]  # of the camera's position and rotation, as root mean squares
    sigmas: Array  # (7,) standard deviations

    def __str__(self) -> str:
        mm, deg, ms = math.hypot(*self.sigmas[:3]) / MM, math.hypot(*self.sigmas[3:6]) / DEG, self.sigmas[6] * 1e3
        apart = np.linalg.norm(self.sensor_from_camera[:3, 3]) / MM
        return (
            f"From {self.views} views: the camera is {apart:.2f} mm from the "
            f"sensor, and the tracker lags by {self.lag * 1e3:.1f} ms. The tracker and the board are left "
            f"{self.residuals[0] / MM:.2f} mm and {self.residuals[1] / DEG:.2f} degrees apart (root mean square). From "
            f"noise alone, the result is uncertain by {mm:.2f} mm, {deg:.2f} degrees and {ms:.1f} ms."
        )


class _Samples(Reader):
    def __init__(self, config: Config) -> None:
        super().__init__(config, full_size=True)
        self.poses: dict[float, Array] = {}

    def on_sample(self, stamp: float, tracker_from_sensor: Array) -> None:
        self.poses[stamp] = tracker_from_sensor

    def on_clock_jump(self) -> None:
        raise NavError("The bag's stamps jump back, so its frames cannot be matched with the tracker. Record it anew.")


def calibrate_hand_eye(bag: Bag, config: Config, board: Board) -> HandEye:
    """OpenCV's solver gives a start for each time offset, and least squares refines the best."""
    stamps, seen, tracker = _read(bag, config, board)
    seen = _unflipped(seen, _sampled(tracker, stamps))
    turns = Rotation.from_matrix(seen[:, :3, :3])
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov((turns * turns.mean().inv()).as_rotvec().T)).clip(0))
    if spreads[1] < _LEAST_TURN:
        lacks = "hardly turned" if spreads[2] < _LEAST_TURN else "turned about one axis only"
        raise NavError(
            f"The scope {lacks}, which leaves the hand-eye transform unknown. Keep the board in view, and tilt "
            "the scope up and down, left and right, and roll it, each by 15 degrees or more."
        )

    def errors(sensor_from_camera: Array, tracker_from_board: Array, lag: float) -> Array:
        left = seen @ inverse(tracker_from_board) @ _sampled(tracker, stamps + lag) @ sensor_from_camera
        return np.hstack([left[:, :3, 3], Rotation.from_matrix(left[:, :3, :3]).as_rotvec()]) / _NOISE

    starts = [(*_solved(_sampled(tracker, stamps + lag), seen), lag) for lag in _LAGS]
    hand, world, lag = min(starts, key=lambda start: np.nan_to_num(np.abs(errors(*start)).mean(), nan=np.inf))

    def unpacked(x: Array) -> tuple[Array, Array, float]:
        return (
            retract(hand, x[:6] * _LARGEST_SIGMAS[:6]),
            retract(world, x[7:] * _LARGEST_SIGMAS[:6]),
            lag + x[6] * _LARGEST_SIGMAS[6],
        )

    fit = least_squares(lambda x: errors(*unpacked(x)).ravel(), np.ones(13), loss="soft_l1", f_scale=2, diff_step=0.1)
    left = fit.fun.reshape(-1, 2, 3) * _NOISE.reshape(2, 3)
    shift, turn = np.sqrt(np.square(left).sum(axis=2).mean(axis=0))
    if shift > _MOST_RESIDUAL[0] or turn > _MOST_RESIDUAL[1]:
        raise NavError(
            f"No hand-eye transform fits: the tracker and the board stay {shift / MM:.1f} mm and {turn / DEG:.1f} "
            "degrees apart. Check --square-mm, the camera's calibration, tracker.units, and that the board lay still."
        )
    sigmas = np.sqrt(np.linalg.inv(fit.jac.T @ fit.jac + 1e-9 * np.eye(13)).diagonal()[:7] * np.mean(fit.fun**2))
    if sigmas.max() > 1:
        lacks = (
            "time offset: move the scope back and forth faster"
            if sigmas.argmax() == 6
            else "transform: turn it further"
        )
        raise NavError(f"The motion is too slight for the {lacks}, and record for longer.")
    sensor_from_camera, _, best_lag = unpacked(fit.x)
    return HandEye(
        sensor_from_camera, float(best_lag), len(seen), (float(shift), float(turn)), sigmas * _LARGEST_SIGMAS
    )


def _read(bag: Bag, config: Config, board: Board) -> tuple[Array, Array, PoseBuffer]:
    """The stamps and `camera_from_board` of the frames that have both the board and the tracker."""
    samples, views, searched = _Samples(config), {}, -math.inf
    for frame in samples.frames(bag):
        if frame.stamp - searched >= _PERIOD:
            searched, corners = frame.stamp, board.corners(frame.image)
            if corners is not None and (pose := board.pose(corners, frame.camera)) is not None:
                views[frame.stamp] = pose
    order = sorted(samples.poses)
    tracker = PoseBuffer.of(np.array(order), np.array([samples.poses[stamp] for stamp in order]), 0.02)
    stamps = [stamp for stamp in views if all(tracker.at(stamp + lag) for lag in _LAGS[::2])]
    if len(stamps) < _FEWEST:
        raise NavError(
            f"{len(views)} frames show a whole {board}, and {len(stamps)} of them have the tracker for half a "
            f"second to either side; {_FEWEST} are needed."
        )
    stamps = stamps[:: 1 + len(stamps) // _MOST]
    return np.array(stamps), np.array([views[stamp] for stamp in stamps]), tracker


def _sampled(tracker: PoseBuffer, stamps: Array) -> Array:
    """A stamp in a hole takes the pose before it, and the fit takes that for an outlier."""
    poses = [np.eye(4)]
    for stamp in stamps:
        poses.append(motion.pose if (motion := tracker.at(stamp)) else poses[-1])
    return np.array(poses[1:])


def _unflipped(seen: Array, tracked: Array) -> Array:
    """The board may be found either way round. The camera turns by the same angle as the sensor, which tells."""
    poses = [seen[0]]
    for pose, before, now in zip(seen[1:], tracked, tracked[1:], strict=False):
        angle = np.linalg.norm(log(before[:3, :3].T @ now[:3, :3]))
        turns = [np.linalg.norm(log((either @ inverse(poses[-1]))[:3, :3])) for either in (pose, pose @ _HALF_TURN)]
        poses.append(pose if abs(turns[0] - angle) < abs(turns[1] - angle) else pose @ _HALF_TURN)
    return np.array(poses)


def _solved(tracked: Array, seen: Array) -> tuple[Array, Array]:
    """`sensor_from_camera` and `tracker_from_board`. The solver's time grows with the square of the views."""
    few = slice(None, None, 1 + len(seen) // 40)
    a, b, c, d = (list(poses[few, :3, part]) for poses in (tracked, seen) for part in (slice(3), 3))
    rotation, shift = cv2.calibrateHandEye(a, b, c, d, method=cv2.CALIB_HAND_EYE_PARK)
    hand = rigid(rotation, shift.ravel()) if np.isfinite(rotation).all() and np.linalg.det(rotation) > 0 else np.eye(4)
    boards = tracked @ hand @ seen
    return hand, rigid(Rotation.from_matrix(boards[:, :3, :3]).mean().as_matrix(), boards[:, :3, 3].mean(axis=0))
