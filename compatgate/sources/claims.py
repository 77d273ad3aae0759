"""What one source asks of a node for one image."""

from dataclasses import dataclass

from compatgate.matching.requirement import Requirement
from compatgate.names import Source


@dataclass(frozen=True, slots=True)
class Claim:
    """A node must meet every claim of every image."""

    source: Source
    origin: str
    """Such as an artifact's digest or a policy's name."""
    requirement: Requirement
