"""What varies between scopes, patients and phantoms."""

from dataclasses import dataclass

import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, Array


@dataclass(frozen=True)
class Look:
    """Tissue, light and video processor. Colours are linear RGB."""

    albedo: Array
    mottling: float
    vessels: float
    vessel_size: float
    rings: float  # how much cartilage rings tilt the wall
    gloss: float
    shininess: float
    diffuse: float  # light that the wall returns at any angle
    falloff: float  # exponent of the distance
    setback: float  # of the light behind the lens
    light_offset: Array  # of the light beside the lens
    cone: float  # exponent of the light's angle
    glow: float  # light that has bounced between the walls
    exposure: float
    shoulder: float  # how softly highlights saturate
    gamma: float
    white_balance: Array
    white_drift: float
    defocus: float  # as a share of the image's height
    noise: float
    field: str  # round, octagon or full


def random_look(rng: np.random.Generator) -> Look:
    """Living tissue or, one time in five, a silicone phantom, through any scope."""
    between = rng.uniform
    living = between() > 0.2
    green = between(0.15, 0.45) if living else between(0.1, 0.7)
    return Look(
        albedo=np.array([0.8, green, green * between(0.45, 1.35)]),
        mottling=between(0.04, 0.14) if living else between(0.01, 0.05),
        vessels=between(0.3, 1.0) * living,
        vessel_size=between(5, 12) * MM,
        rings=between(0.0, 0.3) * living,
        gloss=between(0.1, 2.0),
        shininess=between(40, 300),
        diffuse=between(0.1, 0.7),
        falloff=between(1.5, 2.1),
        setback=between(0.5, 4) * MM,
        light_offset=np.append(rng.normal(0, 0.5 * MM, 2), 0),
        cone=between(0, 2.5),
        glow=between(0.002, 0.03),
        exposure=between(0.15, 0.45) if between() > 0.2 else between(0.45, 0.8),
        shoulder=between(0, 0.6),
        gamma=between(1.6, 2.5),
        white_balance=np.exp(rng.normal(0, 0.18) * np.array([1, 0, -2]) + [0, rng.normal(0, 0.1), 0]),
        white_drift=between(0, 1) ** 3 * 0.3,
        defocus=between(0, 1) ** 2 * 0.008,
        noise=between(1, 5),
        field=str(rng.choice(["round", "octagon", "full"])),
    )


def random_camera(rng: np.random.Generator, size: int) -> Camera:
    """A wide lens with barrel distortion, whose image is `size` pixels high."""
    width = round(size * rng.choice([1, 1, 4 / 3]))
    focal = max(size / 2 / np.tan(rng.uniform(80, 100) * DEG / 2), 0.45 * width)
    cx, cy = np.array([width - 1, size - 1]) / 2 + rng.normal(0, 0.008 * size, 2)
    k1 = rng.uniform(-0.2, -0.03)
    distortion = (k1, 0.8 * k1**2, *rng.normal(0, 5e-4, 2), 0.0)
    return Camera(width, size, focal, focal * rng.uniform(0.995, 1.005), cx, cy, "plumb_bob", distortion)
