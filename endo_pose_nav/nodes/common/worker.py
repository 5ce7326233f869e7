"""A thread for the video, so that the tracker's samples never wait for it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_BACKLOG = 4  # frames: enough to ride out a wide search; beyond it the oldest go, so the latency stays flat


class Worker:
    """Works through items in order, and drops the oldest when it falls behind."""

    def __init__(self, work: Callable[[Any], None]) -> None:
        self.dropped = 0
        self.latencies: deque[float] = deque(maxlen=1000)  # s from `put` to the end of the work, for the latest items
        self._items: deque[tuple[float, Any]] = deque(maxlen=_BACKLOG)
        self._changed = threading.Condition()
        self._open = True
        self._pool = ThreadPoolExecutor(1, "video")
        self._job = self._pool.submit(self._run, work)

    def put(self, item: Any) -> None:
        """Queue an item. If the thread has failed, its exception is raised here."""
        if self._job.done():
            self._job.result()
        with self._changed:
            self.dropped += len(self._items) == _BACKLOG
            self._items.append((time.monotonic(), item))
            self._changed.notify()

    def close(self) -> None:
        """Finish the item in hand, and end."""
        with self._changed:
            self._open = False
            self._changed.notify()
        self._pool.shutdown()

    def _run(self, work: Callable[[Any], None]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or not self._open)
                if not self._open:
                    return
                put, item = self._items.popleft()
            work(item)
            self.latencies.append(time.monotonic() - put)
