"""The relocalizer: wide searches for new hypotheses, in a thread beside the video's."""

import math
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.hypotheses import Hypotheses, Hypothesis
from endo_pose_nav.estimation.priors import FreeMotion, Motion
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.frontend import Observation
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.frontend.search import search
from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.support.process import one_blas_thread

_SHELLS = 3
_ROUNDS = 2  # of DaAPNet


class Request(NamedTuple):
    """One frame to be searched, with all that was believed of it. Nothing in it changes."""

    observation: Observation
    hypotheses: Hypotheses  # after the frame
    regions: list[tuple[Filter, int]]  # a prior and a shell for each; they are searched until a place stands out
    polish: int


class Result(NamedTuple):
    """What a search has found, as `Hypotheses.merge` takes it."""

    found: list[Hypothesis]
    searched: float
    cues: frozenset[str]  # the networks that answered


class Relocalizer:
    """A result joins the first frame that is `latency_s` later than its own, which waits for it if need be.

    So the estimates do not depend on how fast the machine is. With nothing else to follow, its own frame waits.
    """

    def __init__(self, model: ProcessModel, networks: NetworkFrontend, thread: Executor) -> None:
        self._model, self._networks, self._thread = model, networks, thread
        self._submitted, self._steady, self._due, self._turn = -math.inf, -math.inf, math.inf, 0
        self._pending: Future[Result] | None = None

    def submit(self, observation: Observation, hypotheses: Hypotheses, motion: Motion) -> None:
        """Start a search if it is time. After doubt a place may have slipped, so a frame that confirms it gets one."""
        p, stamp, is_confirmed = self._model.parameters.search, motion.stamp, bool(hypotheses.confirmed(motion.stamp))
        is_steady = is_confirmed and stamp - self._steady < p.doubt_interval_s
        self._steady = stamp if is_steady else self._steady
        if self._pending or stamp - self._submitted < (p.interval_s if is_steady else p.doubt_interval_s):
            return
        is_jumping = hypotheses.anchor and hypotheses.anchor.jumped == stamp  # a result would jump on with the prior
        if is_jumping or not (regions := self._regions(observation, hypotheses, motion)):
            return
        if hypotheses.places and hypotheses.probability(hypotheses.log_unfound) < 0.5:
            self._turn += 1  # every second search is of the likeliest region, and the others take turns between
            regions = [regions[self._turn % 2 * (self._turn // 2 + 1) % len(regions)]]
        self._submitted, self._due = stamp, stamp + p.latency_s * bool(hypotheses.places)
        self._steady = stamp if is_confirmed else self._steady
        request = Request(observation, hypotheses, regions, 1 if is_steady else 2)
        self._pending = self._thread.submit(self._search, request)

    def poll(self, stamp: float) -> Result | None:
        """The result that is due at the frame with that stamp. If its search failed, the exception is raised here."""
        if self._pending is None or stamp < self._due:
            return None
        pending, self._pending = self._pending, None
        return pending.result()

    def _regions(self, observation: Observation, hypotheses: Hypotheses, motion: Motion) -> list[tuple[Filter, int]]:
        """Likeliest first. In a gap of the tracker there is only the anchor to go by."""
        priors = [hypotheses.anchor.loosened()] if hypotheses.anchor else []
        if isinstance(motion, FreeMotion):
            return [(prior, 0) for prior in priors]
        first, *others = *priors, Filter.unknown(self._model, motion)
        flipped = Filter.unknown(self._model, motion, is_flipped=True)
        if observation.aligner.scene.distance_outside(flipped.pose[:3, 3]) < self._model.config.limits.bound_mm * MM:
            others.append(flipped)
        return [(first, 0), *((prior, 0) for prior in others), *((first, shell) for shell in range(1, _SHELLS))]

    @one_blas_thread
    def _search(self, request: Request) -> Result:
        """Beside each region's own starts there are the leader's fit, and DaAPNet's proposal from there."""
        observation, hypotheses, regions, polish = request
        view, hints, fits = observation.view, [h.fit.pose for h in hypotheses.places[:1]], list[tuple[Filter, Fit]]()
        if proposal := self._networks.proposal(view.frame, view.field, [*hints, regions[0][0].pose][0], _ROUNDS):
            hints.append(proposal.pose)
        for region, shell in regions:
            for prior in region.components():
                starts, hints = hints * (not prior.is_flipped), []
                centre, effort = (prior.pose, prior.wall, prior.marginal), 1 if shell else polish
                best = search(observation.aligner, starts, centre, hypotheses.parameters, shell, effort)
                fits += [(prior, fit) for fit in best]
            result = self._weighed(request, fits)
            merged = hypotheses.merge(result.found, result.searched)
            if merged.probability(merged.log_unfound) < merged.parameters.hypotheses.risk:
                break
        return result

    def _weighed(self, request: Request, fits: list[tuple[Filter, Fit]]) -> Result:
        """Bayes's rule for this one view: a new place gains as far as it fits better than the present ones do."""
        observation, hypotheses, p = request.observation, request.hypotheses, self._model.parameters.search
        every = [fit for _, fit in fits] + [h.fit for h in hypotheses.places]
        stamp = observation.view.frame.stamp
        found = [hypotheses.scored((stamp, n), *each, every, observation, math.inf) for n, each in enumerate(fits)]
        searched = (p.redetection if hypotheses.places else p.detection) * (1 - min(h.worth.obstructed for h in found))
        present = [hypotheses.log_unfound, *(h.log_weight + h.worth.log_ratio for h in hypotheses.places)]
        change = math.log(searched + 1e-300) - np.logaddexp.reduce(present)
        return Result([h.weighted(change) for h in found], searched, self._networks.answered)
