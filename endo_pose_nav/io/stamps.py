"""Checking the stamps of one stream of messages."""

import math
from collections import deque
from statistics import median

from endo_pose_nav.support.errors import BadMessageError

CLOCK_JUMP = 1.0  # s: a stamp further out of line than this is wild, or the clock has jumped


def as_stamp(seconds: float) -> float:
    """A caller's stamp, which must be one."""
    if not abs(seconds) < 2**32:
        raise BadMessageError(f"A stamp is a finite number of seconds, but this one is {seconds}.")
    return float(seconds)


class StampGuard:
    """Tells one wild stamp, which is dropped, from a clock that has jumped, which the next message confirms."""

    def __init__(self) -> None:
        self.newest = self._received = self._suspect = -math.inf
        self.missed = 0  # messages that the stamps' rhythm shows to be absent
        self._steps: deque[float] = deque(maxlen=15)

    def has_jumped_back(self, stamp: float, received: float) -> bool:
        """Take a stamp, and the time of its arrival on any steady clock."""
        step = stamp - self.newest
        plausible = self.newest == -math.inf or -CLOCK_JUMP <= step <= CLOCK_JUMP + max(received - self._received, 0)
        if not plausible and not 0 < stamp - self._suspect <= CLOCK_JUMP:
            self._suspect = stamp
            raise BadMessageError(f"Its stamp is {step:+.1f} s from the one before.")
        if 0 < step <= CLOCK_JUMP:
            self._steps.append(step)
            self.missed += max(round(step / median(self._steps)) - 1, 0)
        self.newest = max(stamp, self.newest) if plausible else stamp
        self._received, self._suspect = received, -math.inf
        return step < -CLOCK_JUMP
