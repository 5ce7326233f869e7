"""What comes between the lens and the wall."""

from dataclasses import dataclass
from itertools import cycle

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array

_SECONDS = {"mucus": 1.4, "red-out": 0.7, "tool": 1.6, "blur": 0.8, "frozen": 1.0, "black": 0.7, "outside": 1.0}
_PARTIAL = "smear", "resting tool"
_SECONDS |= dict.fromkeys(_PARTIAL, 10.0)
_GRADUAL = ("mucus", "smear", "red-out", "blur")
_MUCUS = np.array([0.75, 0.7, 0.45], np.float32)


@dataclass(frozen=True)
class Obstruction:
    """Something that spoils the picture for a while."""

    kind: str
    start: float
    end: float
    seed: int
    fade: float = 0.0  # seconds over which it comes and goes

    @property
    def is_partial(self) -> bool:
        """Whether it leaves so much of the view clear that the pose should still be found."""
        return self.kind in _PARTIAL

    def strength(self, time: float) -> float:
        """From 0, when it is absent, to 1."""
        return min(max(min(time - self.start, self.end - time) / (self.fade + 1e-9) + 0.5, 0.0), 1.0)

    def paint(self, image: Array, time: float) -> Array:
        """The frame (RGB from 0 to 1) with the obstruction in it."""
        return image + np.float32(self.strength(time)) * (self._covered(image.copy(), time) - image)

    def _covered(self, image: Array, time: float) -> Array:
        rng = np.random.default_rng(self.seed)
        progress = (time - self.start) / (self.end - self.start)
        height, width = image.shape[:2]
        early, late = rng.normal(size=(2, 4, 4)).astype(np.float32)
        cloud = cv2.resize(early + 0.6 * progress * late, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
        if self.kind == "red-out":
            return (np.array([0.85, 0.25, 0.2]) * rng.uniform(0.8, 1.2, 3) * (1 + 0.1 * cloud)).astype(np.float32)
        if self.kind == "blur":
            return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.03, 0.08) * height)
        if self.kind in ("black", "frozen"):
            return image * (self.kind == "frozen")  # the procedure repeats a frozen frame
        if self.kind == "outside":
            return _room(rng, image.shape, progress)
        if self.kind in ("mucus", "smear"):
            middle = 0.6 if self.kind == "mucus" else -np.quantile(cloud, 0.72) * 1.5
            cover = np.clip(middle + (rng.uniform(0.4, 1.5) if self.kind == "mucus" else 1.5) * cloud, 0, 1)
            opacity, colour = rng.uniform(0.3, 0.75), _MUCUS * rng.uniform(0.6, 1.1) * rng.uniform(0.85, 1.15, 3)
            smear = (1 - opacity) * cv2.GaussianBlur(image, (0, 0), 0.03 * height) + opacity * colour
            image = (image + cover * (smear - image)).astype(np.float32)
            for x, y, radius in rng.uniform([0, 0, 0.02], [1, 1, 0.08], (6 if self.kind == "mucus" else 0, 3)):
                centre = round(x * width), round((y + 0.1 * progress) * height)
                cv2.circle(image, centre, round(radius * height), (0.9, 0.85, 0.8), max(1, height // 200))
            return image

        angle = rng.uniform(0, 2 * np.pi)
        out, side = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
        tip = 0.5 - (0.45 if self.kind == "tool" else 0.35) * np.sin(np.pi * progress) ** 0.5
        for half_width, grey in ((1.0, 0.45), (0.6, 0.7), (0.2, 0.98)):
            outline = [(tip, -0.035), (tip, 0.035), (0.9, 0.16), (0.9, -0.16)]
            corners = [(a * out + b * half_width * side) * height + (width / 2, height / 2) for a, b in outline]
            cv2.fillConvexPoly(image, np.array(corners, np.int32), (grey,) * 3)
        return image


def _room(rng: np.random.Generator, shape: tuple[int, ...], progress: float) -> Array:
    """Flat things in any colour, as the scope sees them while it is waved about."""
    image = np.full(shape, 0.4, np.float32)
    for centre, colour in zip(rng.uniform(-0.2, 1.2, (30, 2)), rng.uniform(0.05, 0.9, (30, 3)), strict=True):
        corners = (centre + rng.normal(0, 0.2, (3, 2)) + 0.3 * progress) * shape[0]
        cv2.fillConvexPoly(image, corners.astype(np.int32), colour.tolist())
    return image


def schedule(kinds: tuple[str, ...], rng: np.random.Generator, seconds: float) -> list[Obstruction]:
    """The kinds in turn, one every seven seconds or so, or less often if they last."""
    starts = np.arange(3, seconds, max(7, 2.5 * max(map(_SECONDS.__getitem__, kinds)))) if kinds else np.empty(0)
    starts = starts + rng.uniform(0, 3, len(starts))
    planned = []
    for start, kind in zip(starts, cycle(kinds)):
        seed, fade = int(rng.integers(2**31)), rng.uniform(0, 0.6) * (kind in _GRADUAL)
        planned.append(Obstruction(kind, start, start + _SECONDS[kind], seed, fade))
    return planned
