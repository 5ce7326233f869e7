"""The service that registers the tracker from the latest segment of the procedure."""

import threading
from itertools import takewhile
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from endo_pose_nav.calibration.registration import Registration, register
from endo_pose_nav.calibration.saving import pose_row
from endo_pose_nav.config.settings import REGISTRATION, TIES
from endo_pose_nav.io.recorded import SETTINGS
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.airway_node import AirwayNode
from endo_pose_nav.pipeline.feed import Feed
from endo_pose_nav.support.errors import NavError


class RegistrationService:
    """The work is done in a thread of its own, so that poses and statuses go on meanwhile.

    The service outlasts an activation, since one that has been destroyed could not answer a caller who still waits.
    """

    def __init__(self, node: AirwayNode) -> None:
        self._node = node
        self._feed: Feed | None = None
        self._pending: Future | None = None
        self._outcomes: list[Registration | Exception] = []  # the pending request's, once its thread has ended
        group = ReentrantCallbackGroup()  # the default one would hold up every other callback
        node.create_service(Trigger, topics.REGISTER, self._serve, callback_group=group)

    def activate(self, feed: Feed) -> None:
        """Register that feed's tracker on request, until the node is deactivated."""
        self._feed = feed
        self._node.at_stop(self._deactivate)
        self._node.every(0.2, self._collect)

    def _deactivate(self) -> None:
        self._feed = None
        self._answer(False, "The localizer was deactivated before the registration ended.")

    async def _serve(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._feed is None or self._pending:
            response.message = "A registration is under way." if self._pending else "The localizer is inactive."
            return response
        # Each request has a list of its own, so a late result never reaches the next patient.
        self._pending, self._outcomes = Future(executor=self._node.executor), []
        threading.Thread(target=self._work, args=(self._feed, self._outcomes), daemon=True).start()
        response.success, response.message = await self._pending
        return response

    def _work(self, feed: Feed, outcomes: list[Registration | Exception]) -> None:
        def progress(items: Any, step: str) -> Any:
            self._node.get_logger().info(f"Registering: {step}.")
            return takewhile(lambda _: feed is self._feed, items)

        try:
            outcomes.append(register(feed.navigator.scene, feed.config, feed.history.segment(), (), progress))
        except Exception as error:  # for the executor's thread to answer with
            outcomes.append(error)

    def _collect(self) -> None:
        if not (self._feed and self._pending and self._outcomes):
            return
        (outcome,) = self._outcomes
        if isinstance(outcome, Exception):
            self._answer(False, str(outcome) if isinstance(outcome, NavError) else repr(outcome))
            return
        self._feed.adopt(outcome.ct_from_tracker)
        row = pose_row(outcome.ct_from_tracker)
        airway = self._node.scene.surface.hash
        self._node.announce(SETTINGS, self._node.config.changed({REGISTRATION: row}).tied_to(airway))
        text = f"{outcome} It holds until deactivation. To keep it, set {TIES[REGISTRATION]}: '{airway}' and "
        text += f"{REGISTRATION}: {row}"
        self._node.get_logger().info(text)
        self._answer(True, text)

    def _answer(self, success: bool, message: str) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.set_result((success, message))
