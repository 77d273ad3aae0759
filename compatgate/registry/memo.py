"""A cache that threads can share, and two bounded ways to use more threads."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import TLRUCache

from compatgate.registry.http.deadline import Deadline

K = TypeVar("K")
V = TypeVar("V")

_MAX_BACKGROUND_CALLS = 256
_MAX_HELPERS = 128
_MAX_ABREAST = 4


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

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._items.pop(key, None)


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
                future = self._calls[key] = _in_background(work)
        with deadline.step() as step:
            return future.result(step.left)


class Helpers:
    """Lends threads while it has any. The caller works too, so nobody waits for one."""

    def __init__(self) -> None:
        self._free = threading.Semaphore(_MAX_HELPERS)

    def map(self, work: Callable[[K], V], items: Sequence[K]) -> list[V]:
        """After a failure no further item is begun."""
        pending, results = deque(enumerate(items)), {}

        def drain() -> Exception | None:
            while True:
                try:
                    place, item = pending.popleft()
                except IndexError:
                    return None
                try:
                    results[place] = work(item)
                except Exception as error:
                    pending.clear()
                    return error

        lent = [_in_background(drain) for _ in items[1:_MAX_ABREAST] if self._free.acquire(blocking=False)]
        errors = [drain(), *(helper.result() for helper in lent)]
        if lent:
            self._free.release(len(lent))
        if error := next(filter(None, errors), None):
            raise error
        return [results[place] for place in range(len(items))]


def _in_background(work: Callable[[], V]) -> Future[V]:
    """Not on an executor: its threads are joined at exit, and this one may never return."""
    future: Future[V] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="look-up-step", daemon=True).start()
    return future
