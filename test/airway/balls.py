"""A ball of radius 10 mm, as the simplest airway."""

import numpy as np
import pytest
import SimpleITK

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.config.settings import AirwayConfig
from endo_pose_nav.geometry.poses import MM

CENTRE = np.array([30.0, -20.0, 100.0])


def assert_is_the_ball(path, centre=CENTRE, tolerance=0.05, **settings):
    surface = load_surface(AirwayConfig(path=str(path), **settings))
    outward = surface.vertices / MM - centre
    assert np.linalg.norm(outward, axis=1) == pytest.approx(10, abs=tolerance)
    assert (np.sum(surface.normals * outward, axis=1) > 9).all()
    assert len(surface.vertices) < len(surface.triangles)


def mask(path, inside=1, outside=0):
    """The ball in voxels that are oblong, and whose axes are swapped and mirrored."""
    spacing, direction = np.array([0.5, 0.6, 0.8]), np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1.0]])
    origin = CENTRE - direction @ (spacing * [30, 25, 20])
    points = origin + (np.indices((41, 52, 60))[::-1].transpose(1, 2, 3, 0) * spacing) @ direction.T
    voxels = np.where(np.linalg.norm(points - CENTRE, axis=-1) < 10, inside, outside).astype(np.int16)
    image = SimpleITK.GetImageFromArray(voxels)
    image.SetSpacing(spacing), image.SetOrigin(origin), image.SetDirection(direction.ravel())
    SimpleITK.WriteImage(image, str(path))
    return path
