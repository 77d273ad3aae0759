"""What a check concludes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from compatgate.text import some


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"
    UNKNOWN = "unknown"
    """The facts could not be read."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    level: Level
    message: str
    remedy: str = ""


def ok(message: str) -> Diagnosis:
    return Diagnosis(Level.OK, message)


def warning(message: str, remedy: str) -> Diagnosis:
    return Diagnosis(Level.WARNING, message, remedy)


def error(message: str, remedy: str) -> Diagnosis:
    return Diagnosis(Level.ERROR, message, remedy)


def some_of(names: Sequence[str]) -> str:
    return some(names, most=4)
