"""What makes a simulated lung a living one."""

import numpy as np
import pytest
from frontend.tubes import CAMERA, tube
from trimesh.creation import icosphere

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.surface import Surface
from endo_pose_nav.geometry.poses import DEG, MM, rigid
from endo_pose_nav.simulation.deflation import Deflation
from endo_pose_nav.simulation.interreflection import Radiosity
from endo_pose_nav.simulation.motion import Drive
from endo_pose_nav.simulation.obstructions import schedule
from endo_pose_nav.simulation.patient import Patient
from endo_pose_nav.simulation.scenarios import SCENARIOS


def test_bounced_light_in_a_sphere_is_the_geometric_series_of_its_albedo():
    ball, albedo = icosphere(5), np.array([0.8, 0.4, 0.1])
    wall = Scene(Surface.facing_out(ball.vertices * 10 * MM, ball.faces))
    radiosity, rays = Radiosity(wall, MM, np.random.default_rng(0)), CAMERA.rays().reshape(-1, 3)
    bounced, _ = radiosity.light(wall, np.eye(4), rays, 1.0, albedo)
    mean_direct = 1 / 4 / (11.4 * MM) ** 2  # a cosine lamp's light, over the whole sphere
    assert bounced.mean(axis=0) / mean_direct == pytest.approx(sum(albedo**n for n in range(1, 6)), rel=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_a_deflated_lung_is_shorter_and_narrower(seed):
    rng, surface = np.random.default_rng(seed), tube(lambda along, around: 3 + 0 * along, 100).surface
    deflation, base = Deflation(np.zeros(3), 1.0, rng), np.array([[0, 0, -170 * MM]])
    rise, inspired = (deflation.displacement(base, breath)[0, 2] / MM for breath in (0, 1))
    assert 14 < rise < 28
    assert inspired < rise
    offsets = deflation.wall_offsets(surface, rng) / (3 * MM)
    assert -0.32 < np.median(offsets) < -0.08
    assert offsets.max() > 0.5  # a branch's mouth


def test_no_twig_is_narrowed_inside_out():
    wide, twig = (tube(lambda along, around, r=radius: r + 0 * along, 60).surface for radius in (7, 0.3))
    vertices = np.vstack([wide.vertices, twig.vertices + np.float32([9 * MM, 0, 0])])
    both = Surface(vertices, np.vstack([wide.triangles, twig.triangles + len(wide.vertices)]))
    rng = np.random.default_rng(0)
    offsets = Deflation(np.zeros(3), 1.1, rng).wall_offsets(both, rng)[len(wide.vertices) :]
    assert offsets[np.abs(twig.vertices[:, 2]) < 25 * MM].min() > -0.3 * MM  # away from its open ends


def test_the_truth_is_where_the_cameras_surroundings_came_from(scene):
    patient = Patient(scene.surface, SCENARIOS["living"], np.random.default_rng(1), 5)
    points = Drive(Scene(patient.room), np.random.default_rng(1), 5, 20 * MM).at(times := np.arange(5.0))[:, :3, 3]
    for time, point, filmed in zip(times, points, patient.at_wall(rigid(np.eye(3), points), times), strict=True):
        near = np.linalg.norm(scene.surface.vertices - point, axis=1) < 10 * MM
        in_ct, living = (s.surface.vertices[near].mean(axis=0) for s in (scene, patient.wall(time)))
        assert living - filmed[:3, 3] == pytest.approx(in_ct - point, abs=1.2 * MM)
    assert np.linalg.norm(filmed[:3, 3] - point) > 3 * MM


def test_a_rough_drive_jerks_scrapes_and_faces_the_wall(scene):
    poses = Drive(scene, np.random.default_rng(0), 20, 7 * MM, rough=True).at(np.arange(600) / 30)
    steps, clearance = np.diff(poses[:, :3, 3], axis=0), scene.clearance(poses[:, :3, 3])[0]
    assert 30 * MM < 30 * np.linalg.norm(steps, axis=1).max() < 80 * MM
    assert 0.2 * MM < clearance.min() < MM
    assert np.arccos(np.einsum("ij,ij->i", poses[30:, :3, 2], poses[:-30, :3, 2]).min()) > 25 * DEG


@pytest.mark.parametrize("kind", ["smear", "resting tool"])
def test_a_lasting_obstruction_leaves_most_of_the_view(kind):
    (obstruction,) = schedule((kind,), np.random.default_rng(0), 20)
    image = np.full((64, 64, 3), [0.8, 0.3, 0.3], np.float32)
    changed = np.abs(obstruction.paint(image, obstruction.start + 5) - image).max(axis=2) > 0.03
    assert (obstruction.end - obstruction.start, 0.01 < changed.mean() < 0.45) == (pytest.approx(10), True)
