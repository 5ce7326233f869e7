"""Noticing an airway in RAS that is taken for LPS, or the reverse.

That turns it half way round the body's axis. Near the scan's middle the trachea then lies almost where it did, and
the carina looks much the same, so a wrong place could be confirmed.
"""

import numpy as np

from endo_pose_nav.estimation.filter import Correction
from endo_pose_nav.frontend import search
from endo_pose_nav.frontend.aligner import Aligner
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.geometry.poses import MM, Array

_FLIP = np.diag([-1.0, -1, 1, 1])
_NEAR = 20 * MM  # from the lumen
_STARTS = 28
_MOST = 0.25  # in mismatch: what one frame can count for
_SETTLED, _DOUBTFUL, _PLAIN = -0.45, 0.04, 0.3


class FlipWatch:
    """Sums how much better the frames fit around the flipped tracker, until it is plain that they do not."""

    def __init__(self) -> None:
        self._lead = 0.0

    @property
    def objection(self) -> str:
        """Why no place must be trusted, if so."""
        if self._lead > _PLAIN:
            return (
                "the video does not match the airway, and fits better with x and y flipped. "
                "If the airway is this patient's, swap RAS and LPS in airway.space"
            )
        return "the video does not match one place better than others" * (self._lead > _DOUBTFUL)

    def add(self, aligner: Aligner, tracked: Array, unknown: Correction, best: Fit) -> None:
        """Take a frame that has been searched, with its best fit and what is known without the video."""
        if self._lead < _SETTLED:
            return
        flipped, lead = _FLIP @ tracked, -_MOST
        if aligner.scene.distance_outside(flipped[:3, 3]) < _NEAR:
            fit = search.search(aligner, [flipped], flipped, unknown.wall, unknown.uncertainty(flipped), _STARTS, 2)[0]
            lead = (best.mismatch - fit.mismatch) * (fit.explains or best.explains)
        self._lead = min(self._lead + min(max(lead, -_MOST), _MOST), 1.0)
