"""The localizer's end of the inference service, and the form in which arrays cross it."""

import array
import threading
import time
from typing import Any

import safetensors.numpy
from rclpy.node import Node

from endo_pose_nav.networks.inference import Arrays, InferenceError
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.srv import Infer

_REST = 1.0  # s after a failure


def packed(arrays: Arrays) -> "array.array[int]":
    """The `tensors` of a request or of a response. safetensors takes only C order, hence the copies."""
    return array.array("B", safetensors.numpy.save({name: x.copy() for name, x in arrays.items()}))


def unpacked(message: Any) -> Arrays:
    """The arrays in a request or in a response."""
    return safetensors.numpy.load(bytes(message.tensors))


class InferenceClient:
    """`infer` waits, so call it from other threads than the executor's."""

    def __init__(self, node: Node) -> None:
        self.timeout = 0.0
        self._client = node.create_client(Infer, topics.INFER)
        self._problem, self._failed = "", -_REST
        self._probe: Any = None
        self._turn = threading.Lock()

    def infer(self, query: str, given: Arrays) -> Arrays:
        """After a failure it waits for nothing more until the node has been heard from, so a hung one costs no time."""
        with self._turn:
            return self._infer(query, given)

    def _infer(self, query: str, given: Arrays) -> Arrays:
        if not self._client.service_is_ready():
            raise InferenceError("The inference node is not running, or not active.")
        if self._problem and not self._has_recovered():
            raise InferenceError(self._problem)
        done, future = threading.Event(), self._send(query, given)
        future.add_done_callback(lambda _: done.set())
        if not done.wait(self.timeout):
            self._client.remove_pending_request(future)
            self._problem = f"The inference node gave no answer within networks.timeout_s, {self.timeout:g} s."
        else:
            self._problem = future.result().error
        if self._problem:
            self._failed = time.monotonic()
            raise InferenceError(self._problem)
        return unpacked(future.result())

    def _has_recovered(self) -> bool:
        if self._probe and self._probe.done():
            self._probe = None
            return True
        if time.monotonic() - self._failed > _REST:
            if self._probe:
                self._client.remove_pending_request(self._probe)
            self._probe, self._failed = self._send("pixels", {}), time.monotonic()
        return False

    def _send(self, query: str, given: Arrays) -> Any:
        return self._client.call_async(Infer.Request(query=query, tensors=packed(given)))
