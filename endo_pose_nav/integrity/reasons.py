"""Why a pose is not `tracking`. The codes are stable, and docs/ros.md lists them; the words after them are not."""

from enum import Enum
from typing import NamedTuple


class Code(Enum):
    """Each value is the usual explanation, which also keeps the members apart."""

    INACTIVE = "the localizer is inactive"
    NO_TRANSFORM = "a transform is missing"
    NO_CALIBRATION = "the camera has no calibration"
    NO_TRACKER = "the tracker is silent and the video alone carries the pose"
    STALE_TRACKER = "the tracker is frozen: it repeats one pose while the video moves"
    TRACKER_JUMP = "the tracker has jumped"
    CLOCK_MISMATCH = "the video and the tracker are stamped on different clocks"
    NO_VIDEO = "no video yet"
    LATE_VIDEO = "the video is later than limits.confirmation_age_s allows"
    BAD_FRAME = "the frame is unusable"
    DARK = "the picture is black"
    OVEREXPOSED = "the picture is blown out"
    FEATURELESS = "the picture is featureless, as in a red-out"
    FROZEN_VIDEO = "the picture is frozen"
    OBSTRUCTED = "mucus or a tool hides much of the view"
    NO_MATCH = "the video does not match the airway"
    AIRWAY_FLIPPED = (
        "the video does not match the airway, and fits better with x and y flipped. "
        "If the airway is this patient's, swap RAS and LPS in airway.space"
    )
    OUTSIDE_AIRWAY = "the tracker is far from the airway"
    OUTSIDE_LUMEN = "the pose lies outside the lumen"
    AMBIGUOUS = "the video does not match one place better than others"
    UNCERTAIN = "the view leaves the pose in doubt"
    RELOCALIZED = "the pose has just been found anew"
    DISABLED = "alignment is switched off, or no cue is in use"
    INTERNAL_ERROR = "the frame could not be processed, and the log says why"


class Reason(NamedTuple):
    """A code, with words of its own or else the usual ones."""

    code: Code
    words: str = ""

    def __str__(self) -> str:
        return f"{self.code.name.lower()}: {self.words or self.code.value}"
