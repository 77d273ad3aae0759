"""One deadline over everything that a look-up waits for."""

import time
from collections.abc import Callable

_STALL_SECONDS = 0.5
_POLL_SECONDS = 0.1


class Deadline:
    """`on_stall` is called again and again once a step has taken too long. It may raise, to end the wait."""

    def __init__(self, seconds: float, on_stall: Callable[[], None] = lambda: None) -> None:
        self._step_began = time.monotonic()
        self._end = self._step_began + seconds
        self._on_stall = on_stall

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def share(self, parts: float) -> "Deadline":
        """An earlier deadline, so that one slow step leaves time for its alternatives."""
        return Deadline(self.left / parts, self._on_stall)

    def begin_step(self) -> None:
        self._step_began = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if now >= self._end:
            raise TimeoutError
        if now - self._step_began >= _STALL_SECONDS:
            self._on_stall()

    def wait(self, ready: Callable[[float], object]) -> None:
        """Call `ready`, which may block for the seconds that it is given, until it returns true."""
        self.check()
        while not ready(max(0.0, min(self.left, _POLL_SECONDS))):
            self.check()
