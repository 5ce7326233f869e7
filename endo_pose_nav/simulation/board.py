"""A tracked scope that looks at a checkerboard: a bag to calibrate from, with the answers."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import ndtr
from tqdm import tqdm

from endo_pose_nav.calibration.board import Board
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, Array, rigid, to_row
from endo_pose_nav.io.calibration import calibration_text
from endo_pose_nav.simulation.noise import wander
from endo_pose_nav.simulation.rig import EPOCH, FRAME_RATE, Rig
from endo_pose_nav.simulation.scenarios import Scenario
from endo_pose_nav.simulation.tracker import RATE, Tracker

BOARD = Board(9, 6, 2 * MM)
SWAY = 16 * DEG, 16 * DEG, 30 * DEG  # standard deviations of the camera's tilts and roll


def film_board(
    folder: Path, camera: Camera, seed: int, seconds: float, sway: tuple[float, ...] = SWAY, roam: float = 1.0
) -> dict[str, Any]:
    """Write bag/, which has no transforms, and the true camera.yaml. Returns the other answers."""
    rng = np.random.default_rng([seed, 6])
    tracker = Tracker(Scenario(lag_s=0.2), rng, np.zeros(3), seconds)
    times = np.arange(round(seconds * FRAME_RATE)) / FRAME_RATE
    sample_times = np.arange(-1 - rng.uniform(0, 1 / RATE), seconds + 1, 1 / RATE)
    everything = np.concatenate([times, sample_times - tracker.lag])
    turns = Rotation.from_rotvec(wander(rng, everything, 4, 3) * sway)
    # The board's middle stays near the optical axis, about as far away as it is wide.
    middle = (wander(rng, everything, 5, 3) * [3, 3, 2] * roam + [0, 0, 19]) * MM
    board_from_camera = rigid(turns.as_matrix(), -turns.apply(middle))
    samples, rays = tracker.measure(board_from_camera[len(times) :]), camera.rays().astype(np.float32)

    with closing(Rig(folder / "bag", camera)) as rig:
        events = sorted([(t + 0.02, n) for n, t in enumerate(times)] + [(t, ~n) for n, t in enumerate(sample_times)])
        for _, n in tqdm(events, "simulate", disable=None, leave=False):
            if n < 0:
                rig.publish_pose(EPOCH + sample_times[~n], samples[~n])
            else:
                rig.publish_frame(EPOCH + times[n], _picture(rays, board_from_camera[n], camera, rng))
    (folder / "camera.yaml").write_text(calibration_text(camera, "endoscope_optical"))
    answers = {"sensor_from_camera": to_row(tracker.sensor_from_camera).tolist(), "lag_s": tracker.lag}
    return {"board": f"{BOARD.across}x{BOARD.down}", "square_mm": BOARD.square / MM, **answers}


def _picture(rays: Array, board_from_camera: Array, camera: Camera, rng: np.random.Generator) -> Array:
    """Lit by the scope's own light, slightly blurred and noisy."""
    directions = rays @ board_from_camera[:3, :3].T.astype(np.float32)
    ranges = np.float32(-board_from_camera[2, 3]) / np.maximum(directions[..., 2], 0.05)
    squares = (directions[..., :2] * ranges[..., None] + board_from_camera[:2, 3].astype(np.float32)) / BOARD.square
    squares += np.array([BOARD.across + 1, BOARD.down + 1], np.float32) / 2
    blur = (0.7 * ranges / camera.fx / BOARD.square)[..., None]
    waves = 2 * ndtr(np.sin(np.pi * squares) / (np.pi * blur)) - 1
    within = (squares > 0).all(axis=2) & (squares[..., 0] < BOARD.across + 1) & (squares[..., 1] < BOARD.down + 1)
    albedo = np.where(within, 0.5 - 0.42 * waves[..., 0] * waves[..., 1], 0.92)
    light = (np.float32(np.median(ranges[::8, ::8])) / ranges) ** 0.9
    grey = 205 * np.minimum(albedo * light, 1.2) + 2 * rng.standard_normal(ranges.shape, np.float32)
    return cv2.cvtColor(np.clip(grey, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
