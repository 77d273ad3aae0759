"""A cache that threads can share, and a deadline for calls that cannot be interrupted."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import TLRUCache

from compatgate.registry.http.deadline import Deadline

V = TypeVar("V")

_MAX_BACKGROUND_CALLS = 256


class BoundedCache(Generic[V]):
    """Drops the least recently used values while their weights add up to over `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._lock = threading.Lock()
        self._items: TLRUCache[Hashable, tuple[V, float, int]] = TLRUCache(
            capacity, lambda _, item, now: now + item[1], lambda: time.monotonic(), itemgetter(2)
        )

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            return item[0] if (item := self._items.get(key)) else None

    def put(self, key: Hashable, value: V, ttl: float = math.inf, weight: int = 1) -> None:
        with self._lock, suppress(ValueError):  # It alone is heavier than the capacity.
            self._items[key] = (value, ttl, weight)


class Background(Generic[V]):
    """Callers with the same key share one call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: dict[Hashable, Future[V]] = {}

    def call(self, key: Hashable, work: Callable[[], V], deadline: Deadline) -> V:
        with self._lock:
            if (future := self._calls.get(key)) is None or future.done():
                self._calls = {other: call for other, call in self._calls.items() if not call.done()}
                if len(self._calls) >= _MAX_BACKGROUND_CALLS:
                    raise TimeoutError
                future = self._calls[key] = in_background(work)
        with deadline.step() as step:
            return future.result(step.left)


def in_background(work: Callable[[], V]) -> Future[V]:
    """Not on an executor: its threads are joined at exit, and this one may never return."""
    future: Future[V] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="look-up-step", daemon=True).start()
    return future
