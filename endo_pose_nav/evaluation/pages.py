"""Self-contained HTML pages with Plotly charts."""

import base64
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.guidance.route import Route
from endo_pose_nav.recording.images import to_jpeg

Chart = dict[str, Any]
COLOURS = {
    "tracker": "#d9730d",
    "estimate": "#1565c0",
    "refined": "#1565c0",
    "correction": "#d9730d",
    "scope": "#d9730d",
    "route": "#1b9e3e",
    "too narrow": "#d62728",
    "to the wall": "#d9730d",
    "learnt": "#d9730d",
}

_TRIANGLES = 50_000
_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)


def render(template: str, **values: Any) -> str:
    """A page in which every value is escaped."""
    return _templates.get_template(template).render(plotly=get_plotlyjs(), **values)


def numbers(values: Array, decimals: int = 3) -> list[float | None]:
    """Values for a chart; one that is not finite leaves a gap."""
    return [value if np.isfinite(value) else None for value in np.round(np.asarray(values, float), decimals).tolist()]


def jpeg(image: Array) -> str:
    """An RGB image, for a data URL."""
    return base64.b64encode(to_jpeg(image).tobytes()).decode()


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


def time_chart(panels: dict[str, dict[str, tuple[Array, Array]]], unit: str = "time (s)") -> Chart:
    """Panels above each other on one time axis, each with named lines of times and values."""
    data, layout = [], {"grid": {"rows": len(panels), "columns": 1, "ygap": 0.12}, "height": 210 * len(panels) + 80}
    for number, (label, lines) in enumerate(panels.items(), 1):
        axis = str(number) if number > 1 else ""
        layout[f"yaxis{axis}"] = {"title": {"text": label}, "rangemode": "tozero"}
        data += [
            {
                "x": numbers(times), "y": numbers(values), "yaxis": f"y{axis}", "mode": "lines", "name": name,
                "legendgroup": name, "showlegend": number == 1,
                "line": {"color": COLOURS.get(name, "#1565c0"), "width": 1.5},
            }
            for name, (times, values) in lines.items()
        ]  # fmt: skip
    layout |= {"xaxis": {"title": {"text": unit}}, "hovermode": "x unified", "margin": {"t": 20, "b": 50}}
    return {"data": data, "layout": layout}
