"""Airways that are not the patient's, placed where the patient's is. A pose must never be `tracking` in one."""

import numpy as np
from scipy.spatial.transform import Rotation

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, Array, inverse, retract, rigid
from endo_pose_nav.simulation.motion import Drive

_VIEWS = 6  # along the path, by which two airways are compared
_RAYS = Camera(12, 12, 6, 6, 5.5, 5.5).rays().reshape(-1, 3)
_STEP = np.repeat([1 * MM, 2 * DEG], 3)


def mirrored(surface: Surface, path: Array) -> Surface:
    """Left and right swapped, about the place where the camera's path (n, 4, 4) begins."""
    return Surface.facing_out(surface.vertices * [-1, 1, 1] + [2 * path[0, 0, 3], 0, 0], surface.triangles)


def lined_up(other: Surface, own: Surface, path: Array, rng: np.random.Generator, tries: int) -> Surface:
    """The other airway, at the one of so many registrations in which it looks most like the patient's from the path."""
    views, scene = path[np.linspace(0, len(path) - 1, _VIEWS).astype(int)], Scene(other)
    wanted, from_middle = _log_ranges(Scene(own), views), inverse(views[_VIEWS // 2]) @ views

    def unlikeness(middle: Array) -> float:
        return float(np.abs(_log_ranges(scene, middle @ from_middle) - wanted).mean())

    places = np.concatenate([Drive(scene, rng, 25, 7 * MM).at(rng.uniform(0, 25, tries)) for _ in range(4)])
    rolls = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi, (tries, 1))).as_matrix()
    best = min(rng.permutation(places)[:tries] @ rigid(rolls, np.zeros((tries, 3))), key=unlikeness)
    for _ in range(tries // 4):
        best = min(best, retract(best, rng.normal(0, _STEP)), key=unlikeness)
    own_from_other = views[_VIEWS // 2] @ inverse(best)
    return Surface.facing_out(other.vertices @ own_from_other[:3, :3].T + own_from_other[:3, 3], other.triangles)


def _log_ranges(scene: Scene, poses: Array) -> Array:
    return np.log(scene.cast(poses, _RAYS).ranges.clip(1 * MM, 200 * MM))
