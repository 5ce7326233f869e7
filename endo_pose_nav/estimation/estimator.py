"""The estimator: a motion prior and a frame's factors in, weighted hypotheses out."""

import math
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from endo_pose_nav.estimation.correction_map import CorrectionMap
from endo_pose_nav.estimation.evidence import Evidence
from endo_pose_nav.estimation.hypotheses import Hypotheses, Hypothesis
from endo_pose_nav.estimation.lag import LagEstimator
from endo_pose_nav.estimation.priors import FreeMotion, Motion, MotionPrior
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.estimation.relocalizer import Relocalizer
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.frontend.frontend import Observation
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.frontend.pyramid import FINE, MEDIUM
from endo_pose_nav.geometry.camera import Frame
from endo_pose_nav.geometry.poses import MM, Array, retract, separation


class Estimator:
    """All that the video has taught so far. One thread takes it through each frame, in the order of these methods."""

    def __init__(
        self, model: ProcessModel, evidence: Evidence, search_networks: NetworkFrontend, search_thread: Executor
    ) -> None:
        self._parameters = model.parameters
        self._relocalizer = Relocalizer(model, search_networks, search_thread)
        self._map = CorrectionMap(self._parameters)
        self._stamp, self._dt = math.nan, 0.0
        self._previous: Frame | None = None  # the frame that the hypotheses were last fitted to
        self.lag = LagEstimator(model.config)
        self.hypotheses = Hypotheses.unknown(self._parameters, evidence)
        self.found: list[Hypothesis] = []  # by a search that has joined this frame
        self.search_cues: frozenset[str] = frozenset()

    def predict(self, motion: Motion) -> None:
        """Move on to a frame's instant."""
        self._stamp, self._dt = motion.stamp, motion.stamp - self._stamp if motion.stamp > self._stamp else 0.0
        self.hypotheses, self.found = self.hypotheses.predict(motion, self._dt), []

    def update(self, observation: Observation, motion: Motion, networks: NetworkFrontend) -> None:
        """Fit the frame from each hypothesis, and have it searched for others if that is due."""
        if places := self.hypotheses.places:
            starts = [retract(h.filter.pose, h.residual * h.is_inlier) for h in places]
            if isinstance(motion, FreeMotion):
                starts[0] = self._by_odometry(places[0], observation, networks, starts[0])
            fits = self._align(observation, motion, np.array(starts))
            self.hypotheses = self.hypotheses.update(fits, observation, self._dt)
        self._previous = observation.view.frame
        if observation.open >= self._parameters.video.least_open:
            self._relocalizer.submit(observation, self.hypotheses, motion)

    def finish(self, motion: Motion, tracker: MotionPrior) -> None:
        """Take in a search that is due. Then learn from a confirmed pose, or else recall what was learnt here."""
        stamp = motion.stamp
        if result := self._relocalizer.poll(stamp):
            self.found, self.search_cues = result.found, result.cues
            found = [h if h.fitted == stamp else replace(h, filter=h.filter.predict(motion)) for h in result.found]
            self.hypotheses = self.hypotheses.merge(found, result.searched)
        if (leader := self.hypotheses.confirmed(stamp)) is None:
            self.hypotheses = self.hypotheses.with_anchor(self._map.recall)
            return
        self.hypotheses = replace(self.hypotheses, anchor=leader.filter)
        self._map.remember(leader.filter)
        self.lag.add(stamp, leader.fit.pose, tracker)

    def _align(self, observation: Observation, motion: Motion, starts: Array) -> list[Fit]:
        """One step is enough where the frame before has left the fit converged."""
        aligner, places, p = observation.aligner, self.hypotheses.places, self._parameters
        slack = np.diag(np.append(aligner.longest_step, p.correction.wall_mm * MM) ** 2)  # lets a fit disagree
        priors = zip(*((h.filter.pose, h.filter.wall, h.filter.marginal + slack) for h in places), strict=True)
        fits = aligner.start(starts, *map(np.array, priors))
        for row, hypothesis in enumerate(places):
            if hypothesis.is_inlier:
                fits.lights[row, 0] = hypothesis.fit.lights[0]
        is_settled = motion.stamp - max(places[0].name[0], places[0].filter.jumped) > p.motion.settling_s
        if not (is_settled and places[0].is_inlier) or motion.stamp - places[0].fitted > p.search.latency_s:
            aligner.improve(fits, MEDIUM, 2)
        elif motion.is_extrapolated:
            aligner.improve(fits, FINE, 1)
        aligner.settle(fits)
        return fits.each()

    def _by_odometry(
        self, leader: Hypothesis, observation: Observation, networks: NetworkFrontend, start: Array
    ) -> Array:
        """Where PRISM's motion leads from the leader's last fit, if that is plausible, or else the given start."""
        view, before = observation.view, self._previous
        if before is None or before.stamp != leader.fitted or not leader.is_inlier:
            return start
        pose = networks.odometry(before, view.frame, view.field, leader.fit.pose)
        reach = self._parameters.motion.burst * self._parameters.motion.speed * (view.frame.stamp - before.stamp)
        return pose if pose is not None and separation(start, pose, reach) < 1 else start
