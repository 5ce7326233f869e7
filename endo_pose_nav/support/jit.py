"""Compiling inner loops with Numba, which keeps them on disk beside their source."""

import numba

# For loops of a millisecond or so, during which other threads may run.
loop = numba.njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "arcp", "nsz"}, error_model="numpy")
# For work of microseconds, which would wait far longer to get the interpreter's lock back.
brief = numba.njit(cache=True, error_model="numpy")
