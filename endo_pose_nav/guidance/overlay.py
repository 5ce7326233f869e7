"""Marking the way on a picture from the scope."""

import cv2
import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import MM, Array, unit
from endo_pose_nav.guidance.guide import Guide, Steering
from endo_pose_nav.guidance.route import Turn

_GO, _STOP, _TARGET = (60, 255, 90), (255, 220, 0), (0, 220, 255)  # RGB; tissue is red
_SIGHT = 45 * MM  # an opening further off than this is not marked yet
_WIDEST = 0.5  # the cosine off the axis beyond which a lens model is not to be trusted
_SUBPIXEL = 4  # bits


def marked(image: Array, camera: Camera, pose: Array, guide: Guide, turn: Turn | None = None) -> Array:
    """A copy with a ring on the next opening or the target if that is in sight, and else an arrow to steer by.

    `turn` names another opening than the next.
    """
    image, route, steering = image.copy(), guide.route, guide.at(pose).steering
    if route is None or steering is None:
        return image
    if steering.wrong_branch:
        _write(image, "wrong branch: withdraw")
        return image
    if turn := turn or steering.turn:
        centre, radius, colour = route.points[turn.opening], route.diameters[turn.opening] / 2, _GO
        in_sight = guide.scene.sees(pose[:3, 3], centre[None])[0]
    else:  # the target may well lie behind the wall
        centre, radius, colour, in_sight = route.target, 1.5 * MM, _TARGET, steering.remaining < 20 * MM
    if not (in_sight and _ring(image, camera, (centre - pose[:3, 3]) @ pose[:3, :3], radius, colour)):
        _arrow(image, camera, steering)
    return image


def _ring(image: Array, camera: Camera, centre: Array, radius: float, colour: tuple[int, int, int]) -> bool:
    """Draw it if its centre is in the picture."""
    distance = float(np.linalg.norm(centre))
    if not 0 < distance < _SIGHT or centre[2] < _WIDEST * distance:
        return False
    pixel, beside = camera.project(
        np.array([centre, centre + min(0.8 * radius, 0.3 * distance) * unit(np.cross(centre, [0, 1, 0]))])
    )
    if not (0 <= pixel[0] < camera.width and 0 <= pixel[1] < camera.height):
        return False
    size = round(max(float(np.linalg.norm(beside - pixel)), 0.025 * camera.height) * 2**_SUBPIXEL)
    cv2.circle(image, _fixed(pixel), size, colour, _thickness(image), cv2.LINE_AA, _SUBPIXEL)
    return True


def _arrow(image: Array, camera: Camera, steering: Steering) -> None:
    middle, aside = np.array([camera.cx, camera.cy]), steering.in_camera[:2]
    reach = camera.height * np.clip(0.5 * np.arccos(np.clip(steering.in_camera[2], -1, 1)), 0.04, 0.35)
    ends = _fixed(middle), _fixed(middle + reach * unit(aside))
    cv2.arrowedLine(image, *ends, _GO, _thickness(image), cv2.LINE_AA, _SUBPIXEL, 0.3)


def _write(image: Array, text: str) -> None:
    height, width = image.shape[:2]
    scale = 0.8 * min(width, height) / cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 1, 2)[0][0]
    corner = round(width / 2 - 0.4 * min(width, height)), round(0.55 * height)
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, _STOP, _thickness(image), cv2.LINE_AA)


def _fixed(pixel: Array) -> list[int]:
    return (pixel * 2**_SUBPIXEL).round().astype(int).tolist()


def _thickness(image: Array) -> int:
    return max(round(min(image.shape[:2]) / 130), 1)
