"""How a workload fares in an audit."""

from enum import StrEnum


class Status(StrEnum):
    """The worst status comes first."""

    MISPLACED = "Misplaced"
    BLOCKED = "Blocked"
    CRASHED = "Crashed"
    UNKNOWN = "Unknown"
    EXPOSED = "Exposed"
    SAFE = "Safe"

    @property
    def rank(self) -> int:
        return list(Status).index(self)

    @property
    def breaks(self) -> bool:
        return self.reaches(Status.CRASHED)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]

    def reaches(self, bar: "Status") -> bool:
        """Whether this status is as bad as `bar`, or worse."""
        return self.rank <= bar.rank


_MEANINGS = {
    Status.MISPLACED: "A pod is on a node that its image cannot run on.",
    Status.BLOCKED: "No node that the workload may use can run its images.",
    Status.CRASHED: "A container died as if on the wrong CPU.",
    Status.UNKNOWN: "An image or a node could not be checked.",
    Status.EXPOSED: "The next pod could land on a node that its image cannot run on.",
    Status.SAFE: "Nothing that is known would make it fail.",
}
