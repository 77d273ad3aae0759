"""A bounded cache, and two ways to do a piece of work only once at a time."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Generic, TypeVar

from compatgate.registry.http.deadline import Deadline

V = TypeVar("V")

_MAX_BACKGROUND_CALLS = 256


class BoundedCache(Generic[V]):
    """Thread-safe. Drops the least recently used values while their weights add up to over `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._lock = threading.Lock()
        self._items: OrderedDict[Hashable, tuple[V, float, int]] = OrderedDict()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if (item := self._items.get(key)) is None:
                return None
            if time.monotonic() >= item[1]:
                self._room += self._items.pop(key)[2]
                return None
            self._items.move_to_end(key)
            return item[0]

    def put(self, key: Hashable, value: V, ttl: float = math.inf, weight: int = 1) -> None:
        with self._lock:
            if key in self._items:
                self._room += self._items.pop(key)[2]
            self._items[key] = (value, time.monotonic() + ttl, weight)
            self._room -= weight
            while self._room < 0:
                self._room += self._items.popitem(last=False)[1][2]


class Turns:
    """A lock for each key, which exists only while it is held."""

    def __init__(self) -> None:
        self._released = threading.Condition()
        self._held: set[Hashable] = set()

    @contextmanager
    def take(self, key: Hashable, deadline: Deadline) -> Iterator[None]:
        deadline.wait(lambda seconds: self._acquire(key, seconds))
        try:
            yield
        finally:
            with self._released:
                self._held.remove(key)
                self._released.notify_all()

    def _acquire(self, key: Hashable, seconds: float) -> bool:
        with self._released:
            if free := self._released.wait_for(lambda: key not in self._held, seconds):
                self._held.add(key)
            return free


class Background(Generic[V]):
    """Puts a deadline on calls that cannot be interrupted. Callers with the same key share one call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: dict[Hashable, Future[V]] = {}

    def call(self, key: Hashable, work: Callable[[], V], deadline: Deadline) -> V:
        with self._lock:
            if (future := self._calls.get(key)) is None:
                if len(self._calls) >= _MAX_BACKGROUND_CALLS:
                    raise TimeoutError
                future = Future()
                # Not an executor: its threads are joined at exit, and these may never return.
                threading.Thread(target=self._run, args=(key, work, future), daemon=True).start()
                self._calls[key] = future
        deadline.wait(lambda seconds: wait([future], seconds).done)
        return future.result()

    def _run(self, key: Hashable, work: Callable[[], V], future: Future[V]) -> None:
        try:
            try:
                value = work()
            finally:
                with self._lock:
                    del self._calls[key]
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(value)
