"""One line of the benchmark."""

from typing import NamedTuple


class Measurement(NamedTuple):
    """A measured value, and what it is to be compared with."""

    label: str
    value: float
    unit: str = ""
    beside: str = ""

    def __str__(self) -> str:
        digits = 0 if isinstance(self.value, int) or self.value > 200 else 2
        return f"{self.label:44}{self.value:8.{digits}f} {self.unit:6} {self.beside}".rstrip()
