"""The public API, and the list of its stages. `replay` and the localizer node drive this one class."""

import logging
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import Config
from endo_pose_nav.config.sources import config_of
from endo_pose_nav.estimation.estimator import Estimator
from endo_pose_nav.estimation.evidence import read_evidence
from endo_pose_nav.estimation.hypotheses import Hypotheses, Hypothesis
from endo_pose_nav.estimation.priors import FallbackPrior, Motion, tracker_with_dead_reckoning
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.frontend.frontend import Frontend, Observation, Viewfinder
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import MM, Array, as_pose, from_row, local_coordinates, rigid
from endo_pose_nav.integrity.estimate import Estimate
from endo_pose_nav.integrity.monitor import Assessment, Inputs, IntegrityMonitor, explained, lost
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.integrity.stale_tracker import StaleTrackerCheck
from endo_pose_nav.integrity.video_faults import VideoCheck
from endo_pose_nav.io.calibration import read_calibration
from endo_pose_nav.io.images import as_rgb
from endo_pose_nav.io.stamps import CLOCK_JUMP, as_stamp
from endo_pose_nav.networks.inference import Inference, local_networks
from endo_pose_nav.support.errors import BadMessageError, NavError
from endo_pose_nav.support.process import one_blas_thread

_FURTHEST = 2.0  # m from the airway: no tracker's field is so large
_ROUNDS = 6  # of DaAPNet, when its pose is the answer
_log = logging.getLogger(__name__)


class Step(NamedTuple):
    """What came of the latest frame, for smoothing, fitting and debug images. It may change in any release."""

    frame: Frame | None
    observation: Observation | None
    hypotheses: Hypotheses
    found: list[Hypothesis]  # by a search that joined this frame
    assessment: Assessment


@dataclass
class _Run:
    """Every stage that has a memory. A restart replaces it whole, so a frame under way finishes in the old one."""

    prior: FallbackPrior
    viewfinder: Viewfinder
    stale: StaleTrackerCheck
    video: VideoCheck
    frontend: Frontend
    estimator: Estimator
    assessment: Assessment
    began: float = -math.inf  # the first sample's stamp


