"""The service that registers the tracker from the latest segment of the procedure."""

import threading
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from endo_pose_nav.calibration.registration import Registration, register
from endo_pose_nav.calibration.saving import pose_row
from endo_pose_nav.navigator import Navigator
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.lifecycle import ManagedNode
from endo_pose_nav.support.errors import NavError


class RegistrationService:
    """The work is done in a thread of its own, so that poses and statuses go on meanwhile."""

    def __init__(self, node: ManagedNode, navigator: Navigator) -> None:
        self._node, self._navigator = node, navigator
        self._pending: Future | None = None
        self._outcome: Registration | Exception | None = None
        group = ReentrantCallbackGroup()  # the default one would hold up every other callback
        node.at_stop(
            node.destroy_service, node.create_service(Trigger, topics.REGISTER, self._serve, callback_group=group)
        )
        node.every(0.2, self._collect)

    async def _serve(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._pending:
            response.message = "A registration is under way."
            return response
        self._pending = Future(executor=self._node.executor)
        threading.Thread(target=self._work, daemon=True).start()
        response.success, response.message = await self._pending
        return response

    def _work(self) -> None:
        navigator = self._navigator
        try:
            self._outcome = register(navigator.scene, navigator.config, navigator.history.segment(), None, self._told)
        except Exception as error:  # for the executor's thread to answer with
            self._outcome = error

    def _told(self, items: Any, step: str) -> Any:
        self._node.get_logger().info(f"Registering: {step}.")
        return items

    def _collect(self) -> None:
        """A timer ends with the activation, so a late result never reaches the next patient."""
        outcome, pending = self._outcome, self._pending
        if outcome is None or pending is None:
            return
        self._outcome = self._pending = None
        if isinstance(outcome, Exception):
            pending.set_result((False, str(outcome) if isinstance(outcome, NavError) else repr(outcome)))
            return
        self._navigator.adopt(outcome.ct_from_tracker)
        row = pose_row(outcome.ct_from_tracker)
        text = f"{outcome} It holds until deactivation. To keep it, set transforms.ct_from_tracker: {row}"
        self._node.get_logger().info(text)
        pending.set_result((True, text))
