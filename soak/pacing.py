"""Threads that end together, and requests that outlast an outage."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from compatgate.kube.errors import ApiError, Conflict, NotFound, Refused
from sandbox.waiting import PATIENCE

T = TypeVar("T")


def persist(request: Callable[[], T]) -> T | None:
    """None if the object exists already or is gone, as after a try whose answer was lost."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return request()
        except (Conflict, NotFound):
            return None
        except ApiError as error:
            if isinstance(error, Refused) or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Crew:
    """A thread that died unnoticed would leave a run with fewer faults than it claims."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._errors: list[Exception] = []

    def start(self, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                self._errors.append(error)

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def repeat(self, step: Callable[[], object], pause: float) -> None:
        def work() -> None:
            while not self.stop.wait(pause):
                step()

        self.start(work)

    def check(self) -> None:
        if self._errors:
            raise self._errors[0]

    def finish(self) -> None:
        self.stop.set()
        for thread in self._threads:
            thread.join()
        self.check()
