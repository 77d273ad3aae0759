"""What the user may not read, collected so that it is said once."""

from collections.abc import Callable, Sequence
from typing import Final, TypeVar

from compatgate.kube.errors import Forbidden

T = TypeVar("T")

CONFIGURATION: Final = "compatgate's configuration"
RECORDS: Final = "compatgate's records"
POLICIES: Final = "compatibility policies"
NAMESPACE: Final = "the namespace"
GROUPS: Final = "nodefeaturegroups"
_DECIDING: Final = frozenset({CONFIGURATION, RECORDS, POLICIES, NAMESPACE, GROUPS})


class Rights:
    def __init__(self) -> None:
        self.forbidden: list[str] = []

    def refused(self, what: str) -> None:
        if what not in self.forbidden:
            self.forbidden.append(what)

    def attempt(self, what: str, read: Callable[[], T]) -> T | None:
        """Return what `read` gives, or None if the API server forbids it."""
        if what in self.forbidden:
            return None
        try:
            return read()
        except Forbidden:
            self.refused(what)
            return None


def may_differ_from_controller(forbidden: Sequence[str]) -> bool:
    """Whether a decision that is made without these could differ from the controller's."""
    return not _DECIDING.isdisjoint(forbidden)


def listed(forbidden: Sequence[str]) -> str:
    *first, last = forbidden
    return f"{', '.join(first)} or {last}" if first else last
