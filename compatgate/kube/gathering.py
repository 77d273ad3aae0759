"""Reading a watch in batches.

A process that is woken for each event finds the CPU's caches cold, and takes over twice as long with it.
"""

import time
from collections import deque
from typing import Final, NamedTuple


class Gathering(NamedTuple):
    seconds: float
    """How long an event waits for those that follow it. Far less than a cache may lag."""
    above: int = 0
    """Not until this many have come within a second."""


AT_ONCE: Final = Gathering(0)


class Pacer:
    def __init__(self, gathering: Gathering) -> None:
        self._gathering = gathering
        self._latest: deque[float] = deque(maxlen=gathering.above)

    def count(self) -> None:
        self._latest.append(time.monotonic())

    def pause(self) -> float:
        """For a reader that had caught up, and has just been woken."""
        seconds, above = self._gathering
        busy = not above or (len(self._latest) == above and time.monotonic() - self._latest[0] < 1)
        return seconds if busy else 0
