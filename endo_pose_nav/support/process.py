"""What every program of ours does around its work."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from tempfile import TemporaryFile
from typing import Any

from endo_pose_nav.support.errors import NavError, one_line


def ending_signals() -> list[signal.Signals]:
    """Ctrl-C, termination, and a terminal that closes, unless the program runs under nohup."""
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Show a user's error as one line, and let termination clean up as Ctrl-C does."""
    for number in ending_signals():
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except (NavError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def native_complaints() -> Iterator[Callable[[], str]]:
    """Catches what a compiled library writes to the terminal, and gives a function that reads it."""
    with TemporaryFile() as caught:
        originals = {stream: os.dup(stream) for stream in (1, 2)}
        for stream in originals:
            os.dup2(caught.fileno(), stream)
        try:
            yield lambda: os.pread(caught.fileno(), 10_000, 0).decode(errors="replace")
        finally:
            for stream, original in originals.items():
                os.dup2(original, stream)
                os.close(original)


def use_one_thread() -> None:
    """Our arrays are so small that the libraries' thread pools only take time from the other nodes."""
    import cv2

    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for PyTorch, if it is imported later
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    cv2.setNumThreads(1)
    _blas().limit(limits=1)


class _OneBlasThread(ContextDecorator):
    """The same for BLAS alone, in someone else's program: the limit holds only while a thread is inside."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._libraries: list[Any] = []
        self._limits: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._libraries = self._libraries or _blas().lib_controllers
                self._limits = [library.num_threads for library in self._libraries]
                self._set([1] * len(self._limits))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._set(self._limits)

    def _set(self, limits: list[int]) -> None:
        for library, limit in zip(self._libraries, limits, strict=True):
            library.set_num_threads(limit)


def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - brings the BLAS that Numba calls, which must be loaded to be limited
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()
