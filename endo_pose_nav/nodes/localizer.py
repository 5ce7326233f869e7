"""The localizer node: a shell round `Navigator`."""

import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.integrity.monitor import lost
from endo_pose_nav.integrity.reasons import Code, Reason
from endo_pose_nav.io.recorded import SETTINGS
from endo_pose_nav.io.topics import SENSORS
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode
from endo_pose_nav.nodes.common.debug_images import DebugImages
from endo_pose_nav.nodes.common.diagnostics import Health
from endo_pose_nav.nodes.common.inference_client import InferenceClient
from endo_pose_nav.nodes.common.isolation import confinement_note
from endo_pose_nav.nodes.common.pose_publisher import PosePublisher
from endo_pose_nav.nodes.common.registration_service import RegistrationService
from endo_pose_nav.nodes.common.running import spin
from endo_pose_nav.nodes.common.subscriptions import InputSubscriptions
from endo_pose_nav.nodes.common.worker import Worker
from endo_pose_nav.pipeline.feed import Feed

_SILENCE = 0.25  # s without a pose, after which the status says lost
_PATIENCE = 0.5  # s: unlike replay, the node may wait for a slow tracker driver
_START_UP = 3.0  # s that drivers get before a missing input is logged
_BACKLOG = 4  # frames: enough to ride out a wide search; beyond it the oldest go, so the latency stays flat
_LEVELS = {
    State.TRACKING: DiagnosticStatus.OK,
    State.COASTING: DiagnosticStatus.WARN,
    State.LOST: DiagnosticStatus.ERROR,
}


