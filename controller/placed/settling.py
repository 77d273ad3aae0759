"""How long each pod has been in trouble, so that trouble which passes evicts nothing.

A node's features come and go for seconds while GPU Feature Discovery or a driver restarts.
"""

import time

from compatgate.objects import Key


class SettlingPeriods:
    """A pod that is made again under its name, as a StatefulSet's is, starts a period of its own."""

    def __init__(self) -> None:
        self._began: dict[Key, tuple[str, float]] = {}

    def seconds(self, key: Key, uid: str) -> float:
        """Return how long the pod has been in trouble, and start its period if it has none."""
        now = time.monotonic()
        if key not in self._began or self._began[key][0] != uid:
            self._began[key] = uid, now
        return now - self._began[key][1]

    def end(self, key: Key) -> None:
        self._began.pop(key, None)

    def pods(self) -> set[Key]:
        return set(self._began.copy())
