"""The localizer node: a shell round `Navigator`."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from endo_pose_nav.geometry.poses import MM
from endo_pose_nav.integrity.estimate import State
from endo_pose_nav.io.topics import SENSORS
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode
from endo_pose_nav.nodes.common.debug_images import DebugImages
from endo_pose_nav.nodes.common.diagnostics import Health
from endo_pose_nav.nodes.common.inference_client import InferenceClient
from endo_pose_nav.nodes.common.pose_publisher import PosePublisher
from endo_pose_nav.nodes.common.registration_service import RegistrationService
from endo_pose_nav.nodes.common.running import spin
from endo_pose_nav.nodes.common.subscriptions import InputSubscriptions
from endo_pose_nav.nodes.common.worker import Worker

_SILENCE = 0.25  # s without a pose, after which the status says lost
_PATIENCE = 0.5  # s: unlike replay, the node may wait for a slow tracker driver
_START_UP = 3.0  # s that drivers get before a missing input is logged
_LEVELS = {
    State.TRACKING: DiagnosticStatus.OK,
    State.COASTING: DiagnosticStatus.WARN,
    State.LOST: DiagnosticStatus.ERROR,
}


class LocalizerNode(AirwayNode):
    """Publishes the corrected pose for each tracker sample."""

    def __init__(self) -> None:
        self._relocalizations = 0
        self._asker: InferenceClient | None = None
        self._searches = ThreadPoolExecutor(1, "search")
        super().__init__("localizer")

    def prepare(self) -> None:
        """Build the node, and compile its loops now so that the first frame need not wait."""
        super().prepare()
        self._asker = self._asker or InferenceClient(self)
        self._asker.timeout = self.config.networks.timeout_s
        self._navigator = Navigator(
            self.scene,
            self.config,
            ask=self._asker.ask,
            aside=self._searches,
            patience=_PATIENCE,
            relocalizations=self._relocalizations,
        )
        self._navigator.warm_up()

    def start(self) -> str:
        """Listen, starting from the tracker alone."""
        self._navigator.restart()
        self._outputs, self._insights = PosePublisher(self), DebugImages(self)
        self.at_stop(self._publish_lost, "the localizer is inactive")
        self._worker = Worker(self._process)
        self.at_stop(self._worker.close)
        self._listener = InputSubscriptions(self, self.config, self._receive)
        self._listener.refresh()
        self.at_stop(self._listener.close)
        self.at_stop(self.destroy_service, self.create_service(Trigger, topics.RESET, self._reset))
        RegistrationService(self, self._navigator)
        self.every(0.1, self._watch)
        self.every(0.25, self._refresh)
        self.every(0.5, self._outputs.publish_paths)
        self._started, self._logged, self._answered = time.monotonic(), "", 0.0
        return self.whereabouts

    def health(self) -> Health:
        """The state, and the count of everything that came and went."""
        navigator, latest, latencies = self._navigator, self._outputs.latest, sorted(self._worker.latencies.copy())
        values: dict[str, Any] = {
            "frames dropped as too many": self._worker.dropped,
            "frame to correction, p99 (ms)": f"{max(latencies[: len(latencies) * 99 // 100 + 1], default=0) * 1e3:.1f}",
            "frames lost on the way": navigator.frames_lost,
            **{f"{role} messages": count for role, count in navigator.counts.items()},
            **{
                f"{role} skipped": f"{count}; {navigator.complaints.get(role)}"
                for role, count in dict(navigator.skipped).items()
            },
            "airway": self.scene.surface.hash,
        }
        if missing := navigator.missing():
            missing += f" Published: {self._listener.published()}."
            if missing != self._logged and time.monotonic() - self._started > _START_UP:
                self.get_logger().error(missing)
                self._logged = missing
        elif latest and latest.state is not State.TRACKING:
            missing = self._listener.silent(["image", "tracker"] + ["tf"] * navigator.tracker.is_on_tf)
        if missing or latest is None:
            return DiagnosticStatus.ERROR, missing, values
        values |= {"error bound (mm)": f"{latest.error_bound_mm:.2f}", "lag (ms)": f"{latest.lag * 1e3:.0f}"}
        if shown := navigator.localizer.belief.shown:
            values |= {
                "breaths a minute": f"{shown.breaths_a_minute:.0f}",
                "wall (mm)": f"{self.config.airway.wall_offset_mm + shown.wall / MM:.2f}",
            }
        level, message = _LEVELS[latest.state], f"{latest.state.value}: {latest.reason}".rstrip(": ")
        if problem := navigator.localizer.advisor.problem:
            level, message = max(level, DiagnosticStatus.WARN), f"{message}. {problem}"
        return level, message, values | {"cues": " ".join(latest.cues)}

    def _refresh(self) -> None:
        self._listener.refresh(guessed=[r for r in SENSORS if r != "tracker" or not self._navigator.tracker.is_on_tf])

    def _receive(self, _topic: str, role: str, message: Any) -> None:
        if self._navigator.receive(role, message, time.monotonic()):
            self._outputs.publish(self._navigator.newest(), self._navigator.ct_from_tracker)
            self._answered = time.monotonic()
        self._dispatch()

    def _dispatch(self) -> None:
        for message in self._navigator.due(time.monotonic()):
            self._worker.put(message)

    def _process(self, message: Any) -> None:
        history = self._navigator.history
        estimate, frame, _ = self._navigator.process(message)
        if estimate.tracked is None and estimate.pose is not None:  # a gap in the tracker
            self._outputs.publish(estimate)
            self._answered = time.monotonic()
        self._insights.publish(self._navigator.localizer, estimate)
        if frame:
            history.add_frame(frame)

    def _watch(self) -> None:
        self._dispatch()
        if time.monotonic() - self._answered > _SILENCE:
            self._publish_lost(
                self._navigator.missing() or f"the tracker is silent on {self.config.topics.tracker} and on tf"
            )

    def _publish_lost(self, reason: str) -> None:
        estimate = self._navigator.lost(self.get_clock().now().nanoseconds / 1e9, reason)
        self._relocalizations = estimate.relocalizations  # the count goes on with the next patient
        self._outputs.publish(estimate)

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
