"""Compiling inner loops with Numba, which keeps them on disk beside their source, or else in the user's cache."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """With Numba's options. Most functions take one of the sets below."""
    dispatcher = numba.njit(function, error_model="numpy", **options)
    with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
        dispatcher.enable_caching()
    return dispatcher


# For loops of a millisecond or so, during which other threads may run.
loop = partial(compiled, nogil=True, fastmath={"contract", "reassoc", "arcp", "nsz"})
# For work of microseconds, which would wait far longer to get the interpreter's lock back.
brief = compiled
# For a few lines that such a loop calls for each pixel.
inlined = partial(compiled, inline="always")
