"""From a pose to where it is in the tree and on the route, and where to steer."""

import math
from dataclasses import dataclass

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import Tree
from endo_pose_nav.config.settings import TARGET, GuidanceConfig, refuse_other_airway
from endo_pose_nav.geometry.poses import MM, Array, from_row, unit
from endo_pose_nav.guidance.route import Route, Turn, plan_route

_ASTRAY = 0.5 * MM  # outside the route's own lumen


@dataclass(frozen=True)
class Steering:
    """The part of the guidance that needs a target."""

    along: float  # the route; in a wrong branch, to where that left it
    remaining: float  # along the airway to the route's end, the way back out of a wrong branch included
    to_target: float  # in a straight line
    wrong_branch: bool
    aim: Array  # in `ct`: a point further along the route, the target at its end, or the way back
    in_camera: Array  # the unit direction to that point
    in_channel: Array  # the same from the working channel's mouth, along its axes
    turn: Turn | None  # the next


@dataclass(frozen=True)
class Guidance:
    """For one pose."""

    branch: int
    name: str
    generation: int
    to_wall: float  # negative outside the lumen
    steering: Steering | None


class Guide:
    """It keeps nothing from one pose to the next."""

    def __init__(self, scene: Scene, tree: Tree, config: GuidanceConfig) -> None:
        self.scene, self.tree, self._config = scene, tree, config
        self._camera_from_channel = from_row(config.camera_from_channel) if config.camera_from_channel else np.eye(4)
        self.route: Route | None = None
        if config.target_mm:
            refuse_other_airway(TARGET, config.airway_hash, scene.surface.hash)
            self.route = plan_route(tree, np.multiply(config.target_mm, MM), config.scope_diameter_mm * MM)
            # For each node, the last row of the route that lies on the way to it.
            self._rows = np.full(len(tree.points), -1)
            self._rows[self.route.nodes] = np.arange(len(self.route.nodes))
            for node in np.flatnonzero(self._rows < 0):
                self._rows[node] = self._rows[tree.parents[node]]

    def at(self, pose: Array) -> Guidance:
        """For `ct_from_camera`."""
        tree, point = self.tree, pose[:3, 3]
        node = tree.nearest(point)
        branch, steering = int(tree.branches[node]), self._steering(self.route, pose, node) if self.route else None
        to_wall = -self.scene.distance_outside(point)
        return Guidance(branch, str(tree.names[branch]), int(tree.generations[branch]), to_wall, steering)

    def _steering(self, route: Route, pose: Array, node: int) -> Steering:
        tree, point, lookahead = self.tree, pose[:3, 3], self._config.lookahead_mm * MM
        distances = np.linalg.norm(route.points - point, axis=1)
        row = int(self._rows[node])
        past_the_end = row == len(route.nodes) - 1
        # At a branch's mouth the scope is still in the parent's lumen, and may yet pass by.
        off = route.nodes[row] != node and (distances - route.diameters / 2).min() > _ASTRAY
        if off:
            along, back = route.depths[row], tree.depths[node] - route.depths[row]
            way = tree.way_to(node)
            aim = tree.points[way[np.searchsorted(tree.depths[way], max(tree.depths[node] - lookahead, along))]]
            aim = route.target if past_the_end else aim
        else:
            row, back = int(distances.argmin()), 0.0
            along = min(
                max(route.depths[row] + (point - route.points[row]) @ tree.headings[route.nodes[row]], 0),
                route.depths[-1],
            )
            ends = along + lookahead / 2 > route.depths[-1]
            aim = route.target if ends else route.at(np.array([along + lookahead]))[0]
        channel = pose @ self._camera_from_channel
        return Steering(
            along=float(along),
            remaining=float(route.depths[-1] - along + back),
            to_target=math.dist(point, route.target),
            wrong_branch=bool(off and not past_the_end),
            aim=aim,
            in_camera=unit((aim - point) @ pose[:3, :3]),
            in_channel=unit((aim - channel[:3, 3]) @ channel[:3, :3]),
            turn=None if off else next((turn for turn in route.turns if turn.opening > row + 2), None),
        )
