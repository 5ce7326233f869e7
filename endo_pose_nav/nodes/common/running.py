"""Starting and ending a node's process, and reading its configuration."""

import gc
import logging
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from endo_pose_nav.config.settings import DEFAULTS, Config, build_config
from endo_pose_nav.config.sources import is_setting
from endo_pose_nav.nodes.common.isolation import hearing_local_drivers
from endo_pose_nav.nodes.common.programs import apply_transport_profile
from endo_pose_nav.support.errors import NavError, one_line
from endo_pose_nav.support.process import ending_signals, exit_on_user_error, use_one_thread

# Every override becomes a parameter, so that a misspelt one is refused and not ignored.
NODE_OPTIONS: dict[str, Any] = {"automatically_declare_parameters_from_overrides": True}
AT_ACTIVATION = "It takes effect when the node is next activated."


class Settings:
    """A node's parameters: the whole configuration, and a few of its own.

    `judge` is shown each valid change, with the values that it sets. It raises to refuse, or says when it takes effect.
    """

    def __init__(self, node: Node, **own: Any) -> None:
        self._node, self._own = node, own
        self.judge: Callable[[Config, Mapping[str, Any]], str] = lambda *_: AT_ACTIVATION
        self.fresh: set[str] = set()  # the names that have been set, for whoever keeps count of them
        for name, default in (DEFAULTS | own).items():
            if not node.has_parameter(name):
                node.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True))
        node.add_on_set_parameters_callback(self._check)

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def config(self, changes: Iterable[Parameter] = ()) -> Config:
        """The configuration as the parameters now stand, or would with those changes."""
        parameters = self._node.get_parameters_by_prefix("") | {change.name: change for change in changes}
        return build_config({k: p.value for k, p in parameters.items() if is_setting(k) and k not in self._own})

    def _check(self, changes: list[Parameter]) -> SetParametersResult:
        values = {change.name: change.value for change in changes}
        try:
            reason = self.judge(self.config(changes), values)
        except NavError as error:
            return SetParametersResult(successful=False, reason=one_line(error))
        self.fresh.update(values)
        return SetParametersResult(successful=True, reason=reason)


def steady_clock() -> Clock:
    """For timers that must go on while a simulated clock is paused."""
    return Clock(clock_type=ClockType.STEADY_TIME)


class _ToRos(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:  # rclpy wants a line of its own for each severity
            self._logger.error(self.format(record))
        else:
            self._logger.warning(self.format(record))


@contextmanager
def running(make: Callable[[], Node]) -> Iterator[tuple[Any, Callable[[float], bool]]]:
    """A node, and a function that serves it for up to some seconds and says whether to go on.

    A signal only asks for the end, so however many arrive, the node's clean-up runs whole.
    """
    with exit_on_user_error():
        signals: list[int] = []
        for number in ending_signals():
            signal.signal(number, lambda caught, _: signals.append(caught))
        use_one_thread()
        apply_transport_profile()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        with hearing_local_drivers(lambda: Node("_starting", use_global_arguments=False)):
            node, executor = make(), SingleThreadedExecutor()
        executor.add_node(node)
        gc.freeze()  # or each full collection would go through all the libraries' objects, and stall the node
        logging.getLogger("endo_pose_nav").addHandler(handler := _ToRos(node))

        def serve(seconds: float) -> bool:
            executor.spin_once(seconds)
            return not signals

        try:
            yield node, serve
        finally:
            node.destroy_node()
            logging.getLogger("endo_pose_nav").removeHandler(handler)
            rclpy.shutdown()


def spin(make: Callable[[], Node]) -> None:
    """Serve a node until a signal comes."""
    with running(make) as (_, serve):
        while serve(0.2):
            pass
