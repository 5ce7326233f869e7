"""Dense alignment of a frame to the airway, from many starts at once."""

from collections.abc import Sequence

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.frontend import residuals
from endo_pose_nav.frontend.factors import Cue
from endo_pose_nav.frontend.fits import Fits, times
from endo_pose_nav.frontend.pyramid import FINE, MEDIUM, Pyramid
from endo_pose_nav.geometry.poses import DEG, MM, Array

_SAMPLES = 300.0, 200.0, 150.0  # independent samples in each grid, which makes the covariance honest in simulation
_OVERSHOOT = 1.3  # robust weights and the rays' aliasing make every step too short
_WALL_MARGIN = 0.4 * MM

_PROBE = 1.2 * MM
_PROBE_SAMPLES = 40.0
_PROBE_NOISE = 0.025  # in log misfit: a flatter profile is mostly aliasing, and says next to nothing
_FLATTEST = 0.005
_PROBE_PRIOR = np.diag(np.array([10 * MM] * 3 + [1 * DEG] * 3 + [0.1 * MM]) ** -2)  # keeps the probe from turning


class Aligner:
    """Aligns one frame, given as cues.

    The first cue alone says how well a pose fits, so that frames with and without the second can be compared, and a
    network that sees an airway in anything cannot vouch for a pose. The second adds its residuals on the fine grid.
    """

    def __init__(self, scene: Scene, pyramid: Pyramid, cues: Sequence[Cue]) -> None:
        self.scene, self.cues = scene, cues
        self._pyramid = pyramid
        self._lights = [residuals.light_prior(cue.expected, cue.spread)[1] for cue in cues]

    def start(self, poses: Array, prior_poses: Array, prior_walls: Array | float, prior_covariances: Array) -> Fits:
        """Fits that begin at `poses` (k, 4, 4), held to one prior or to one each."""
        k = len(poses)
        walls = np.full(k, prior_walls)
        return Fits(
            poses=poses.copy(),
            walls=walls.copy(),
            information=np.zeros((k, 7, 7)),
            pull=np.zeros((k, 7)),
            misfits=np.ones(k),
            sharpness=np.zeros(k),
            axes=np.zeros((k, 3)),
            surprises=np.zeros(k),
            lights=np.array([self._lights] * k),
            prior_poses=np.full((k, 4, 4), prior_poses),
            prior_walls=walls,
            prior_information=np.full((k, 7, 7), np.linalg.inv(prior_covariances)),
        )

    def improve(self, fits: Fits, level: int, steps: int) -> None:
        """Take Gauss-Newton steps on one grid."""
        for _ in range(steps):
            self._keep_inside(fits)
            self._linearise(fits, level)
            fits.step(_OVERSHOOT)

    def settle(self, fits: Fits, level: int = FINE) -> None:
        """Take one step that also works along a tube, and leave an information that is fit for a filter.

        Along a tube the derivatives mislead: the CT's own roughness, which the video does not share, poses as
        information, and the fit sticks or creeps backwards. The misfit itself does not. So along the weakest direction
        a parabola through the misfits here and to either side takes the derivatives' place.
        """
        self._keep_inside(fits)
        self._linearise(fits, level)
        covariance = np.linalg.inv(fits.information + _PROBE_PRIOR)
        variances, axes = np.linalg.eigh(covariance[:, :3, :3])
        axis = np.zeros((len(fits), 7))
        axis[:, :3] = axes[:, :, -1]
        weakest = times(covariance, axis) / variances[:, -1:]  # all seven unknowns, for a unit step along the axis

        sides = (1, -1) if level == MEDIUM else (1, -1, 0)
        probes = fits.select(list(range(len(fits))) * len(sides))
        probes.shift(np.concatenate([side * _PROBE * weakest for side in sides]))
        self._linearise(probes, MEDIUM)
        ahead, behind, here = np.log(np.append(probes.misfits, fits.misfits)).reshape(-1, len(fits), 1)[:3]
        slope, bend = (ahead - behind) / 2, ahead + behind - 2 * here
        stiffness = np.maximum(np.maximum(bend, np.abs(slope) / 1.2), _FLATTEST)  # on a flank, go about one probe

        along = times(fits.information, weakest)
        old = along / ((along * weakest).sum(axis=1, keepdims=True) + 1e-9)
        samples = _PROBE_SAMPLES * self.cues[0].trust * self.cues[0].open
        new = axis * samples * stiffness**3 / (stiffness**2 + _PROBE_NOISE**2) / _PROBE**2
        fits.pull -= old * (fits.pull * weakest).sum(axis=1, keepdims=True) + new * _PROBE * slope / stiffness
        fits.information += new[:, :, None] * axis[:, None, :] - old[:, :, None] * along[:, None, :]
        fits.sharpness, fits.axes = bend[:, 0], axis[:, :3]
        fits.step()

    def _keep_inside(self, fits: Fits) -> None:
        fits.poses[:, :3, 3] = self.scene.pushed_inside(fits.poses[:, :3, 3], _WALL_MARGIN)

    def _linearise(self, fits: Fits, level: int) -> None:
        grid = self._pyramid.grids[level]
        hits = self.scene.cast(fits.poses, grid.rays)
        fits.information[:], fits.pull[:] = 0, 0
        for n, cue in enumerate(self.cues if level == FINE else self.cues[:1]):
            samples = _SAMPLES[level] * cue.trust * cue.open
            misfits = residuals.add_evidence(
                *hits, *grid, cue.values[level], cue.setback, cue.expected, cue.spread, samples,
                fits.walls, fits.lights, n, fits.information, fits.pull,
            )  # fmt: skip
            if n == 0:
                fits.misfits[:] = misfits
