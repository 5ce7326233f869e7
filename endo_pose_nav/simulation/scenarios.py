"""The kinds of procedure that can be simulated."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Scenario:
    """Typical sizes of what goes wrong. Each procedure draws its own around them."""

    registration_mm: float = 0.0
    registration_deg: float = 0.0
    hand_eye_deg: float = 0.0
    divergence_mm: float = 0.0  # the lung's change of shape since the CT
    breathing_mm: float = 0.0  # peak to peak, in the periphery
    lag_s: float = 0.0  # at most
    dropouts: bool = False
    obstructions: tuple[str, ...] = ()
    shift_mm: float = 0.0  # the patient moves so far once, and coughs once
    harsh: bool = False  # a look like the worst real footage
    any_scope: bool = False  # any lens, slightly miscalibrated, with its light beside it and bounced between the walls
    translucent: bool = False  # light spreads under the surface, so the wall's angle to it hardly shows
    mismatch: tuple[float, float] = 0.0, 0.0  # a range within 0 to 1: how far the filmed wall strays from the CT's
    deflation: tuple[float, float] = 0.0, 0.0  # a range: the lung's loss of size since the CT, of which 1 is typical
    lifelike: bool = False  # light by radiosity from two lamps, a processor's tone mapping and sharpening, motion blur
    rough: bool = False  # the scope jerks, scrapes along the wall and faces it
    deep: bool = False  # it ends in the furthest airways that it can enter
    cavity: bool = False  # a grown airway is a wide tube with folds, and no tree
    unrelated: bool = False  # frames from all over the airway, each with a tracker error of its own


BOARD_SCENARIO = "board"  # no procedure, but a checkerboard to calibrate from
_LIVING = Scenario(
    4, 3, 3, 2, 3, lag_s=0.06, obstructions=("mucus",), mismatch=(0.05, 0.3), deflation=(0.5, 1.1), lifelike=True
)
SCENARIOS = {
    "exact": Scenario(),
    "rigid": Scenario(4.5, 4, 6),
    "breathing": Scenario(4, 2, 2.5, 5, 9, obstructions=("mucus",)),
    "hard": Scenario(10, 4, 4, 12, 15, lag_s=0.2, dropouts=True, obstructions=("mucus", "red-out", "tool", "red-out")),
    "upset": Scenario(25, 3, 3, 3, 9, obstructions=("blur", "frozen", "black", "outside"), shift_mm=15),
    "harsh": Scenario(4, 2, 2.5, 5, 9, harsh=True),
    "assorted": Scenario(5, 3, 3, 4, 8, obstructions=("mucus", "blur", "tool"), any_scope=True, mismatch=(0, 0.5)),
    "strained": Scenario(5, 3, 3, 4, 8, obstructions=("mucus",), any_scope=True, translucent=True, mismatch=(0.3, 1)),
    "cavity": Scenario(5, 3, 4, any_scope=True, mismatch=(0, 0.3), cavity=True),
    "living": _LIVING,
    "living-rough": replace(_LIVING, obstructions=("smear",), mismatch=(0.2, 0.6), rough=True),
    "living-deep": replace(_LIVING, obstructions=("resting tool",), mismatch=(0.2, 0.6), deep=True),
    "pairs": Scenario(unrelated=True),
}
