"""What can be decided about a gated pod, with the effects that are to follow."""

from dataclasses import dataclass

from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason
from compatgate.placement.patch import Change

Note = tuple[EventReason, str]
"""An event."""


@dataclass(frozen=True, slots=True)
class Release:
    change: Change
    notes: tuple[Note, ...] = ()
    records: tuple[Requirement, ...] = ()
    """To be stored first."""
    labels: tuple[Requirement, ...] = ()
    """Those whose node labels are wanted."""

    @property
    def after_hold(self) -> tuple[Note, ...]:
        """The notes for a pod that was told why it waits, and must not be left with that as its last word."""
        note = "Released, as its images turn out to need nothing of a node"
        return self.notes or ((EventReason.COMPATIBLE_NODES_FOUND, note),)


@dataclass(frozen=True, slots=True)
class Hold:
    notes: tuple[Note, ...]
    """Never empty. The first one's reason is the one that metrics count."""
    at_most: float | None = None
    """Seconds after which the decision changes even if nothing else does."""
    wake_on: tuple[Requirement, ...] = ()
    """A node that meets one of these may change it."""
    labels: tuple[Requirement, ...] = ()

    @classmethod
    def because(cls, reason: EventReason, note: str) -> "Hold":
        return cls(((reason, note),))

    @property
    def reason(self) -> EventReason:
        return self.notes[0][0]