class LocalizerNode(AirwayNode):
    """Publishes the corrected pose for each tracker sample."""

    def __init__(self) -> None:
        self._relocalizations = 0
        self._on_tf: dict[str, Array] = {}  # by airway: the latest registration that tf gave for it
        super().__init__("localizer")

    def connect(self) -> None:
        """The debug images have a client of their own, whose failures the navigator never sees."""
        self._inference = InferenceClient(self), InferenceClient(self)
        self._registration = RegistrationService(self)

    def prepare(self) -> None:
        """Build the navigator, which compiles its loops now so that the first frame need not wait."""
        super().prepare()
        for client in self._inference:
            client.timeout = self.config.networks.timeout_s
        self._navigator = Navigator(
            self.scene, settings=self.config, inference=self._inference[0].infer, relocalizations=self._relocalizations
        )

    def start(self) -> str:
        """Listen, starting from the tracker alone."""
        self._navigator.reset()
        self._feed = Feed(self._navigator, _PATIENCE, self._on_sample, self._empty_queues)
        self._feed.hint = confinement_note()
        self._feed.tracker.refuse([pose for airway, pose in self._on_tf.items() if airway != self.scene.surface.hash])
        self.at_stop(self._note_registration)
        self.announce(SETTINGS, self.config)
        self._poses = PosePublisher(self)
        self.at_stop(self._publish_lost, Reason(Code.INACTIVE))
        self._images = DebugImages(
            self, NetworkFrontend(self._navigator.wall, self.config.cues, self._inference[1].infer)
        )
        self._video = Worker("video", self._process, _BACKLOG)
        self.at_stop(self._video.close)
        self._inputs = InputSubscriptions(self, self.config, self._receive)
        self._inputs.refresh()
        self.at_stop(self._inputs.close)
        self.at_stop(self.destroy_service, self.create_service(Trigger, topics.RESET, self._reset))
        self._registration.activate(self._feed)
        self.every(0.1, self._watch)
        self.every(0.25, self._refresh)
        self.every(0.5, self._poses.publish_paths)
        self._started, self._logged, self._answered = time.monotonic(), "", 0.0
        return self.whereabouts

    def health(self) -> Health:
        """The state, and the count of everything that came and went."""
        feed, latest, latencies = self._feed, self._poses.latest, sorted(self._video.latencies.copy())
        values: dict[str, Any] = {
            "frames dropped as too many": self._video.dropped,
            "frame to correction, p99 (ms)": f"{max(latencies[: len(latencies) * 99 // 100 + 1], default=0) * 1e3:.1f}",
            "frames lost on the way": feed.frames_lost,
            **{f"{role} messages": count for role, count in feed.counts.items()},
            **{
                f"{role} skipped": f"{count}; {feed.complaints.get(role)}" for role, count in dict(feed.skipped).items()
            },
            "airway": self.scene.surface.hash,
        }
        if missing := str(feed.missing() or ""):
            missing += f" Published: {self._inputs.published()}. {self._inputs.unreadable()}".rstrip()
            if missing != self._logged and time.monotonic() - self._started > _START_UP:
                self.get_logger().error(missing)
                self._logged = missing
        elif latest and latest.state is not State.TRACKING:
            missing = self._inputs.silent(["image", "tracker"] + ["tf"] * feed.tracker.is_on_tf)
        if missing or latest is None:
            return DiagnosticStatus.ERROR, missing, values
        values |= {"error bound (mm)": f"{latest.error_bound_mm:.2f}", "lag (ms)": f"{latest.lag * 1e3:.0f}"}
        if published := self._navigator.latest.assessment.published:
            values |= {
                "breaths a minute": f"{published.breaths_a_minute:.0f}",
                "wall (mm)": f"{self.config.airway.wall_offset_mm + published.wall / MM:.2f}",
            }
        level, message = _LEVELS[latest.state], f"{latest.state.value}: {latest.reason}".rstrip(": ")
        if problem := (self._navigator.networks if self.config.cues.depth else self._navigator.search_networks).problem:
            level, message = max(level, DiagnosticStatus.WARN), f"{message}. {problem}"
        return level, message, values | {"cues": " ".join(latest.cues)}

    def _note_registration(self) -> None:
        if (registration := self._feed.tracker.registration_on_tf) is not None:
            self._on_tf[self.scene.surface.hash] = registration

    def _refresh(self) -> None:
        self._inputs.refresh(guessed=[r for r in SENSORS if r != "tracker" or not self._feed.tracker.is_on_tf])

    def _receive(self, _topic: str, role: str, message: Any) -> None:
        self._feed.receive(role, message, time.monotonic())
        self._dispatch()

    def _on_sample(self, estimate: Estimate) -> None:
        self._poses.publish(estimate, self._feed.sample_message, self._feed.ct_from_tracker)
        self._answered = time.monotonic()

    def _dispatch(self) -> None:
        for message in self._feed.due(time.monotonic()):
            self._video.put(message)

    def _empty_queues(self) -> None:
        self._video.clear()
        self._images.worker.clear()

    def _process(self, message: Any) -> None:
        history = self._feed.history
        estimate, frame = self._feed.process(message)
        if estimate.tracked is None and estimate.pose is not None:  # a gap in the tracker
            self._poses.publish(estimate, message)
            self._answered = time.monotonic()
        self._images.put(self._navigator.latest.observation, estimate, message)
        if frame:
            history.add_frame(frame)

    def _watch(self) -> None:
        self._dispatch()
        if time.monotonic() - self._answered > _SILENCE:
            silent = Reason(Code.NO_TRACKER, f"the tracker is silent on {self.config.topics.tracker} and on tf")
            self._publish_lost(self._feed.missing() or silent)

    def _publish_lost(self, reason: Reason) -> None:
        estimate = lost(self._navigator.latest.assessment, self.get_clock().now().nanoseconds / 1e9, reason)
        self._relocalizations = estimate.relocalizations  # the count goes on with the next patient
        self._poses.publish(estimate)

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._navigator.reset()
        response.success, response.message = True, "The correction is forgotten."
        return response


def main() -> None:
    """Run the node."""
    sys.setswitchinterval(0.0001)  # how long a tracker sample may wait for the video's thread to let go
    spin(LocalizerNode)


if __name__ == "__main__":
    main()
