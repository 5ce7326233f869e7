"""The lifecycle that the three nodes share."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.qos import QoSProfile

from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.diagnostics import Health, report_health
from endo_pose_nav.nodes.common.running import NODE_OPTIONS, Settings, steady_clock
from endo_pose_nav.support.errors import NavError, one_line


class ManagedNode(LifecycleNode):
    """Prepares in configure, and works only while active. What it makes in activate ends in deactivate."""

    def __init__(self, name: str) -> None:
        super().__init__(name, **NODE_OPTIONS)
        self.settings = Settings(self, autostart=True)
        report_health(self, lambda: (DiagnosticStatus.WARN, self._idle, {}) if self._idle else self.health())
        self._refuse_impossible_transitions()
        self._while_active = ExitStack()
        self._idle = "unconfigured"  # why it is not working
        self.connect()
        self._starting = True
        for transition in (self.trigger_configure, self.trigger_activate) * bool(self.settings["autostart"]):
            if transition() != TransitionCallbackReturn.SUCCESS:
                raise NavError(self._idle)
        self._starting = False

    @property
    def is_active(self) -> bool:
        """Whether it is at work."""
        return not self._idle

    def connect(self) -> None:
        """Make the clients and the services that last as long as the node."""

    def prepare(self) -> None:
        """Do all slow work for `self.config`."""
        raise NotImplementedError

    def start(self) -> str:
        """Begin to work, and say where."""
        raise NotImplementedError

    def health(self) -> Health:
        """For /diagnostics, while active."""
        raise NotImplementedError

    def publisher(self, kind: Any, topic: str, qos: QoSProfile = topics.OUTPUT) -> Any:
        """A publisher that lasts from the first activation on, so that subscribers stay matched between patients."""
        name = self.resolve_topic_name(topic)
        return next((p for p in self.publishers if p.topic_name == name), None) or self.create_publisher(
            kind, topic, qos
        )

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """Call back regularly while active."""
        self.at_stop(self.destroy_timer, self.create_timer(seconds, callback, clock=steady_clock()))

    def at_stop(self, callback: Callable[..., Any], *arguments: Any) -> None:
        """Call back on deactivation; the last given comes first."""
        self._while_active.callback(callback, *arguments)

    def on_configure(self, _: Any) -> TransitionCallbackReturn:
        """Read the parameters and prepare."""
        try:
            self._configured, self.config = False, self.settings.config()
            self.prepare()
        except Exception as error:
            return self._failed(error)
        self._configured, self._idle = True, "inactive"
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Subscribe and publish, and never with other settings than the parameters show."""
        try:
            is_current = self._configured and self.config == self.settings.config()
            if not is_current and self.on_configure(state) != TransitionCallbackReturn.SUCCESS:
                return TransitionCallbackReturn.FAILURE
            self.get_logger().info(f"Active {self.start()}.")
        except Exception as error:
            self._while_active.close()
            return self._failed(error)
        self._idle = ""
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, _: Any) -> TransitionCallbackReturn:
        """Fall silent."""
        self._idle = "inactive"
        self._while_active.close()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_deactivate

    def on_cleanup(self, _: Any) -> TransitionCallbackReturn:
        """Make way for the next patient's airway."""
        self._idle = "unconfigured"
        return TransitionCallbackReturn.SUCCESS

    def destroy_node(self) -> None:
        """Deactivate first."""
        self._while_active.close()
        super().destroy_node()

    def _failed(self, error: Exception) -> TransitionCallbackReturn:
        """rclpy would drop a transition's exception without a word."""
        self._idle = one_line(error) if isinstance(error, NavError | OSError) else repr(error)
        if not self._starting:
            self.get_logger().error(self._idle)
        return TransitionCallbackReturn.FAILURE

    def _refuse_impossible_transitions(self) -> None:
        """rclpy raises on a transition id that the state does not offer, which would end the process.

        A lifecycle manager sends one when it configures a node that has started by itself.
        """
        service = next(service for service in self.services if service.srv_type is ChangeState)
        change = service.callback

        def guarded(request: Any, response: Any) -> Any:
            with suppress(RuntimeError):
                return change(request, response)
            return response

        service.callback = guarded
