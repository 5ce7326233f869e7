import numpy as np
import pytest
from estimation.beliefs import CONFIG, step
from frontend.tubes import CAMERA, picture, pouch, view_of

from endo_pose_nav.airway.renderer import DIFFUSE, LIGHT_SETBACK, Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.frontend import agreement, residuals
from endo_pose_nav.frontend.factors import depth_factor, shading_factor
from endo_pose_nav.frontend.pyramid import FINE, MEDIUM, Pyramid
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import DEG, MM, retract, six

POSE = retract(np.eye(4), step(2, -1, 3, 15, -25, 40))
STEPS = np.diag(np.append(six(0.1 * MM, 0.5 * DEG), 0.1 * MM))  # of the seven unknowns
FIELD = np.ones((8, 8), bool)
LENSES = {
    "pinhole": CAMERA,
    "barrel": Camera(120, 96, 70, 66, 61, 45, "plumb_bob", (-0.2, 0.04, 0.002, 0, 0)),
    "fisheye": Camera(96, 96, 60, 60, 47.5, 47.5, "equidistant", (0.02, 0, 0, 0)),
}


@pytest.fixture(scope="module")
def wall():
    return pouch()


def moved(wall, change):
    """The wall and the pose after a change of the seven unknowns."""
    return Scene(wall.surface.widened(change[6])) if change[6] else wall, retract(POSE, change)


def shading(wall, pose):
    """The field is a little smaller than the frame, so it is this factor's pyramid that others must share."""
    view = view_of(picture(wall, pose))
    return shading_factor(view.cells, view.pyramid, lambda _, inside: np.zeros_like(inside), CONFIG.estimator.aligner)


def depth(wall, pose, scale=7.0):
    pyramid = Pyramid(CAMERA, FIELD, 56)
    cells = scale * Renderer(wall, pyramid.window.view).render(pose).depth
    return depth_factor(cells, pyramid, None, CONFIG.estimator.aligner)


def linearized(factor, wall, level=FINE):
    """At POSE, with the factor's own coefficients converged."""
    hits, lights = wall.cast(POSE[None], factor.pyramid.grids[level].rays), factor.light_prior.mean[None].copy()
    for _ in range(4):
        information, vectors, misfits = factor.linearize(level, hits, np.zeros(1), lights)
    return information[0], vectors[0], misfits[0], lights


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize(
    ("setback", "lights"), [(LIGHT_SETBACK, [-0.9, 0.3, 0.45]), (0.0, [1.0, 0, 0])], ids=["shading", "depth"]
)
def test_the_residuals_jacobian(wall, lens, setback, lights):
    """Its slopes are differences between cells and the wall is a mesh, so the two agree to some per cent."""
    grid = Pyramid(LENSES[lens], FIELD, 80).grids[FINE]

    def terms(change):
        scene, pose = moved(wall, change)
        (ranges,), (normals,) = scene.cast(pose[None], grid.rays)
        far = np.log((ranges + setback) / residuals._MID_RANGE)
        return np.column_stack([far, far**2, np.log(np.abs((normals * grid.rays).sum(axis=1)) + DIFFUSE)])

    (ranges,), (normals,) = wall.cast(POSE[None], grid.rays)
    linear, values = np.zeros(residuals.COLUMNS), np.zeros(grid.rows.shape, np.float32)
    linear[residuals.LIGHT : residuals.LIGHT + 3] = lights
    cells = residuals._cells(ranges, normals, *grid, values, setback, linear)
    numeric = np.column_stack([(terms(change) - terms(-change)) @ lights / (2 * change.sum()) for change in STEPS])
    errors = np.abs(cells[:, :7] - numeric).mean(axis=0) / np.abs(numeric).mean(axis=0)
    assert errors.max() < 0.05, errors
    assert cells[:, residuals.LIGHT : residuals.LIGHT + 3] == pytest.approx(terms(np.zeros(7)), abs=1e-5)


@pytest.mark.parametrize("level", [FINE, MEDIUM])
@pytest.mark.parametrize("factor", [shading, depth])
def test_the_normal_equations_ask_for_the_step_by_which_the_frame_was_moved(wall, factor, level):
    def asked(change):
        information, vector, *_ = linearized(factor(*moved(wall, change)), wall, level)
        return np.linalg.solve(information, vector) / STEPS.diagonal()

    numeric = np.column_stack([(asked(2 * change) - asked(-2 * change)) / 4 for change in STEPS])
    shown = 7 if factor is shading else 6  # in so round a cavity, a wider wall is only another scale of the depth
    assert numeric[:shown] == pytest.approx(np.eye(7)[:shown], abs=0.3 if factor is shading else 0.12)


def test_the_lights_are_solved_with_the_pose(wall):
    assert linearized(shading(wall, POSE), wall)[3][0, [0, 2]] == pytest.approx([-2 / 2.2, 1 / 2.2], abs=0.08)
    assert linearized(depth(wall, POSE), wall)[3][0, :3] == pytest.approx([1, 0, 0], abs=0.02)


@pytest.mark.parametrize("factor", [shading, depth])
def test_a_frame_from_elsewhere_has_more_misfit_and_less_agreement(wall, factor):
    def judged(pose):
        made = factor(wall, pose)
        _, _, misfit, lights = linearized(made, wall)
        agreements = made.agreements(wall.cast(POSE[None], made.pyramid.grids[FINE].rays), lights)[0]
        return misfit, agreements[agreement.NAMES.index("coarse correlation")]

    right, wrong = judged(POSE), judged(retract(POSE, step(z=-6, roll=70)))
    assert right[0] < wrong[0] - 0.7
    assert right[1] > wrong[1] + 0.7


def test_hidden_cells_are_left_out_of_both_factors_and_cost_weight(wall):
    def left_half(_, inside):
        return inside & (np.arange(len(inside)) < len(inside) // 2)

    view, p = view_of(picture(wall, POSE)), CONFIG.estimator.aligner
    masked = shading_factor(view.cells, view.pyramid, left_half, p)
    beside = depth_factor(np.ones((32, 32), np.float32), view.pyramid, masked, p)
    assert (masked.weight, beside.weight) == (pytest.approx(0.5, abs=0.02), p.depth_weight)
    for factor in (masked, beside):
        assert np.isnan(factor.values[FINE][:, :28]).all()
        assert np.isfinite(factor.values[FINE][2:-2, 28:-2]).all()


def test_a_factor_with_no_valid_cell_gives_no_information(wall):
    information, vector, misfit, _ = linearized(depth(wall, POSE, scale=np.nan), wall)
    assert (information.any(), vector.any(), misfit) == (False, False, 0)
