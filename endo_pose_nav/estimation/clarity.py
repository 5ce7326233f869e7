"""How good a fit is, beside what this scope usually gives."""

import math
from typing import NamedTuple

from endo_pose_nav.frontend.fits import Fit

CLEAR = 0.25  # the least clarity that confirms a pose or brings a rival
_HALF, _NONE = 2.0, 3.0  # murk at which a fit counts for half, and for nothing
_BETTER, _WORSE, _ANYHOW = 0.6, 1.2, 10.0  # s in which the usual follows better fits, worse but clear ones, and any


class Usual(NamedTuple):
    """Behind mucus or blur, and in the wrong place, the misfit rises and the wall's relief fades from the fit."""

    misfit: float
    relief: float

    @classmethod
    def of(cls, fit: Fit) -> "Usual":
        """From a first fit."""
        return cls(fit.misfit, fit.relief)

    def clarity(self, fit: Fit) -> float:
        """How much a fit counts for, from 1 down to 0."""
        faded = max(self.relief - fit.relief, 0) / max(self.relief, 0.2)
        murk = 5 * max(math.log(fit.misfit / self.misfit), 0) + 5.5 * faded
        return 1 / (1 + (murk / _HALF) ** 6) if fit.explains and murk < _NONE else 0.0

    def after(self, fit: Fit, dt: float) -> "Usual":
        """With the best fit of one more frame."""
        dt, worse = min(dt, 0.1), self.clarity(fit) / _WORSE + 1 / _ANYHOW
        misfit = dt * (1 / _BETTER if fit.misfit < self.misfit else worse)
        relief = dt * (0.4 / _BETTER if fit.relief > self.relief and fit.misfit < self.misfit else 0.4 * worse)
        return Usual(
            self.misfit + misfit * (fit.misfit - self.misfit), self.relief + relief * (fit.relief - self.relief)
        )
