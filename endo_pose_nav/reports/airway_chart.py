"""The airway in 3D, for a page."""

from typing import Any

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.guidance.route import Route
from endo_pose_nav.reports.pages import COLOURS, Chart, numbers

_TRIANGLES = 50_000


def airway_chart(surface: Surface, paths: dict[str, Array], route: Route | None) -> Chart:
    """The airway in 3D, with named lines of points (n, 3) in it, and a route with its target."""

    def coordinates(points: Array, decimals: int) -> dict[str, Any]:
        return {axis: numbers(column / MM, decimals) for axis, column in zip("xyz", points.T, strict=True)}

    surface = surface.simplified(_TRIANGLES)
    wall = {"type": "mesh3d", "color": "#d9a5a0", "opacity": 0.22, "hoverinfo": "skip"}
    data = [wall | coordinates(surface.vertices, 1) | dict(zip("ijk", surface.triangles.T.tolist(), strict=True))]
    if route:
        paths = paths | route.parts
        marker = {"type": "scatter3d", "mode": "markers", "name": "target", "marker": {"color": "#00a5c8", "size": 5}}
        data.append(marker | coordinates(route.target[None], 2))
    for name, points in paths.items():
        line = {"type": "scatter3d", "mode": "lines", "name": name, "line": {"color": COLOURS[name], "width": 5}}
        data.append(line | coordinates(points, 2))
    axes = {
        f"{a}axis": {"title": {"text": f"{side} (mm)"}}
        for a, side in zip("xyz", ("left", "posterior", "superior"), strict=True)
    }
    scene = {"aspectmode": "data", "camera": {"eye": {"x": 0.35, "y": -2.4, "z": 0.2}}, **axes}
    return {"data": data, "layout": {"scene": scene, "height": 640, "margin": dict.fromkeys("tblr", 0)}}
