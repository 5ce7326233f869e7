"""The aligner's inner loop: how a factor's values differ from the airway at a pose, and how that changes with the pose.

A row has a column for each of: the pose's step (6), the wall's offset, the coefficients (7) and the value itself.
Rows are differences between neighbouring cells, since the tissue's own colour changes slowly and would otherwise bias
the pose.
"""

from typing import NamedTuple

import numpy as np

from endo_pose_nav.airway.renderer import DIFFUSE
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.jit import inlined, loop

WALL, LIGHT, VALUE = 6, 7, 14
COLUMNS = 16  # one spare, for whole SIMD vectors
_MID_RANGE = 0.018  # m
FAR = 0.25  # m: stands for a ray that meets nothing


class LightPrior(NamedTuple):
    """Of a factor's seven coefficients."""

    information: Array
    mean: Array


def light_prior(mean: list[float], spread: list[float]) -> LightPrior:
    """From the first three coefficients' own. The other four, the vignette, are almost free."""
    return LightPrior(np.append(np.power(spread, -2), np.full(4, 0.1)), np.append(mean, np.zeros(4)))


@loop
def normal_equations(
    ranges: Array, normals: Array, index: Array, rays: Array, duals: Array,
    values: Array, setback: float, light_information: Array, light_mean: Array,
    samples: float, roughness: float, outlier: float, walls: Array, lights: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """For each of k poses: the information, its vector, and the log of the share of the values left unexplained.

    The coefficients, `lights`, are updated in place. Neighbouring rows share their errors, so all of them together
    count as `samples` independent ones.
    """
    count = len(ranges)
    information, vectors, misfits = np.zeros((count, LIGHT, LIGHT)), np.zeros((count, LIGHT)), np.zeros(count)
    for k in range(len(ranges)):
        linear = np.zeros(COLUMNS)
        linear[WALL], linear[VALUE] = walls[k], -1
        for n in range(VALUE - LIGHT):
            linear[LIGHT + n] = lights[k, n]
        cells = _cells(ranges[k], normals[k], index, rays, duals, values, setback, linear)
        rows = _differences(_blurred(cells, index), index)
        if len(rows) < 4 * COLUMNS:
            continue
        total, _ = _weighted_sum(rows[:: 1 + 2 * (len(rows) // 1500)].copy(), linear, samples, roughness, outlier)
        system = _without_lights(total, linear, light_information, light_mean)
        for n in range(VALUE - LIGHT):
            linear[LIGHT + n] += system[LIGHT + n, VALUE]
            lights[k, n] = linear[LIGHT + n]
        total, scale = _weighted_sum(rows, linear, samples, roughness, outlier)
        system = _without_lights(total, linear, light_information, light_mean)
        for i in range(LIGHT):
            vectors[k, i] = system[i, VALUE]
            for j in range(LIGHT):
                information[k, i, j] = system[i, j]
        misfits[k] = np.log(scale / (_mean_size(rows[:, VALUE]) + 1e-9))
    return information, vectors, misfits


@inlined
def log_terms(ranges: Array, normals: Array, rays: Array, i: int, setback: float) -> tuple[np.float32, np.float32]:
    """The logarithms of one ray's range and of its angle's term, in which the model is linear."""
    cosine = normals[i, 0] * rays[i, 0] + normals[i, 1] * rays[i, 1] + normals[i, 2] * rays[i, 2]
    far = np.log(np.float32((min(ranges[i], FAR) + setback) / _MID_RANGE))
    return far, np.log(np.float32(abs(cosine) + DIFFUSE))


@loop
def _cells(
    ranges: Array, normals: Array, index: Array, rays: Array, duals: Array, values: Array, setback: float, linear: Array
) -> Array:
    cells = np.zeros((len(rays), COLUMNS), np.float32)
    model = np.empty(len(rays), np.float32)
    a, b, c = linear[LIGHT], linear[LIGHT + 1], linear[LIGHT + 2]
    for i in range(len(rays)):
        far, facing = log_terms(ranges, normals, rays, i, setback)
        off_axis = 1 - rays[i, 2]
        cells[i, LIGHT], cells[i, LIGHT + 1], cells[i, LIGHT + 2] = far, far * far, facing
        cells[i, LIGHT + 3], cells[i, LIGHT + 4] = off_axis, off_axis * off_axis
        cells[i, LIGHT + 5], cells[i, LIGHT + 6] = rays[i, 0], rays[i, 1]
        model[i] = (a + b * far) * far + c * facing

    last = len(index) - 1
    for y in range(len(index)):
        for x in range(len(index)):
            i = index[y, x]
            if i < 0:
                continue
            cells[i, VALUE] = values[y, x]
            across, near = _slope(model, ranges, index[y, max(x - 1, 0)], i, index[y, min(x + 1, last)], i)
            down, near = _slope(model, ranges, index[max(y - 1, 0), x], i, index[min(y + 1, last), x], near)
            gx = across * duals[i, 0, 0] + down * duals[i, 1, 0]
            gy = across * duals[i, 0, 1] + down * duals[i, 1, 1]
            gz = across * duals[i, 0, 2] + down * duals[i, 1, 2]
            dx, dy, dz = rays[i, 0], rays[i, 1], rays[i, 2]
            cells[i, 3], cells[i, 4], cells[i, 5] = dy * gz - dz * gy, dz * gx - dx * gz, dx * gy - dy * gx

            # A shift slides the picture, an occluding edge with its nearer side, and relights each point of the wall.
            own = min(max(ranges[i], 1e-4), FAR)
            nearest = min(max(ranges[near], 1e-4), FAR)
            cosine = normals[i, 0] * dx + normals[i, 1] * dy + normals[i, 2] * dz
            by_range = (a + 2 * b * cells[i, LIGHT]) / (own + setback)
            by_angle = c / (abs(cosine) + DIFFUSE) / own
            for axis, g in enumerate((gx, gy, gz)):
                relit = -by_range * rays[i, axis] - by_angle * (normals[i, axis] - cosine * rays[i, axis])
                cells[i, axis] = g / nearest + relit
                cells[i, WALL] -= normals[near, axis] * g / nearest + normals[i, axis] * relit
    return cells


@inlined
def _slope(model: Array, ranges: Array, before: int, here: int, after: int, near: int) -> tuple[float, int]:
    """The model's change per cell, and the cell that occludes the others if one does."""
    before, after = before if before >= 0 else here, after if after >= 0 else here
    if ranges[before] < 0.8 * ranges[near]:
        near = before
    if ranges[after] < 0.8 * ranges[near]:
        near = after
    return (model[after] - model[before]) / (2 if before != here and after != here else 1), near


@loop
def _blurred(cells: Array, index: Array) -> Array:
    """A 1-2-1 blur over the valid cells, which widens the reach of a step and hides the rays' aliasing."""
    last = len(index) - 1
    for dy, dx in ((0, 1), (1, 0)):
        source, cells = cells, np.empty_like(cells)
        for y in range(len(index)):
            for x in range(len(index)):
                i = index[y, x]
                if i < 0:
                    continue
                before, after = index[max(y - dy, 0), max(x - dx, 0)], index[min(y + dy, last), min(x + dx, last)]
                before = i if before < 0 or np.isnan(source[before, VALUE]) else before
                after = i if after < 0 or np.isnan(source[after, VALUE]) else after
                out, p, q, r = cells[i], source[before], source[i], source[after]
                for column in range(COLUMNS):
                    out[column] = np.float32(0.25) * (p[column] + r[column]) + np.float32(0.5) * q[column]
    return cells


@loop
def _differences(cells: Array, index: Array) -> Array:
    rows = np.empty((2 * len(cells), COLUMNS), np.float32)
    count = 0
    for y in range(len(index) - 1):
        for x in range(len(index) - 1):
            i = index[y, x]
            for j in (index[y, x + 1], index[y + 1, x]):
                if i >= 0 and j >= 0 and not np.isnan(cells[i, VALUE] + cells[j, VALUE]):
                    out, p, q = rows[count], cells[i], cells[j]
                    for column in range(COLUMNS):
                        out[column] = p[column] - q[column]
                    count += 1
    return rows[:count]


@loop
def _weighted_sum(rows: Array, linear: Array, samples: float, roughness: float, outlier: float) -> tuple[Array, float]:
    """The rows' outer products under Cauchy weights, in units of the residuals' variance; and the residuals' scale."""
    coefficients = linear.astype(np.float32)
    residuals = rows @ coefficients
    scale = _mean_size(residuals) + 1e-4
    weighted = np.empty_like(rows)
    for n in range(len(rows)):
        variance = scale**2 + (roughness * rows[n, WALL]) ** 2  # a misplaced wall would change some rows the most
        weight = np.float32(1 / (variance + (residuals[n] / outlier) ** 2))
        out, row = weighted[n], rows[n]
        for column in range(COLUMNS):
            out[column] = weight * row[column]
    return (weighted.T @ rows).astype(np.float64) * (samples / len(rows)), scale


@loop
def _without_lights(total: Array, linear: Array, information: Array, mean: Array) -> Array:
    """The normal equations of a step from `linear`, with their right side in column VALUE and the coefficients gone.

    The coefficients' own rows then hold their best step if nothing else moves.
    """
    system = total[:VALUE].copy()
    for i in range(VALUE):
        system[i, VALUE] = -(total[i] * linear).sum()
    for n in range(LIGHT, VALUE):
        system[n, n] += information[n - LIGHT]
        system[n, VALUE] += information[n - LIGHT] * (mean[n - LIGHT] - linear[n])
    for n in range(LIGHT, VALUE):
        row = system[n] / system[n, n]
        for i in range(VALUE):
            factor = system[i, n] - (i == n)
            for j in range(COLUMNS):
                system[i, j] -= factor * row[j]
    return system


@loop
def _mean_size(values: Array) -> float:
    total = 0.0
    for value in values:
        total += abs(value)
    return total / len(values)
