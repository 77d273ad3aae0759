"""One threshold, and how it compares a taint's value."""

from dataclasses import dataclass
from operator import eq, gt, lt
from typing import Final

from semver import Version

from compatgate.placement.nodes import Taint, Toleration, read_integer

# Each compares the taint's value, on the left, with the threshold's.
OPERATORS: Final = {"Gt": gt, "Lt": lt, "SemverGt": gt, "SemverLt": lt, "SemverEq": eq}
EFFECTS: Final = ("NoSchedule", "PreferNoSchedule", "NoExecute")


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
        """Whether a taint's value meets the threshold. None if either is not on the operator's scale."""
        read = read_version if self.operator.startswith("Semver") else read_integer
        actual = read(value)
        limit = read(self.value)
        if actual is None or limit is None:
            return None
        return bool(OPERATORS[self.operator](actual, limit))

    def toleration(self, value: str) -> Toleration:
        return Toleration(self.key, "Equal", value, self.effect, self.seconds)
