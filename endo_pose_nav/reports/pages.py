"""Self-contained HTML pages with Plotly charts."""

import base64
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.io.images import to_jpeg

Chart = dict[str, Any]
COLOURS = {
    "tracker": "#d9730d",
    "estimate": "#1565c0",
    "refined": "#1565c0",
    "correction": "#d9730d",
    "scope": "#d9730d",
    "route": "#1b9e3e",
    "too narrow": "#d62728",
    "learnt": "#d9730d",
}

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