class Navigator:
    """Corrects a tracker's poses from the video and the airway. docs/api.md describes it.

    One thread may add the poses while another adds the frames. A pose never waits for the video.
    """

    _run: _Run

    def __init__(
        self,
        airway: str | PathLike[str] | Scene | None = None,
        camera: Camera | None = None,
        settings: str | PathLike[str] | Mapping[str, Any] | Config | None = None,
        *,
        inference: Inference | None = None,
        relocalizations: int = 0,
    ) -> None:
        """The networks run in this process, unless `inference` reaches them elsewhere."""
        path = {} if airway is None or isinstance(airway, Scene) else {"airway.path": fspath(airway)}
        self.config = config = config_of(settings).changed(path)
        file = config.camera.calibration_file
        self.camera = camera or (read_calibration(file) if file else None)
        self.scene = airway if isinstance(airway, Scene) else Scene(load_surface(config.airway))
        self.wall = Scene(self.scene.surface.widened(config.airway.wall_offset_mm * MM), greedy=self.scene.greedy)
        self.inference = inference or local_networks(config)
        models = read_evidence(config.estimator.evidence)
        self._evidence = models.shading if config.cues.shading else models.depth
        self.model = ProcessModel(config, self._evidence.noise)
        self.monitor = IntegrityMonitor(self.wall, self.model)
        self._links = {key: from_row(row) if row else np.eye(4) for key, row in config.transforms}
        self._orientation = Orientation(config.camera.mirrored, config.camera.quarter_turns)
        self._middle = self.scene.surface.vertices.mean(axis=0, dtype=float)
        self._searches, self._failure = ThreadPoolExecutor(1, "search"), ""
        self._connect(None)  # another process's networks may not be there yet
        self._warm_up()
        self._connect(self.inference)
        self._restart(relocalizations)

    def __enter__(self) -> "Navigator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the search thread."""
        self._searches.shutdown()

    def reset(self) -> None:
        """Forget every pose and frame, and start again from the tracker alone."""
        self._restart(self._run.assessment.relocalizations + 1)

    def add_pose(
        self,
        stamp: float,
        tracker_from_sensor: ArrayLike,
        *,
        ct_from_tracker: ArrayLike | None = None,
        sensor_from_camera: ArrayLike | None = None,
        reading: bytes | None = None,
    ) -> Estimate:
        """Take a tracker sample (4 x 4, metres), and return the camera's corrected pose at that instant.

        The two transforms stand in for those of the settings. `reading` tells a repeated sample from a new one, where
        the pose is not as the driver sent it.
        """
        stamp, sample = as_stamp(stamp), as_pose(tracker_from_sensor)
        registration = self._links["ct_from_tracker"] if ct_from_tracker is None else as_pose(ct_from_tracker)
        hand_eye = self._links["sensor_from_camera"] if sensor_from_camera is None else as_pose(sensor_from_camera)
        ct_from_camera = registration @ sample @ hand_eye
        if (away := math.dist(ct_from_camera[:3, 3], self._middle)) > _FURTHEST:
            raise BadMessageError(
                f"The pose is {away:.3g} m from the airway. If the tracker sends millimetres, set tracker.units=mm; "
                "`add_pose`, the registration and the hand-eye transform take metres."
            )
        if stamp < self._run.prior.tracker.samples.newest - CLOCK_JUMP:
            self.reset()
        run = self._run
        run.began = stamp if run.began == -math.inf else run.began
        if run.stale.accepts(stamp, reading or sample.tobytes()):
            run.prior.tracker.add(stamp, ct_from_camera, hand_eye)
        return self._estimate(run, stamp - run.assessment.inputs.lag)

    def add_frame(self, stamp: float, image: ArrayLike, camera: Camera | None = None, *, rgb: bool = False) -> Estimate:
        """Update the correction from a raw 8-bit BGR or grey image, and return the estimate for its stamp."""
        stamp, pixels, camera = as_stamp(stamp), as_rgb(image, rgb=rgb), camera or self.camera
        if camera is None:
            raise NavError("There is no camera. Give one to Navigator or add_frame, or set camera.calibration_file.")
        frame = self._orientation.upright(Frame(stamp, pixels, camera.for_image(*pixels.shape[1::-1])))
        if stamp < self._run.assessment.seen - CLOCK_JUMP:
            self.reset()
        elif stamp <= self._run.assessment.seen:
            raise BadMessageError(f"The frame's stamp, {stamp:.3f}, is no later than the one before.")
        if self.config.single_frame:
            self._run = self._new_run(0, self._run)
        estimate, as_stamped = self._process(run := self._run, stamp, frame), run.prior.tracker.at(stamp)
        is_tracked = as_stamped and estimate.tracked is not None  # the uncorrected pose includes the lag
        return replace(estimate, tracked=as_stamped.pose) if as_stamped and is_tracked else estimate

    def skip_frame(self, stamp: float) -> Estimate:
        """The estimate for the stamp of a frame that could not be read."""
        return self._estimate(self._run, stamp, Code.BAD_FRAME)

    def covers(self, stamp: float) -> bool:
        """Whether the tracker has reached the instant of a frame with that stamp. Frames do best if they wait for it."""
        return self._run.prior.tracker.samples.newest >= stamp + self._run.assessment.inputs.lag

    def lost(self, stamp: float, reason: Reason) -> Estimate:
        """An estimate without a pose, for when nothing comes in."""
        return lost(self._run.assessment, stamp, reason)

    @property
    def sensor_from_camera(self) -> Array:
        """The hand-eye transform of the latest sample."""
        return self._run.prior.tracker.sensor_from_camera

    @property
    def is_tracker_stale(self) -> bool:
        """Whether the tracker repeats one pose while the video moves."""
        return self._run.stale.is_stale

    @property
    def network_problem(self) -> str:
        """Why the networks do not answer, if they do not."""
        return (self.networks if self.config.cues.depth else self._search_networks).problem

    @one_blas_thread
    def _process(self, run: _Run, stamp: float, frame: Frame) -> Estimate:
        """A stage that fails costs one frame: the error is logged, and the pose coasts on."""
        before, estimator = self._current(run), run.estimator
        observation, inputs, motion = None, before.inputs, run.prior.at(stamp, before.inputs.lag)
        try:
            observation, inputs = self._stages(run, frame, motion) if motion else (observation, inputs)
        except Exception as error:
            if repr(error) != self._failure:
                _log.exception("A frame could not be processed. The pose coasts on.")
            self._failure, inputs = repr(error), inputs._replace(fault=Code.INTERNAL_ERROR, proposed=None)
        run.assessment = self.monitor.assess(before, stamp, estimator.hypotheses, motion, inputs)
        self.latest = Step(frame, observation, estimator.hypotheses, estimator.found, run.assessment)
        return self._estimate(run, stamp, lag=before.inputs.lag)

    def _stages(self, run: _Run, frame: Frame, motion: Motion) -> tuple[Observation | None, Inputs]:
        estimator, observation, proposed = run.estimator, None, None
        estimator.predict(motion)
        view = run.viewfinder.view(frame)
        fault = run.video.fault(view, motion)
        if view:
            run.stale.add(view)
        if view and not fault and not run.video.is_repeat:
            observation = run.frontend.observe(view) if self.config.align.enabled else None
            if observation:
                estimator.update(observation, motion, self.networks)
                fault = run.video.obstruction(observation)
            else:
                proposal = self.networks.proposal(frame, view.field, motion.pose, _ROUNDS)
                fault, proposed = Code.DISABLED, proposal and local_coordinates(motion.pose, proposal.pose)
        estimator.finish(motion, run.prior.tracker)
        if any(h.fitted == frame.stamp and h.is_inlier for h in estimator.hypotheses.places):
            run.frontend.occlusion.learn(frame.stamp)
        lag, cues = estimator.lag, () if fault and not (observation or proposed is not None) else self._cues(run)
        return observation, Inputs(fault, run.video.is_repeat, lag.lag, lag.variance, cues, proposed)

    def _cues(self, run: _Run) -> tuple[str, ...]:
        answered = self.networks.answered | (set() if self.networks.problem else run.estimator.search_cues)
        shading = self.config.cues.shading and self.config.align.enabled
        return ("shading",) * shading + tuple(cue for cue in ("depth", "daapnet") if cue in answered)

    def _estimate(self, run: _Run, stamp: float, fault: Code | None = None, lag: float | None = None) -> Estimate:
        assessment = self._current(run)
        lag = assessment.inputs.lag if lag is None else lag
        if (motion := run.prior.at(stamp, lag)) is None:
            estimate = self.monitor.without_prior(assessment, stamp, run.prior.tracker.samples.newest)
        else:
            estimate = self.monitor.estimate(assessment, motion, fault)
        return explained(estimate, Reason(Code.STALE_TRACKER) if run.stale.is_stale else None)

    def _current(self, run: _Run) -> Assessment:
        """Before the first frame, the video's age counts from the first sample."""
        return replace(run.assessment, seen=run.began) if run.assessment.seen == -math.inf else run.assessment

    def _connect(self, inference: Inference | None) -> None:
        self.networks = NetworkFrontend(self.wall, self.config.cues, inference)
        self._search_networks = NetworkFrontend(self.wall, self.config.cues, inference)

    def _restart(self, relocalizations: int) -> None:
        self._run = run = self._new_run(relocalizations)
        self.latest = Step(None, None, run.estimator.hypotheses, [], run.assessment)

    def _new_run(self, relocalizations: int, sensors: _Run | None = None) -> _Run:
        """It may keep another run's tracker samples and field of view."""
        config, parameters = self.config, self.config.estimator
        return _Run(
            sensors.prior if sensors else tracker_with_dead_reckoning(config),
            sensors.viewfinder if sensors else Viewfinder(config.align.grid),
            StaleTrackerCheck(parameters),
            VideoCheck(parameters),
            Frontend(self.wall, config, self.networks),
            Estimator(self.model, self._evidence, self._search_networks, self._searches),
            Assessment(-math.inf, Inputs(lag=config.tracker.lag_s), relocalizations=relocalizations),
        )

    def _warm_up(self) -> None:
        """Follow a virtual view for two frames, so that everything is built and compiled before the video starts."""
        points, radii = self.wall.stations
        if not len(points):
            raise NavError(f"{self.config.airway.path} encloses no lumen that a scope could enter.")
        pose, camera, run = (
            rigid(np.eye(3), points[radii.argmax()]),
            Camera(64, 64, 32, 32, 31.5, 31.5),
            self._new_run(0),
        )
        image = Renderer(self.wall, camera).render(pose).image
        for stamp in (0.0, 1.0):
            run.prior.tracker.add(stamp + self.config.tracker.lag_s, pose, np.eye(4))
            self._process(run, stamp, Frame(stamp, image, camera))
