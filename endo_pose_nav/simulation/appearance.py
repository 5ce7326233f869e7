"""What varies between scopes, patients and phantoms."""

from dataclasses import dataclass, replace

import numpy as np

from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, Array


@dataclass(frozen=True)
class Appearance:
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
    vessel_width: float = 0.09  # of the noise whose zeros they follow
    glitter: float = 0.0  # how much a wet film tilts the highlights, from one pixel to the next
    haze: float = 0.0  # light scattered in the lens, as a share of the exposure; negative for crushed blacks
    bounce: float = 0.0  # light from the walls nearby, as a share of the direct light on them
    translucency: float = 0.0  # the share of the light that leaves the wall from beneath; it needs radiosity
    tone_mapping: float = 0.0  # the share of the picture's broad contrast that the processor takes out
    sharpening: float = 0.0
    shutter: float = 0.0  # seconds


def random_appearance(rng: np.random.Generator, *, phantom: bool = False) -> Appearance:
    """Living tissue or, one time in five or on request, a silicone phantom, through any scope."""
    between = rng.uniform
    living = between() > 0.2 and not phantom
    green = between(0.15, 0.45) if living else between(0.1, 0.7)
    return Appearance(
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


def training_appearance(rng: np.random.Generator) -> Appearance:
    """An appearance from wider ranges, and one time in four as harsh as the worst real footage."""
    between, appearance = rng.uniform, random_appearance(rng)
    appearance = replace(
        appearance,
        vessels=appearance.vessels * between(0.5, 1.6),
        vessel_size=between(5, 22) * MM,
        vessel_width=between(0.05, 0.16),
        mottling=appearance.mottling * between(0.7, 1.6),
        exposure=appearance.exposure * between(0.5, 1.1),
        noise=appearance.noise * between(0.15, 0.8),
        white_drift=0.0,
    )
    return appearance if between() > 0.25 else harsher(appearance, rng)


def harsher(appearance: Appearance, rng: np.random.Generator) -> Appearance:
    """With glitter, haze, defocus, an uneven light, and exposure and white balance far off."""
    between = rng.uniform
    return replace(
        appearance,
        gloss=np.exp(between(-1.5, 1.8)),
        glitter=between(0, 0.16),
        haze=between(-0.02, 0.05),
        mottling=appearance.mottling * between(0.5, 2),
        light_offset=2 * appearance.light_offset,
        cone=between(0, 5),
        glow=between(0.002, 0.12),
        exposure=np.exp(between(np.log(0.1), np.log(2.0))),
        gamma=between(1.2, 2.6),
        white_balance=np.exp(between(-0.9, 0.3) * np.array([1, 0, -2]) + [0, rng.normal(0, 0.2), 0]),
        defocus=between(0, 1) ** 2 * 0.02,
    )


def of_any_scope(appearance: Appearance, rng: np.random.Generator) -> Appearance:
    """With the light up to millimetres beside the lens, bounced light, and any exposure. One time in three, harsh."""
    appearance = harsher(appearance, rng) if rng.uniform() < 1 / 3 else appearance
    return replace(
        appearance,
        light_offset=appearance.light_offset * rng.uniform(1, 2.5),
        bounce=rng.uniform(0, 1) ** 2 * 1.5,
        exposure=appearance.exposure * np.exp(rng.uniform(-2, 0.3) * (rng.uniform() < 0.4)),
        noise=appearance.noise * rng.uniform(0.3, 1),
    )


def lifelike(appearance: Appearance, rng: np.random.Generator) -> Appearance:
    """With light that obeys physics, from a lamp on either side of the lens, and a clinical processor."""
    between, side = rng.uniform, rng.uniform(0, 7)
    return replace(
        appearance,
        albedo=appearance.albedo * [between(0.85, 1.1), 1, 1],
        falloff=2.0,
        setback=between(0.3, 1.5) * MM,
        light_offset=between(0.6, 1.6) * MM * np.array([np.cos(side), np.sin(side), 0]),
        cone=between(1, 3),
        diffuse=0.0,
        translucency=between(0.15, 0.6),
        tone_mapping=between(0, 0.5),
        sharpening=between(0, 1),
        shutter=between(0.004, 0.025),
        defocus=appearance.defocus / 2,
    )


def any_camera(rng: np.random.Generator, size: int) -> Camera:
    """A lens that sees from 55 to 140 degrees; the wider ones are fisheyes."""
    across = rng.uniform(55, 140)
    camera = random_camera(rng, size, (across, across))
    if across < 100:
        return camera
    focal = max(size / (across * DEG), camera.width / (150 * DEG))
    return replace(camera, fx=focal, fy=focal, model="equidistant", distortion=(rng.uniform(-0.03, 0.05), 0, 0, 0))


def random_camera(rng: np.random.Generator, size: int, field_of_view_deg: tuple[float, float] = (80, 100)) -> Camera:
    """A wide lens with barrel distortion, whose image is `size` pixels high."""
    width = round(size * rng.choice([1, 1, 4 / 3]))
    focal = max(size / 2 / np.tan(rng.uniform(*field_of_view_deg) * DEG / 2), 0.45 * width)
    cx, cy = np.array([width - 1, size - 1]) / 2 + rng.normal(0, 0.008 * size, 2)
    k1 = rng.uniform(-0.2, -0.03)
    distortion = (k1, 0.8 * k1**2, *rng.normal(0, 5e-4, 2), 0.0)
    return Camera(width, size, focal, focal * rng.uniform(0.995, 1.005), cx, cy, "plumb_bob", distortion)
