"""The filter's state: where each part lies, and what is known of it without the video."""

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation import breathing
from endo_pose_nav.estimation.priors import Motion
from endo_pose_nav.geometry.poses import DEG, MM, Array, six

SHIFT = slice(0, 3)  # in `ct`: registration error and the lung's change of shape
SLOPE = slice(3, 6)  # how the shift changes as the camera advances along the airway
TURN = slice(6, 9)  # about the axes of `ct`: registration error, and the field's distortion
MOUNT = slice(9, 12)  # about the camera's axes: hand-eye error
WALL = 12  # how much wider the living airway is than the wall that the aligner casts against
BIAS = slice(13, 20)  # the aligner's lasting error at this place, in its own standard deviations
OFFSET = slice(20, 26)  # the prior's passing error along and about the camera's axes, or what it does not measure
VELOCITY = slice(26, 32)  # the camera's, for dead reckoning
BREATH = slice(32, 32 + breathing.SIZE)
SIZE = BREATH.stop

POSITION = np.zeros((3, SIZE))  # takes the state to the camera's displacement in `ct`
for _start in (SHIFT.start, *(BREATH.start + n for n in breathing.DISPLACEMENTS)):
    POSITION[:, _start : _start + 3] = np.eye(3)


def unknown(motion: Motion, config: Config, bias_share: float) -> tuple[Array, Array]:
    """The mean and the covariance for no correction, with all the doubt that a registered tracker deserves."""
    tracker, p = config.tracker, config.estimator
    mean, spread = np.zeros(SIZE), np.empty(SIZE)
    spread[SHIFT], spread[SLOPE], spread[WALL] = tracker.error_mm * MM, p.correction.slope, p.correction.wall_mm * MM
    spread[TURN] = spread[MOUNT] = tracker.error_deg * DEG / np.sqrt(2)
    spread[BIAS], spread[OFFSET] = np.sqrt(bias_share), np.sqrt(motion.variance)
    mean[VELOCITY], spread[VELOCITY] = motion.velocity, p.motion.speed
    mean[BREATH], spread[BREATH] = breathing.unknown(p.breathing)
    covariance, any_angle = np.diag(spread**2), motion.free * six(0, np.pi / np.sqrt(3))
    covariance[OFFSET, OFFSET] += any_angle @ any_angle.T
    return mean, covariance
