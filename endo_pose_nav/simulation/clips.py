"""Short clips with their truth, for training: three frames of one take, and virtual views from near them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.poses import DEG, MM, Array, inverse, retract
from endo_pose_nav.geometry.window import Window
from endo_pose_nav.networks.inference import VIEW_MARGIN
from endo_pose_nav.simulation.appearance import random_camera, training_appearance
from endo_pose_nav.simulation.motion import Drive
from endo_pose_nav.simulation.obstructions import Obstruction
from endo_pose_nav.simulation.patient import Patient
from endo_pose_nav.simulation.scenarios import SCENARIOS
from endo_pose_nav.simulation.scope import Scope

_PER_SCOPE, _PER_DRIVE = 15, 60  # clips
_DRIVE_SECONDS = 50
_OBSTRUCTED = 0.1
# For each virtual view: the frame that it is near, and how far off it is in its own axes. The first two are a
# tracker's error. The others are what is left of that after a correction or two.
_VIEWS = (
    (0, np.array([1.1 * MM, 1.1 * MM, 6.5 * MM, 5 * DEG, 5 * DEG, 4 * DEG])),
    (1, np.array([0.9 * MM, 0.9 * MM, 5.5 * MM, 4 * DEG, 4 * DEG, 3 * DEG])),
    (2, np.array([0.7 * MM, 0.7 * MM, 2.5 * MM, 2.5 * DEG, 2.5 * DEG, 2.5 * DEG])),
    (1, np.array([0.4 * MM, 0.4 * MM, 1.0 * MM, 1.5 * DEG, 1.5 * DEG, 2 * DEG])),
)


def simulate_clips(surface: Surface, rng: np.random.Generator, count: int, size: int) -> dict[str, Array]:
    """`count` clips in one airway, as the arrays that `training.clips` describes."""
    wall = Patient(surface, SCENARIOS["exact"], rng, 0).wall(0)
    ct = Scene(surface.widened(AirwayConfig().wall_offset_mm * MM))
    arrays: dict[str, list[Array]] = defaultdict(list)
    for n, poses in zip(range(count), _takes(wall, rng), strict=False):
        if n % _PER_SCOPE == 0:
            camera = random_camera(rng, size * 3 // 2, (70, 112))
            scope = Scope(camera, training_appearance(rng), rng)
            window = Window(camera, scope.field, size)
            renderer = Renderer(ct, window.view)
        scope.restyle(training_appearance(rng))
        kind, seed = str(rng.choice(["mucus", "tool"])), int(rng.integers(2**31))
        obstruction = Obstruction(kind, 0, 1, seed) if rng.uniform() < _OBSTRUCTED else None
        for pose, time in zip(poses, rng.uniform(0.1, 0.8) + np.array([0, 0.05, 0.1]), strict=True):
            shot = scope.film(wall, pose, time, obstruction)
            light = window.shrink(shot.light)
            light = np.minimum(light / np.quantile(light[::3, ::3], 0.98), 1) ** (1 / 2.2)
            arrays["images"].append(window.picture(shot.image))
            arrays["shadings"].append(window.masked((255 * light).astype(np.uint8)))
            arrays["depths"].append(_stored(window.shrink(np.where(shot.depth > 0, shot.depth, np.nan)), window))
        starts = _inside(ct, [retract(poses[near], rng.normal(0, off * rng.uniform(0.6, 1.4))) for near, off in _VIEWS])
        views = [renderer.render(start) for start in starts]
        arrays["views"].append(np.array([window.masked(view.image[..., 0]) for view in views]))
        arrays["view_depths"].append(np.array([_stored(view.depth, window) for view in views]))
        arrays["view_poses"].append((inverse(poses[1]) @ starts).astype(np.float32))
        arrays["poses"].extend((inverse(poses[1]) @ poses).astype(np.float32))
        arrays["lenses"].append(window.lens.astype(np.float32))
    return {name: np.array(values) for name, values in arrays.items()} | {"clips": np.arange(3 * count).reshape(-1, 3)}


def _takes(wall: Scene, rng: np.random.Generator) -> Iterator[Array]:
    """Three poses each: on a drive, but less steady, and at times turned towards the wall."""
    while True:
        drive = Drive(wall, rng, _DRIVE_SECONDS, speed=7 * MM)
        for _ in range(_PER_DRIVE):
            gap = np.exp(rng.uniform(np.log(0.03), np.log(0.4))) * rng.choice([-1, 1])
            poses = drive.at(rng.uniform(0, _DRIVE_SECONDS) + gap * np.array([-1, 0, 1]))
            tilt = rng.choice([3, 10, 24], p=[0.45, 0.4, 0.15]) * DEG
            aside = rng.normal(0, [0.5 * MM, 0.5 * MM, 0, tilt, tilt, np.pi])
            shake = np.array([1.5 * MM] * 3 + [7 * DEG] * 3) * abs(gap)
            yield _inside(wall, [retract(retract(pose, aside), rng.normal(0, shake)) for pose in poses])


def _inside(scene: Scene, poses: list[Array]) -> Array:
    inside = np.array(poses)
    inside[:, :3, 3] = scene.pushed_inside(inside[:, :3, 3], VIEW_MARGIN)
    return inside


def _stored(depth: Array, window: Window) -> Array:
    return np.where(window.inside & np.isfinite(depth), depth, 0).astype(np.float16)
