"""Airways in closed form, and frames of them that follow the aligner's model."""

import numpy as np
from trimesh.creation import icosphere

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.frontend.frontend import Viewfinder
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.poses import DEG, MM

CAMERA = Camera(96, 96, 48, 48, 47.5, 47.5)


def tube(radius_mm=lambda along, around: 7.0, length_mm=600):
    """Along z with its middle at the origin, and open at both ends."""
    along, around = np.meshgrid(np.linspace(-0.5, 0.5, 301) * length_mm, np.arange(90) * 4 * DEG, indexing="ij")
    radius = radius_mm(along, around)
    vertices = np.stack([radius * np.cos(around), radius * np.sin(around), along], axis=-1).reshape(-1, 3) * MM
    a = np.arange(len(vertices) - 90)
    b = a // 90 * 90 + (a + 1) % 90
    return Scene(Surface.facing_out(vertices, np.concatenate([np.c_[a, b, a + 90], np.c_[b, b + 90, a + 90]])))


def pouch():
    """A closed cavity 24 mm across with gentle bumps, which hides none of itself from near its middle."""
    ball = icosphere(6)
    x, y, z = ball.vertices.T
    radius = 12 + 0.5 * np.sin(7 * x + 3 * z) + 0.4 * np.cos(8 * y - 2 * x) + 0.4 * np.sin(6 * z + 4 * y)
    return Scene(Surface.facing_out(ball.vertices * radius[:, None] * MM, ball.faces))


def picture(scene, pose, rng=None):
    """A virtual view, with a sensor's noise if there is a source of it."""
    image = Renderer(scene, CAMERA).render(pose).image
    return image if rng is None else np.clip(image + rng.integers(-1, 2, image.shape), 0, 255).astype(np.uint8)


def view_of(image, stamp=0.0, finder=None):
    """With the field that the finder knows, or else this image's."""
    return (finder or Viewfinder(56)).view(Frame(stamp, image, CAMERA))
