"""How a scope is driven through an airway."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.geometry.poses import DEG, MM, Array, exp, rigid, unit
from endo_pose_nav.simulation import routes
from endo_pose_nav.simulation.noise import wander

_WALL_MARGIN = 1.2 * MM
_RATE = 30  # Hz: of the knots between which the motion is interpolated


class Drive:
    """The camera's true pose over time: along an itinerary, swaying and rolling."""

    def __init__(
        self, scene: Scene, rng: np.random.Generator, seconds: float, speed: float, *, tour: bool = False
    ) -> None:
        times = np.arange(-1, seconds + 1, 1 / _RATE)
        itinerary = (routes.tour if tour else routes.one_way)(scene, rng, times, speed)
        depth = ndimage.gaussian_filter1d(itinerary.depths, 0.3 * _RATE, mode="nearest")

        def ahead(by: float) -> Array:
            points = np.zeros((len(times), 3))
            for leg, route in enumerate(itinerary.routes):
                share = ndimage.gaussian_filter1d((itinerary.legs == leg) * 1.0, 0.3 * _RATE, mode="nearest")
                points += share[:, None] * route.at(depth + by)
            return points

        centre = ahead(0)
        room = np.maximum(scene.clearance(centre)[0] - _WALL_MARGIN, 0)
        position = centre + 0.3 * room[:, None] * wander(rng, times, 6, 3)
        position = ndimage.gaussian_filter1d(scene.pushed_inside(position, _WALL_MARGIN), 4, axis=0, mode="nearest")

        forward = unit(ahead(9 * MM) - ahead(-2 * MM))
        rotation = Rotation.align_vectors(forward[:1], [[0, 0, 1]])[0].as_matrix() @ exp([0, 0, rng.uniform(0, 7)])
        upright = []
        for heading in forward:  # carried along without twisting, as a scope's shaft is
            rotation = exp(np.cross(rotation[:, 2], heading)) @ rotation
            upright.append(rotation)
        sway = wander(rng, times, 5, 3) * [7, 7, 0] + wander(rng, times, 14, 3) * [0, 0, 25]
        poses = rigid((Rotation.from_matrix(upright) * Rotation.from_rotvec(sway * DEG)).as_matrix(), position)
        self._spline = CubicSpline(times, poses)

    def at(self, times: Array) -> Array:
        """`ct_from_camera` (n, 4, 4) at those times."""
        poses = self._spline(times)
        return rigid(Rotation.from_matrix(poses[:, :3, :3]).as_matrix(), poses[:, :3, 3])
