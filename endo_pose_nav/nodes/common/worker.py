"""A thread with a short queue, so that the tracker's samples never wait for the video."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

_log = logging.getLogger(__name__)


class Worker:
    """Works through items in order, and drops the oldest when it falls behind. A failure is logged and skipped."""

    def __init__(self, name: str, work: Callable[[Any], None], backlog: int) -> None:
        self.dropped = 0
        self.latencies: deque[float] = deque(maxlen=1000)  # s from `put` to the end of the work, for the latest items
        self._items: deque[tuple[float, Any]] = deque(maxlen=backlog)
        self._changed = threading.Condition()
        self._open, self._busy = True, False
        self._thread = threading.Thread(target=self._run, args=(work,), name=name, daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """Whether no item waits or is in hand."""
        with self._changed:
            return not (self._items or self._busy)

    def put(self, item: Any) -> None:
        """Queue an item."""
        with self._changed:
            self.dropped += len(self._items) == self._items.maxlen
            self._items.append((time.monotonic(), item))
            self._changed.notify()

    def clear(self) -> None:
        """Drop the items that wait."""
        with self._changed:
            self._items.clear()

    def close(self) -> None:
        """Finish the item in hand, and end."""
        with self._changed:
            self._open = False
            self._changed.notify()
        self._thread.join()

    def _run(self, work: Callable[[Any], None]) -> None:
        failure = ""
        while True:
            with self._changed:
                self._busy = False
                self._changed.wait_for(lambda: self._items or not self._open)
                if not self._open:
                    return
                put, item = self._items.popleft()
                self._busy = True
            try:
                work(item)
            except Exception as error:
                if repr(error) != failure:
                    _log.exception("The %s thread has failed on one item, and goes on.", self._thread.name)
                failure = repr(error)
            self.latencies.append(time.monotonic() - put)
