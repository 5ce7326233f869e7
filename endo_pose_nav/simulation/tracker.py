"""An electromagnetic tracker with a wrong registration and hand-eye angle, noise, lag and drop-outs."""

import numpy as np
from scipy.spatial.transform import Rotation

from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, inverse, rigid, unit
from endo_pose_nav.simulation.scenarios import Scenario

RATE = 40  # Hz
_NOISE = np.repeat([0.15 * MM, 0.2 * DEG], 3)
_UNRELATED_ERROR = np.array([0.8 * MM, 0.8 * MM, 6 * MM, 4 * DEG, 4 * DEG, 2.5 * DEG])


class Tracker:
    """`ct_from_tracker` and `sensor_from_camera` are what the user believes, and differ from the truth."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator, centre: Array, seconds: float) -> None:
        def error(size: float) -> Array:
            return unit(rng.normal(size=3)) * size * rng.uniform(0.7, 1.3)

        self._rng = rng
        self._noise = _UNRELATED_ERROR if scenario.unrelated else _NOISE
        self._ct_from_tracker = rigid(exp(error(2)), centre + error(0.25))
        self._sensor_from_camera = rigid(exp(error(0.5)), error(3 * MM))
        turn = exp(error(scenario.registration_deg * DEG))
        misregistration = rigid(turn, centre - turn @ centre + error(scenario.registration_mm * MM))
        self.ct_from_tracker = misregistration @ self._ct_from_tracker
        self.sensor_from_camera = self._sensor_from_camera @ rigid(exp(error(scenario.hand_eye_deg * DEG)), np.zeros(3))
        self.lag = rng.uniform(-1, 1) * scenario.lag_s
        self._waves = rng.normal(size=(3, 3)) * 2 * np.pi / (250 * MM)
        self._warp = rng.normal(0, 0.12 * DEG, (3, 3)) * scenario.divergence_mm
        starts = rng.uniform(2, max(seconds, 2), (int(seconds / 12) + 1) * scenario.dropouts)
        self._dropouts = [(start, start + rng.uniform(0.2, 0.9)) for start in starts]

    def measure(self, body_from_camera: Array) -> Array:
        """`tracker_from_sensor` (n, 4, 4) as reported for the camera's poses in the body."""
        steps = self._rng.normal(0, self._noise, (len(body_from_camera), 6))
        noisy = body_from_camera @ rigid(Rotation.from_rotvec(steps[:, 3:]).as_matrix(), steps[:, :3])
        warp = Rotation.from_rotvec(np.sin(noisy[:, :3, 3] @ self._waves) @ self._warp)  # of the magnetic field
        noisy[:, :3, :3] = warp.as_matrix() @ noisy[:, :3, :3]
        return inverse(self._ct_from_tracker) @ noisy @ inverse(self._sensor_from_camera)

    def delivers(self, time: float) -> bool:
        """Whether the sensor is seen at that time."""
        return not any(start <= time < end for start, end in self._dropouts)
