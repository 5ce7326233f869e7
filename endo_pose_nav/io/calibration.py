"""Camera calibration files, as ROS and OpenCV write them."""

from pathlib import Path

import yaml

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.io.messages import camera_fields
from endo_pose_nav.support.errors import NavError, listing
from endo_pose_nav.support.files import read_text
from endo_pose_nav.support.yaml_text import parse_yaml

_NEEDED = ("image_width", "image_height", "camera_matrix", "distortion_coefficients")


def calibration_text(camera: Camera, name: str) -> str:
    """A file as ROS's camera_calibration writes it."""
    fields = camera_fields(camera)
    tree = {"image_width": camera.width, "image_height": camera.height, "camera_name": name}
    tree["distortion_model"] = camera.model
    matrices = {
        "camera_matrix": "k",
        "distortion_coefficients": "d",
        "rectification_matrix": "r",
        "projection_matrix": "p",
    }
    for key, field in matrices.items():
        rows = 1 if field == "d" else 3
        tree[key] = {"rows": rows, "cols": len(fields[field]) // rows, "data": fields[field].tolist()}
    return yaml.safe_dump(tree, sort_keys=False, default_flow_style=None)


def read_calibration(file: str | Path) -> Camera:
    """The camera in a YAML file from ROS's camera_calibration or OpenCV's calibration sample."""
    path = Path(file).expanduser()
    # OpenCV's dialect differs from YAML in its first line and its tag.
    text = read_text(path, "calibration").replace("%YAML:", "#").replace("!!opencv-matrix", "")
    fields = parse_yaml(text, str(path))
    keys = list(map(str, fields)) if isinstance(fields, dict) else []
    if missing := [key for key in _NEEDED if key not in keys]:
        raise NavError(f"The calibration {path} lacks {', '.join(missing)}; it has {listing(keys)}.")
    try:
        fx, _, cx, _, fy, cy, _, _, _ = map(float, fields["camera_matrix"]["data"])
        distortion = tuple(map(float, fields["distortion_coefficients"]["data"]))
        width, height = int(fields["image_width"]), int(fields["image_height"])
    except (KeyError, TypeError, ValueError):
        raise NavError(
            f"The calibration {path} needs a whole image_width and image_height, nine numbers in camera_matrix.data "
            "and a list of numbers in distortion_coefficients.data."
        ) from None
    model = str(fields.get("distortion_model") or ("plumb_bob" if len(distortion) <= 5 else "rational_polynomial"))
    if fields.get("fisheye_model"):
        model = "equidistant"
    if model == "plumb_bob" and len(distortion) == 4:
        raise NavError(
            f"The calibration {path} has 4 distortion coefficients, as a fisheye has, but plumb_bob has 5. "
            "Set distortion_model: equidistant for a fisheye, or else append a 0."
        )
    try:
        return Camera(width, height, fx, fy, cx, cy, model, distortion)
    except NavError as error:
        raise NavError(f"{path}: {error}") from None
