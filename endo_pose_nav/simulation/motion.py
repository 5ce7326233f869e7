"""How a scope is driven through an airway."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, rigid, unit
from endo_pose_nav.simulation import routes
from endo_pose_nav.simulation.noise import wander

_WALL_MARGIN = 1.2 * MM
_SCRAPING = 0.7 * MM
_JERK = 28 * MM  # a second; with the drive's own changes of pace it reaches 40 and more
_FACING_DEG = 40
_RATE = 30  # Hz: of the knots between which the motion is interpolated


class Drive:
    """The camera's true pose over time: along an itinerary, swaying and rolling."""

    def __init__(
        self, scene: Scene, rng: np.random.Generator, seconds: float, speed: float,
        *, tour: bool = False, rough: bool = False, deep: bool = False,
    ) -> None:  # fmt: skip
        """A `rough` drive jerks, scrapes along the wall and at times faces it. A `deep` one goes to a route's end."""
        times = np.arange(-1, seconds + 1, 1 / _RATE)
        speeds = 0.6 * speed + _JERK * _spells(rng, times, 4, 0.15) if rough else speed
        itinerary = (routes.tour if tour else partial(routes.one_way, deep=deep))(scene, rng, times, speeds)
        depth = ndimage.gaussian_filter1d(itinerary.depths, (0.05 if rough else 0.3) * _RATE, mode="nearest")
        margin, roaming = (_SCRAPING, 0.7) if rough else (_WALL_MARGIN, 0.3)

        def ahead(by: float) -> Array:
            points = np.zeros((len(times), 3))
            for leg, route in enumerate(itinerary.routes):
                share = ndimage.gaussian_filter1d((itinerary.legs == leg) * 1.0, 0.3 * _RATE, mode="nearest")
                points += share[:, None] * route.at(depth + by)
            return points

        centre = ahead(0)
        room = np.maximum(scene.clearance(centre)[0] - margin, 0)
        position = centre + roaming * room[:, None] * wander(rng, times, 6, 3)
        position = scene.pushed_inside(position, margin)
        position = ndimage.gaussian_filter1d(position, 2 if rough else 4, axis=0, mode="nearest")

        forward = unit(ahead(9 * MM) - ahead(-2 * MM))
        rotation = Rotation.align_vectors(forward[:1], [[0, 0, 1]])[0].as_matrix() @ exp([0, 0, rng.uniform(0, 7)])
        upright = []
        for heading in forward:  # carried along without twisting, as a scope's shaft is
            rotation = exp(np.cross(rotation[:, 2], heading)) @ rotation
            upright.append(rotation)
        sway = wander(rng, times, 5, 3) * [7, 7, 0] + wander(rng, times, 14, 3) * [0, 0, 25]
        if rough:
            sway[:, :2] += _FACING_DEG * _spells(rng, times, 9, 0.6)[:, None] * unit(wander(rng, times, 20, 2))
        poses = rigid((Rotation.from_matrix(upright) * Rotation.from_rotvec(sway * DEG)).as_matrix(), position)
        self._spline = CubicSpline(times, poses)

    def at(self, times: Array) -> Array:
        """`ct_from_camera` (n, 4, 4) at those times."""
        poses = self._spline(times)
        return rigid(Rotation.from_matrix(poses[:, :3, :3]).as_matrix(), poses[:, :3, 3])


def _spells(rng: np.random.Generator, times: Array, every: float, lasting: float) -> Array:
    """A signal that rises from 0 to 1 for about so many seconds, once in every so many."""
    middles = np.arange(times[0], times[-1], every)
    middles = middles + rng.uniform(0.3, 1, len(middles)) * every
    return np.exp(-0.5 * ((times[:, None] - middles) / lasting) ** 2).max(axis=1)
