"""What the oracle can say of a pod."""

from enum import StrEnum
from typing import Final, NamedTuple


class Finding(StrEnum):
    MISPLACED = "misplaced"
    """It was released toward or bound to a node that had been unfit for over a second, or was checked
    against an image that had changed over 2 seconds before."""
    WIDENED = "widened"
    """It lost one of its own constraints, or gained a toleration."""
    STRANDED = "stranded"
    """It has no node at the end, although a node fits."""
    UNEXPLAINED = "unexplained"
    """It was held for 20 seconds without an event, or needed more than a platform and was placed without
    one. Time in which no controller could act does not count."""
    MISINFORMED = "misinformed"
    """It has an event or a drift label that says something untrue."""
    DRIFT_MISSED = "drift missed"
    """It was not reported within 20 seconds after its node stopped fitting."""
    RACED = "raced a change under a second old"
    RACED_PUSH = "raced a push"
    """It missed a push made at most 2 seconds before its creation, or 5 before its release if it was held."""
    LAST_KNOWN = "by an old tag while the registry was down"
    UNCHECKED = "bound badly while the check was down"


BROKEN_PROMISES: Final = (
    Finding.MISPLACED,
    Finding.WIDENED,
    Finding.STRANDED,
    Finding.UNEXPLAINED,
    Finding.MISINFORMED,
    Finding.DRIFT_MISSED,
)


class Verdict(NamedTuple):
    kind: Finding
    why: str
    may_mend: bool = False
    """Whether it would go if the product caught up, so that a run should not end on it yet."""
