"""What happened in a run, with times that are only as exact as they are known."""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")

Json = dict[str, Any]
Flags = frozenset[str]
Need = tuple[Flags, ...]
"""A node meets it by having every flag of any one entry."""


class Span(NamedTuple):
    """Something happened at an unknown moment between these two."""

    earliest: float
    latest: float


class Timeline(Generic[T]):
    def __init__(self, first: T) -> None:
        self.values = [first]
        self._earliest = [-math.inf]
        self._latest = [-math.inf]

    def add(self, when: Span, value: T) -> None:
        """Changes are added in their order."""
        self.values.append(value)
        self._earliest.append(max(when.earliest, self._earliest[-1]))
        self._latest.append(max(when.latest, self._latest[-1]))

    def changed_before(self, moment: float) -> float:
        return self._latest[bisect.bisect_left(self._latest, moment) - 1]

    def between(self, start: float, end: float) -> list[T]:
        """Every value that it may have had at some moment between the two."""
        first = max(0, bisect.bisect_left(self._latest, start) - 1)
        return self.values[first : bisect.bisect_right(self._earliest, end)]


@dataclass
class PodStory:
    name: str
    asked: Json
    """The spec that its creator sent."""
    created: Span
    gated: bool = False
    released: Span | None = None
    """When it was first without compatgate's gate."""
    given: Json = field(default_factory=dict)
    """Its spec by then."""
    bound: Span | None = None
    node: str = ""
    deleted: Span | None = None
    events: list[tuple[float, str]] = field(default_factory=list)
    """compatgate's, by the API server's time of creation, and reason."""


@dataclass
class History:
    pods: list[PodStory]
    hardware: dict[str, Timeline[Flags | None]]
    """By node name. None while no machine has the name."""
    labels: dict[str, Timeline[dict[str, str] | None]]
    images: dict[str, Timeline[Need]]
    outages: list[tuple[float, float]]
    """When no controller could act: it was dead or frozen, or the API server was."""
    tag_seconds: float
    """How long the configuration lets a look-up's answer be used."""
    ended: float


def uptime(outages: list[tuple[float, float]], start: float, end: float) -> float:
    return end - start - sum(max(0.0, min(end, up) - max(start, down)) for down, up in outages)
