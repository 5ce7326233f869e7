"""What every program of ours does around its work."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from endo_pose_nav.support.errors import NavError, one_line


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Show a user's error as one line, and let termination clean up as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except (NavError, OSError) as error:
        sys.exit(f"error: {one_line(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def use_one_thread() -> None:
    """Our arrays are so small that the libraries' thread pools only take time from the other nodes."""
    import cv2
    import scipy.linalg  # noqa: F401 - brings the BLAS that Numba calls, which must be loaded to be limited
    from threadpoolctl import threadpool_limits

    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for PyTorch, if it is imported later
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
