"""Running the real nodes without `ros2 launch`, beside a node of one's own."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from endo_pose_nav.nodes.common.programs import Program


@contextmanager
def started(
    program: Program, namespace: str = "", package: str = "endo_pose_nav.nodes"
) -> Iterator[subprocess.Popen[bytes]]:
    """A program's process, which ends with the block."""
    command = [sys.executable, "-m", f"{package}.{program.name}", "--ros-args", *program.ros_arguments]
    with subprocess.Popen([*command, "-r", f"__ns:=/{namespace}"]) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


def own_node(name: str, stack: ExitStack) -> tuple[Node, SingleThreadedExecutor]:
    """A node in this process, which lasts as long as the stack, and its executor."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    stack.callback(context.shutdown)
    node, executor = rclpy.create_node(name, context=context), SingleThreadedExecutor(context=context)
    stack.callback(node.destroy_node)
    executor.add_node(node)
    return node, executor
