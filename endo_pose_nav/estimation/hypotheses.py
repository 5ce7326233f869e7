"""Rival answers to where the camera is, each with a filter and a log weight, beside "none of these"."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from endo_pose_nav.config.parameters import EstimatorParameters
from endo_pose_nav.estimation.evidence import Evidence, Worth, features
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.priors import Motion
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.frontend import Observation
from endo_pose_nav.geometry.poses import MM, Array, local_coordinates

Name = tuple[float, int]  # of a hypothesis: the stamp of the search that found it, and its rank there


@dataclass(frozen=True)
class Hypothesis:
    """One place, with its latest fit."""

    name: Name
    log_weight: float
    filter: Filter
    fitted: float  # the stamp of the frame that the rest comes from
    fit: Fit
    features: Array
    worth: Worth
    residual: Array  # (6,) from the filter's pose to the fit's, so that the aligner goes on where it left off

    @property
    def is_inlier(self) -> bool:
        """Whether the fit is likely enough to show the pose, in a clear view."""
        return self.worth.clear_inlier > self.filter.model.parameters.hypotheses.least_inlier

    def weighted(self, change: float) -> "Hypothesis":
        """With that added to its log weight."""
        return replace(self, log_weight=self.log_weight + change)


@dataclass(frozen=True)
class Hypotheses:
    """The weights of the places and of the unfound one sum to one. It never changes, so any thread may read it."""

    parameters: EstimatorParameters
    evidence: Evidence
    log_none: float  # the odds of "none of these" against all the others: the video is not of this airway
    log_unfound: float = 0.0  # the camera is at some other place in this airway, which a search may yet find
    places: tuple[Hypothesis, ...] = ()  # likeliest first
    anchor: Filter | None = None  # of the place that was last confirmed, about which the unfound one would lie
    usual: Array | None = None  # the running mean of the leader's features

    @classmethod
    def unknown(cls, parameters: EstimatorParameters, evidence: Evidence) -> "Hypotheses":
        """Before any frame."""
        return cls(parameters, evidence, -math.log(1 / parameters.hypotheses.wrong_prior - 1))

    def probability(self, log_weight: float) -> float:
        """Of a place with that weight, which takes the airway to be right too."""
        return math.exp(log_weight) * float(expit(-self.log_none))

    def is_sure(self, place: Hypothesis) -> bool:
        """Whether all the alternatives to a place are negligible."""
        return self.probability(place.log_weight) > 1 - self.parameters.hypotheses.risk and not place.filter.is_flipped

    def confirmed(self, stamp: float) -> Hypothesis | None:
        """The place that is sure, if the frame with that stamp shows its pose."""
        return next((h for h in self.places[:1] if h.fitted == stamp and h.is_inlier and self.is_sure(h)), None)

    def with_anchor(self, change: Callable[[Filter], Filter]) -> "Hypotheses":
        """With that change to the anchor, and to its hypothesis if that has had no update since."""
        anchor = self.anchor and change(self.anchor)
        places = tuple(replace(h, filter=anchor) if anchor and h.filter is self.anchor else h for h in self.places)
        return replace(self, places=places, anchor=anchor)

    def predict(self, motion: Motion, dt: float) -> "Hypotheses":
        """At the next frame. With a small hazard, the camera has got to an unfound place meanwhile."""
        later, p = self.with_anchor(lambda anchor: anchor.predict(motion)), self.parameters.hypotheses
        kept, lost = -p.hazard_per_s * dt, math.log(1e-300 - math.expm1(-p.hazard_per_s * dt))
        filters = (h.filter if h.filter is later.anchor else h.filter.predict(motion) for h in later.places)
        places = tuple(replace(h.weighted(kept), filter=f) for h, f in zip(self.places, filters, strict=True))
        # Nor is the airway ever ruled out for good: the scope may not have been in the patient yet.
        log_none = -np.logaddexp(-self.log_none, lost + math.log(p.wrong_prior)) if self.log_none > 0 else self.log_none
        return replace(later, places=places, log_unfound=np.logaddexp(self.log_unfound + kept, lost), log_none=log_none)

    def scored(
        self, name: Name, prior: Filter, fit: Fit, others: Sequence[Fit], observation: Observation, dt: float
    ) -> Hypothesis:
        """The hypothesis after one of a frame's fits, with the fit's log likelihood ratio for its weight.

        `dt` is the time since the frame before, and infinite for a fit that a search has found.
        """
        p, is_found, measurement = self.parameters, dt == math.inf, prior.measurement(fit)
        rivals = [f for f in others if math.dist(f.pose[:3, 3], fit.pose[:3, 3]) > p.aligner.reach_mm * MM]
        sizes = min(prior.stamp - name[0], p.video.memory_s), prior.turn_to(fit.pose), prior.nis(measurement)
        x = features(fit, observation, self.usual, rivals, sizes)
        worth = self.evidence.worth(x, is_found=is_found)
        if is_found:
            after = prior.update(prior.measurement(fit, worth.spread), worth.least_variance)
        else:
            change = min(dt / p.motion.settling_s, 1) * worth.clear_inlier * (worth.least_variance - prior.floor)
            measurement = measurement.discounted(worth.clear_inlier, p.aligner.frame_noise)
            after = prior.update(measurement, prior.floor + change)
        residual = local_coordinates(after.pose, fit.pose)
        return Hypothesis(name, worth.log_ratio, after, prior.stamp, fit, x, worth, residual)

    def update(self, fits: Sequence[Fit], observation: Observation, dt: float) -> "Hypotheses":
        """After a fit for each place. Frames share their errors, so each counts as the share of a view that is new."""
        p, places = self.parameters.hypotheses, []
        novelty = min(dt / p.view_s + self.places[0].filter.travel / (p.view_mm * MM), 1)
        for old, fit in zip(self.places, fits, strict=True):
            new = self.scored(old.name, old.filter, fit, fits, observation, dt)
            places.append(replace(new, log_weight=old.log_weight + novelty * new.log_weight))
        # The airway is right as far as its best place fits. A look-alike stays alike for long, so views count less.
        best = max(-abs(h.worth.log_ratio) if h.filter.is_flipped else h.worth.log_ratio for h in places)
        after, _ = self._normalized(places, self.log_unfound)
        x, usual = after.places[0].features, after.places[0].features if self.usual is None else self.usual
        # An obstruction must hardly count as usual, but a scope that has changed for good must in the end.
        share = min(dt / self.parameters.video.memory_s, 1) * max(after.places[0].worth.clear_inlier, 0.1)
        log_none = self.log_none - p.airway_views * novelty * best
        return replace(after, log_none=log_none, usual=usual + share * (x - usual))

    def merge(self, found: Sequence[Hypothesis], searched: float) -> "Hypotheses":
        """With the places that a search has found, whose weights are shares of the unfound one's.

        The search would have found the right place with the probability `searched`, so that much is no longer unfound.
        Only the first says anything of the airway: among the many places that later ones try, some are lucky.
        """
        places = [*self.places, *(h.weighted(self.log_unfound) for h in found)]
        after, total = self._normalized(places, self.log_unfound + math.log1p(-searched))
        return after if self.places else replace(after, log_none=self.log_none - total)

    def _normalized(self, places: list[Hypothesis], log_unfound: float) -> tuple["Hypotheses", float]:
        """Places that have met become one, and those too light to be worth a fit go back among the unfound."""
        p, kept = self.parameters.hypotheses, list[Hypothesis]()
        for new in sorted(places, key=lambda h: -h.log_weight):
            if (twin := next((n for n, h in enumerate(kept) if h.filter.overlaps(new.filter)), None)) is not None:
                elder = min(kept[twin], new, key=lambda h: h.name[0])  # whose filter has learnt more
                kept[twin] = replace(elder, log_weight=kept[twin].log_weight)
            elif not kept or (len(kept) < p.most and new.log_weight > kept[0].log_weight + 2 * math.log(p.risk)):
                kept.append(new)
            else:
                log_unfound = np.logaddexp(log_unfound, new.log_weight)
        total = np.logaddexp.reduce([log_unfound, *(h.log_weight for h in kept)])
        return replace(self, places=tuple(h.weighted(-total) for h in kept), log_unfound=log_unfound - total), total
