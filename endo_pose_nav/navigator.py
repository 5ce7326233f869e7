"""The public API, and the list of its stages. `replay` and the localizer node drive this one class."""

import logging
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import REGISTRATION, Config, refuse_other_airway
from endo_pose_nav.config.sources import config_of
from endo_pose_nav.estimation.estimator import Estimator
from endo_pose_nav.estimation.hypotheses import Hypotheses, Hypothesis
from endo_pose_nav.estimation.priors import FallbackPrior, Motion, tracker_with_dead_reckoning
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.frontend.frontend import Frontend, Observation, Viewfinder
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.orientation import Orientation
from endo_pose_nav.geometry.poses import MM, Array, as_pose, from_row, local_coordinates, rigid
from endo_pose_nav.integrity.estimate import Estimate
from endo_pose_nav.integrity.monitor import Assessment, Inputs, IntegrityMonitor, explained
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.integrity.stale_tracker import StaleTrackerCheck
from endo_pose_nav.integrity.video_faults import VideoCheck
from endo_pose_nav.io.calibration import configured_camera
from endo_pose_nav.io.evidence import read_evidence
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


class Stages:
    """Everything that has a memory. A restart replaces it whole, so a frame under way finishes in the old one."""

    def __init__(self, navigator: "Navigator", relocalizations: int, sensors: "Stages | None" = None) -> None:
        """It may go on with other stages' tracker samples and field of view."""
        self._config, self._networks, self._monitor = navigator.config, navigator.networks, navigator.monitor
        self.prior: FallbackPrior = sensors.prior if sensors else tracker_with_dead_reckoning(self._config)
        self._viewfinder: Viewfinder = sensors._viewfinder if sensors else Viewfinder(self._config.align.grid)
        self.stale, self._video = StaleTrackerCheck(self._config.estimator), VideoCheck(self._config.estimator)
        self._frontend = Frontend(navigator.wall, self._config, self._networks)
        self._estimator = Estimator(navigator.model, navigator.evidence, navigator.search_networks, navigator.searches)
        assessment = Assessment(inputs=Inputs(lag=self._config.tracker.lag_s), relocalizations=relocalizations)
        self.latest = Step(None, None, self._estimator.hypotheses, [], assessment)
        self._began, self._failure = -math.inf, ""

    def add_pose(self, stamp: float, ct_from_camera: Array, sensor_from_camera: Array, reading: bytes) -> Estimate:
        """A sample costs one prediction of the published filter."""
        self._began = stamp if self._began == -math.inf else self._began
        if self.stale.accepts(stamp, reading):
            self.prior.tracker.add(stamp, ct_from_camera, sensor_from_camera)
        lag = self.latest.assessment.inputs.lag
        return self.estimate(stamp - lag, self.prior.at(stamp - lag, lag))

    @one_blas_thread
    def add_frame(self, frame: Frame) -> Estimate:
        """A stage that fails costs one frame: the error is logged, and the pose coasts on."""
        before = self._assessment
        observation, inputs, motion = None, before.inputs, self.prior.at(frame.stamp, before.inputs.lag)
        try:
            observation, inputs = self._update(frame, motion, inputs) if motion else (observation, inputs)
        except Exception as error:
            if repr(error) != self._failure:
                _log.exception("A frame could not be processed. The pose coasts on.")
            self._failure, inputs = repr(error), inputs._replace(fault=Code.INTERNAL_ERROR, proposed=None)
        assessment = self._monitor.assess(before, frame.stamp, self._estimator.hypotheses, motion, inputs)
        found = self._estimator.found if motion else []
        self.latest = Step(frame, observation, self._estimator.hypotheses, found, assessment)
        estimate = self.estimate(frame.stamp, motion)
        as_stamped = estimate.tracked is not None and self.prior.tracker.samples.at(frame.stamp)
        return replace(estimate, tracked=as_stamped.pose) if as_stamped else estimate  # uncorrected for the lag too

    def _update(self, frame: Frame, motion: Motion, before: Inputs) -> tuple[Observation | None, Inputs]:
        estimator, observation, proposed = self._estimator, None, None
        estimator.predict(motion)
        view = self._viewfinder.view(frame)
        fault = self._video.fault(view, motion)
        self.stale.add(view)
        if self._video.is_repeat:
            return None, before._replace(is_repeat=True)
        if view and not fault and (observation := self._frontend.observe(view)):
            estimator.update(observation, motion, self._networks)
            fault = self._video.obstruction(observation)
        elif view and not fault:
            proposal = self._networks.proposal(frame, view.field, motion.pose, _ROUNDS)
            fault, proposed = Code.DISABLED, proposal and local_coordinates(motion.pose, proposal.pose)
        estimator.finish(motion, self.prior.tracker)
        if any(h.fitted == frame.stamp and h.is_inlier for h in estimator.hypotheses.places):
            self._frontend.occlusion.learn(frame.stamp)
        cues = self._frontend.cues(estimator.search_cues) if observation or proposed is not None else ()
        return observation, Inputs(fault, False, estimator.lag.lag, estimator.lag.variance, cues, proposed)

    def estimate(self, stamp: float, motion: Motion | None, fault: Code | None = None) -> Estimate:
        """What the monitor makes of the prior's motion at that stamp."""
        if motion is None:
            estimate = self._monitor.without_prior(self._assessment, stamp, self.prior.tracker.samples.newest)
        else:
            estimate = self._monitor.estimate(self._assessment, motion, fault)
        return explained(estimate, Reason(Code.STALE_TRACKER) if self.stale.is_stale else None)

    @property
    def _assessment(self) -> Assessment:
        """Before the first frame, the video's age counts from the first sample."""
        latest = self.latest.assessment
        return replace(latest, seen=self._began) if latest.seen == -math.inf else latest


