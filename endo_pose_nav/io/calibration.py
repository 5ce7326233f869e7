"""Camera calibration files, as ROS, OpenCV and Kalibr write them."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as ET

import numpy as np
import yaml

from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.io.messages import camera_fields
from endo_pose_nav.support.errors import NavError, listing
from endo_pose_nav.support.files import read_text
from endo_pose_nav.support.yaml_text import parse_yaml

_NEEDED = ("image_width", "image_height", "camera_matrix", "distortion_coefficients")
# What OpenCV's other tools and tutorials call them, in lower case.
_ALIASES = {"cameramatrix": "camera_matrix", **dict.fromkeys(("dist_coeffs", "distcoeffs"), "distortion_coefficients")}
_KALIBR_MODELS = {"radtan": "plumb_bob", "none": "plumb_bob", "equidistant": "equidistant", "equi": "equidistant"}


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


def configured_camera(config: Config) -> Camera | None:
    """That of the video as it is published, if the settings give a calibration."""
    settings, topic, rectified = config.camera, config.topics.image, config.video_is_rectified
    if settings.calibration_file:
        return read_calibration(settings.calibration_file, topic, rectified=rectified)
    text = settings.calibration
    return _parsed(text, "in camera.calibration", topic, rectified=rectified) if text else None


def read_calibration(file: str | Path, topic: str = "", *, rectified: bool = False) -> Camera:
    """The camera in a file. The video's `topic` chooses among those of a Kalibr chain."""
    path = Path(file).expanduser()
    return _parsed(read_text(path, "calibration"), str(path), topic, rectified=rectified)


def _parsed(text: str, source: str, topic: str, *, rectified: bool) -> Camera:
    if text.lstrip().startswith("<"):
        tree = _xml_tree(text, source)
    else:  # OpenCV's dialect differs from YAML in its first line and its tags
        tree = parse_yaml(re.sub(r"%YAML:.*|!!opencv-[\w-]+", "", text), source)
    fields = {_ALIASES.get(k := str(key).lower(), k): tree[key] for key in tree} if isinstance(tree, dict) else {}
    try:
        fields = _from_kalibr(fields, topic) if "cam0" in fields else fields
        if "cameraresolution" in fields:
            fields["image_width"], fields["image_height"] = _numbers(fields["cameraresolution"])
        camera = _camera(fields)
        return camera.rectified(_numbers(fields.get("projection_matrix", ()))) if rectified else camera
    except NavError as error:
        raise NavError(f"The calibration {source} is unusable. {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise NavError(
            f"The calibration {source} needs a whole width and height, nine numbers in camera_matrix.data (Kalibr: "
            "four in intrinsics), a list of numbers for the distortion, and twelve in any projection_matrix.data."
        ) from None


def _xml_tree(text: str, source: str) -> dict[str, Any]:
    """OpenCV's storage, down to the numbers of its matrices."""
    try:
        return {node.tag: (node.findtext("data") or node.text or "").strip() for node in ET.fromstring(text.strip())}
    except ET.ParseError as error:
        raise NavError(f"{source} is not valid XML: {error}.") from None


def _from_kalibr(chain: dict[str, Any], topic: str) -> dict[str, Any]:
    cameras = [camera for name, camera in chain.items() if re.fullmatch(r"cam\d+", name)]
    topics = ["/" + str(camera.get("rostopic", "")).strip("/").removesuffix("/compressed") for camera in cameras]
    if len(cameras) > 1 and (topic := "/" + topic.strip("/").removesuffix("/compressed")) not in topics:
        raise NavError(
            f"It has cameras for {listing(topics)}. Set topics.image to one, or keep only the scope's as cam0."
        )
    camera = cameras[topics.index(topic) if len(cameras) > 1 else 0]
    projection, distortion = camera.get("camera_model", "pinhole"), camera.get("distortion_model", "none")
    if projection != "pinhole" or distortion not in _KALIBR_MODELS:
        raise NavError(f"Kalibr's model {projection}-{distortion} is unknown. Use pinhole-radtan or pinhole-equi.")
    (fx, fy, cx, cy), (width, height) = camera["intrinsics"], camera["resolution"]
    coefficients = [*(camera.get("distortion_coeffs") or ()), *[0] * (distortion == "radtan")]
    values = width, height, [fx, 0, cx, 0, fy, cy, 0, 0, 1], coefficients
    return dict(zip(_NEEDED, values, strict=True)) | {"distortion_model": _KALIBR_MODELS[distortion]}


def _camera(fields: dict[str, Any]) -> Camera:
    if missing := [key for key in _NEEDED if key not in fields]:
        raise NavError(f"It lacks {', '.join(missing)}; it has {listing(fields)}.")
    width, height, matrix, distortion = (_numbers(fields[key]) for key in _NEEDED)
    model = str(fields.get("distortion_model") or ("plumb_bob" if len(distortion) <= 5 else "rational_polynomial"))
    if any(_numbers(fields.get("fisheye_model") or 0)):
        model = "equidistant"
    if model == "plumb_bob" and len(distortion) == 4:
        raise NavError(
            "It has 4 distortion coefficients, as a fisheye has, but plumb_bob has 5. "
            "Set distortion_model: equidistant for a fisheye, or else append a 0."
        )
    return Camera.from_matrix(matrix, distortion, (int(*width), int(*height)), model)


def _numbers(value: Any) -> list[float]:
    """Those of a matrix, a list, a single number, or XML's text."""
    value = value["data"] if isinstance(value, dict) else value
    return [float(number) for number in (value.split() if isinstance(value, str) else np.ravel(value).tolist())]
