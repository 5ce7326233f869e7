"""A route as files: route.csv and plan.html."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, rigid, unit
from endo_pose_nav.guidance.guide import Guide
from endo_pose_nav.guidance.overlay import marked
from endo_pose_nav.guidance.route import Route
from endo_pose_nav.reports import pages
from endo_pose_nav.reports.airway_chart import airway_chart
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.outputs import staged

_CAMERA = Camera(280, 280, 140, 140, 139.5, 139.5)
_COLUMNS = ("x_mm", "y_mm", "z_mm", "along_mm", "diameter_mm", "fits", "branch", "generation", "name", "turn_deg")


def plan(config: Config, out: Path) -> str:
    """Plan to the configured target, and return a summary."""
    scene = Scene(load_surface(config.airway))
    guide = Guide(scene, tree_of(scene), config.guidance)
    if (route := guide.route) is None:
        raise NavError("No target is set. Give --target X Y Z, --landmarks FILE, or guidance.target_mm.")
    forks = _forks(guide, route)
    chart = airway_chart(scene.surface, {}, route)
    widths = {"airway": (route.depths / MM, route.diameters / MM)}
    widths["scope"] = route.depths[[0, -1]] / MM, np.full(2, route.scope_diameter / MM)
    page = pages.render(
        "plan.html", title=f"Route in {config.airway.path}", summary=route.summary(), chart=chart, forks=forks,
        widths=pages.time_chart({"diameter (mm)": widths}, "along the route (mm)"), airway_hash=scene.surface.hash,
    )  # fmt: skip
    with staged(out) as folder:
        _write_csv(route, folder / "route.csv")
        (folder / "plan.html").write_text(page, encoding="utf-8")
    turns = [f"  {fork['along']:4.0f} mm: turn {fork['degrees']:3.0f} degrees into {fork['branch']}" for fork in forks]
    return "\n".join([*route.summary(), *turns])


def _write_csv(route: Route, path: Path) -> None:
    tree, turns = route.tree, {turn.row: f"{turn.degrees:.0f}" for turn in route.turns}
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(_COLUMNS)
        for row, branch in enumerate(tree.branches[route.nodes]):
            lengths = (f"{x / MM:.2f}" for x in (*route.points[row], route.depths[row], route.diameters[row]))
            fits = int(route.blocked is None or row < route.blocked)
            table.writerow([*lengths, fits, branch, tree.generations[branch], tree.names[branch], turns.get(row, "")])


def _forks(guide: Guide, route: Route) -> list[dict[str, Any]]:
    """The view before each fork, from a scope that has not been rolled since it had the patient's front at the top."""
    renderer, rotation, forks = Renderer(guide.scene, _CAMERA), _facing(route.tree.headings[0]), []
    blocked, ends = route.blocked or 0, [turn.row for turn in route.turns[1:]] + [len(route.nodes)]
    for turn, until in zip(route.turns, ends, strict=False):
        depth, diameter = route.depths[turn.row], route.diameters[turn.row]
        eye, opening = route.at(np.array([depth - 0.4 * diameter - MM]))[0], route.points[turn.opening]
        forward = unit(unit(opening - eye) + route.tree.headings[route.nodes[turn.row]])
        rotation = Rotation.align_vectors([forward], [rotation[:, 2]])[0].as_matrix() @ rotation
        pose = rigid(rotation, eye)
        picture = marked(renderer.render(pose).image, _CAMERA, pose, guide, turn)
        forks.append(
            {
                "along": depth / MM, "degrees": turn.degrees, "branch": route.tree.describe(turn.branch),
                "diameter": route.diameters[turn.opening] / MM, "image": pages.jpeg(picture),
                "is_reached": route.blocked is None or turn.row < route.blocked,
                "stop": route.depths[blocked] / MM if turn.row < blocked <= until else None,
            }
        )  # fmt: skip
    return forks


def _facing(forward: Array) -> Array:
    """A camera's axes that look along a direction, with the patient's back at the picture's bottom."""
    return Rotation.align_vectors([forward, [0, 1, 0]], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])[0].as_matrix()