class Navigator:
    """Corrects a tracker's poses from the video and the airway. docs/api.md says which of its names are public.

    One thread may add the poses while another adds the frames. A pose never waits for the video.
    """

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
        self.camera = camera or configured_camera(config)
        self.scene = airway if isinstance(airway, Scene) else Scene(load_surface(config.airway))
        if config.transforms.ct_from_tracker:
            refuse_other_airway(REGISTRATION, config.transforms.airway_hash, self.scene.surface.hash)
        self.wall = Scene(self.scene.surface.widened(config.airway.wall_offset_mm * MM), greedy=self.scene.greedy)
        self.evidence = getattr(read_evidence(config.estimator.evidence), "shading" if config.cues.shading else "depth")
        self.model, self.searches = ProcessModel(config, self.evidence.noise), ThreadPoolExecutor(1, "search")
        self.monitor, self.inference = IntegrityMonitor(self.wall, self.model), inference or local_networks(config)
        self._links = {key: from_row(row) if row else np.eye(4) for key, row in config.transforms.rows.items()}
        self._orientation = Orientation(config.camera.mirrored, config.camera.quarter_turns)
        self._middle = self.scene.surface.vertices.mean(axis=0, dtype=float)
        self.networks = self.search_networks = NetworkFrontend(self.wall, config.cues, None)
        self._warm_up()  # without the networks, since another process's may not be there yet
        self.networks = NetworkFrontend(self.wall, config.cues, self.inference)
        self.search_networks = NetworkFrontend(self.wall, config.cues, self.inference)
        self.stages = Stages(self, relocalizations)

    def __enter__(self) -> "Navigator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the search thread."""
        self.searches.shutdown()

    def reset(self) -> None:
        """Forget every pose and frame, and start again from the tracker alone."""
        self.stages = Stages(self, self.latest.assessment.relocalizations + 1)

    @property
    def latest(self) -> Step:
        """The latest frame's."""
        return self.stages.latest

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
        if stamp < self.stages.prior.tracker.samples.newest - CLOCK_JUMP:
            self.reset()
        return self.stages.add_pose(stamp, ct_from_camera, hand_eye, reading or sample.tobytes())

    def add_frame(self, stamp: float, image: ArrayLike, camera: Camera | None = None, *, rgb: bool = False) -> Estimate:
        """Update the correction from a raw 8-bit BGR or grey image, and return the estimate for its stamp."""
        stamp, pixels, camera = as_stamp(stamp), as_rgb(image, rgb=rgb), camera or self.camera
        if camera is None:
            raise NavError("There is no camera. Give one to Navigator or add_frame, or set camera.calibration_file.")
        frame = self._orientation.upright(Frame(stamp, pixels, camera.for_image(*pixels.shape[1::-1])))
        if stamp < self.latest.assessment.seen - CLOCK_JUMP:
            self.reset()
        elif stamp <= self.latest.assessment.seen:
            raise BadMessageError(f"The frame's stamp, {stamp:.3f}, is no later than the one before.")
        if self.config.single_frame:
            self.stages = Stages(self, 0, self.stages)
        return self.stages.add_frame(frame)

    def skip_frame(self, stamp: float) -> Estimate:
        """The estimate for the stamp of a frame that could not be read."""
        stages = self.stages
        return stages.estimate(stamp, stages.prior.at(stamp, stages.latest.assessment.inputs.lag), Code.BAD_FRAME)

    def covers(self, stamp: float) -> bool:
        """Whether the tracker has reached the instant of a frame with that stamp. Frames do best to wait for it."""
        return self.stages.prior.tracker.samples.newest >= stamp + self.latest.assessment.inputs.lag

    def _warm_up(self) -> None:
        """Follow a virtual view for two frames, so that everything is built and compiled before the video starts."""
        points, radii = self.wall.stations
        if not len(points):
            raise NavError(f"{self.config.airway.path} encloses no lumen that a scope could enter.")
        pose, camera = rigid(np.eye(3), points[radii.argmax()]), Camera(64, 64, 32, 32, 31.5, 31.5)
        stages, image = Stages(self, 0), Renderer(self.wall, camera).render(pose).image
        for stamp in (0.0, 1.0):
            stages.add_pose(stamp + self.config.tracker.lag_s, pose, np.eye(4), str(stamp).encode())
            stages.add_frame(Frame(stamp, image, camera))
