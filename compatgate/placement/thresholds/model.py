"""One threshold, and how it compares a taint's value."""

from dataclasses import dataclass
from typing import Final

from semver import Version

from compatgate.placement.nodes import Taint, Toleration
from compatgate.text import int64

# The sign of (taint's value - threshold's value) that each operator asks for.
OPERATORS: Final = {"Gt": 1, "Lt": -1, "SemverGt": 1, "SemverLt": -1, "SemverEq": 0}
EFFECTS: Final = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def read_integer(text: str) -> int | None:
    """Only as Kubernetes itself would print it: no plus sign and no leading zero."""
    return number if (number := int64(text)) is not None and str(number) == text else None


def read_version(text: str) -> Version | None:
    if not text.isascii() or not text.isprintable() or len(text) > 256:
        return None
    try:
        return Version.parse(text.removeprefix("v"), optional_minor_and_patch=True)
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class Threshold:
    key: str
    operator: str
    value: str
    effect: str = ""
    seconds: int | None = None

    def __str__(self) -> str:
        return f"{self.key} {self.operator} {self.value}" + (f" ({self.effect})" if self.effect else "")

    @property
    def scale(self) -> str:
        return "a semantic version" if self.operator.startswith("Semver") else "a canonical 64-bit decimal"

    def concerns(self, taint: Taint) -> bool:
        return taint.key == self.key and self.effect in ("", taint.effect)

    def satisfied_by(self, value: str) -> bool | None:
        """None if either side cannot be read on the operator's scale."""
        if self.operator.startswith("Semver"):
            version, limit = read_version(value), read_version(self.value)
            sign = None if version is None or limit is None else version.compare(limit)
        else:
            number, bound = read_integer(value), read_integer(self.value)
            sign = None if number is None or bound is None else (number > bound) - (number < bound)
        return None if sign is None else sign == OPERATORS[self.operator]

    def toleration(self, value: str) -> Toleration:
        return Toleration(self.key, "Equal", value, self.effect, self.seconds)
