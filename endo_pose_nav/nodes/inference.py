"""The inference node: a shell round `Runtime`. It needs neither the airway nor Open3D, so it can run on any host."""

import time

from diagnostic_msgs.msg import DiagnosticStatus
from safetensors import SafetensorError

from endo_pose_nav.networks.inference import InferenceError
from endo_pose_nav.networks.runtime import Runtime
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.diagnostics import Health
from endo_pose_nav.nodes.common.inference_client import packed, unpacked
from endo_pose_nav.nodes.common.lifecycle import ManagedNode
from endo_pose_nav.nodes.common.running import spin
from endo_pose_nav.srv import Infer
from endo_pose_nav.support.errors import one_line


class InferenceNode(ManagedNode):
    """Answers the localizer's queries."""

    def __init__(self) -> None:
        super().__init__("inference")

    def prepare(self) -> None:
        """Load the weights."""
        self._runtime = Runtime(self.config.networks, self.config.cues)

    def start(self) -> str:
        """Offer the service."""
        self._failure = ""
        self._took: dict[str, str] = {}
        self.at_stop(self.destroy_service, self.create_service(Infer, topics.INFER, self._answer))
        return f"on {self._runtime.device}"

    def health(self) -> Health:
        """The device, the weights, and how long the latest answers took."""
        weights = {f"{cue} weights": name for cue, name in self._runtime.digests.items()}
        level = DiagnosticStatus.ERROR if self._failure else DiagnosticStatus.OK
        return level, self._failure or "ready", {"device": self._runtime.device, **weights, **self._took}

    def _answer(self, request: Infer.Request, response: Infer.Response) -> Infer.Response:
        began = time.perf_counter()
        try:
            response.tensors = packed(self._runtime.answer(request.query, unpacked(request)))
        except (InferenceError, SafetensorError) as error:
            response.error = one_line(error)
        if request.query != "pixels":
            self._failure = response.error
            if not response.error:
                self._took[f"{request.query} (ms)"] = f"{(time.perf_counter() - began) * 1e3:.1f}"
        return response


def main() -> None:
    """Run the node."""
    spin(InferenceNode)


if __name__ == "__main__":
    main()
