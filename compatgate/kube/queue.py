"""A queue of keys, each held once and worked on by one thread at a time."""

import heapq
import itertools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from enum import IntEnum
from typing import Generic, TypeVar

from compatgate.objects import Key

K = TypeVar("K", bound=Hashable)

# One turn in so many goes to a lower lane, so that a flood in a higher one cannot starve it.
_LOWER_TURN = 16


class Lane(IntEnum):
    URGENT = 0
    NORMAL = 1
    BACKLOG = 2


def namespace_of(key: Hashable) -> str:
    return key.namespace if isinstance(key, Key) else ""


class _Ready(Generic[K]):
    """Lanes in order. Within a lane, tenants take turns, and each tenant's keys are first in, first out."""

    def __init__(self, tenant: Callable[[K], str]) -> None:
        self._tenant = tenant
        self._lanes: list[OrderedDict[str, OrderedDict[K, None]]] = [OrderedDict() for _ in Lane]
        self._turns = 0
        self.size = 0

    def put(self, key: K, lane: Lane) -> None:
        self._lanes[lane].setdefault(self._tenant(key), OrderedDict())[key] = None
        self.size += 1

    def remove(self, key: K, lane: Lane) -> None:
        tenants, tenant = self._lanes[lane], self._tenant(key)
        del tenants[tenant][key]
        if not tenants[tenant]:
            del tenants[tenant]
        self.size -= 1

    def pop(self) -> K:
        first, *lower = (lane for lane in Lane if self._lanes[lane])
        self._turns = self._turns + 1 if lower else 0
        rounds, turn = divmod(self._turns, _LOWER_TURN)
        lane = lower[rounds % len(lower)] if lower and not turn else first
        tenant, keys = next(iter(self._lanes[lane].items()))
        self._lanes[lane].move_to_end(tenant)
        key = next(iter(keys))
        self.remove(key, lane)
        return key


class WorkQueue(Generic[K]):
    def __init__(self, tenant: Callable[[K], str] = namespace_of) -> None:
        self._lock = threading.Lock()
        self._sleepers: dict[threading.Condition, float] = {}
        """Idle workers, each with the time at which it wakes by itself."""
        self._idle = threading.Condition(self._lock)
        self._ready = _Ready(tenant)
        self._wanted: dict[K, Lane] = {}
        self._active: dict[K, tuple[float, Lane]] = {}
        self._due: dict[K, tuple[float, Lane]] = {}
        self._timers: list[tuple[float, int, K]] = []
        self._order = itertools.count()
        self._closed = False

    def __len__(self) -> int:
        return self._ready.size

    def add(self, key: K, delay: float = 0.0, urgent: bool = False, lane: Lane = Lane.NORMAL) -> None:
        """Of several adds of one key, the earliest and the highest lane win.

        A key being worked on is queued again after. `urgent` is short for that lane.
        """
        lane = Lane.URGENT if urgent else lane
        with self._lock:
            if delay <= 0:
                self._wake(self._want(key, lane))
            elif key not in self._wanted:
                self._set_timer(key, time.monotonic() + delay, lane)

    def take(self) -> K | None:
        """Block for the next key, which must be handed back to `done`. None once the queue is closed."""
        with self._lock:
            while not self._closed:
                now = time.monotonic()
                fired = self._fire_timers(now)
                if self._ready.size:
                    key = self._ready.pop()
                    self._active[key] = now, self._wanted.pop(key)
                    self._wake(min(fired, self._ready.size))
                    # This thread may have been the one that was watching the clock.
                    self._wake(self._unwatched())
                    return key
                self._sleep(now)
            return None

    def done(self, key: K) -> None:
        with self._lock:
            del self._active[key]
            if key in self._wanted:
                self._ready.put(key, self._wanted[key])
                self._wake(1)
            elif not self._active and not self._ready.size:
                self._idle.notify_all()

    def waiting(self) -> int:
        """Keys that are ready, or will be after a delay."""
        return self._ready.size + len(self._due)

    def is_active(self, key: K) -> bool:
        return key in self._active

    def lane_of(self, key: K) -> Lane:
        """The lane that a key being worked on came from."""
        return self._active[key][1]

    def longest_running(self) -> float:
        with self._lock:
            now = time.monotonic()
            return now - min((since for since, _ in self._active.values()), default=now)

    def drain(self, timeout: float) -> bool:
        """Cut every present delay short, and wait until nothing is ready or being worked on."""
        with self._lock:
            self._wake(self._fire_timers(math.inf))
            return self._idle.wait_for(lambda: not self._active and not self._ready.size, timeout)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._wake(len(self._sleepers))

    def _sleep(self, now: float) -> None:
        bell, watches = threading.Condition(self._lock), self._unwatched()
        self._sleepers[bell] = self._timers[0][0] if watches else math.inf
        bell.wait(self._timers[0][0] - now if watches else None)
        self._sleepers.pop(bell, None)

    def _wake(self, count: int) -> None:
        """The last to fall asleep go first, so that a light load keeps to a few warm threads."""
        for _ in range(min(count, len(self._sleepers))):
            self._sleepers.popitem()[0].notify()

    def _unwatched(self) -> bool:
        """Whether the next timer would wake nobody."""
        return bool(self._timers) and self._timers[0][0] < min(self._sleepers.values(), default=math.inf)

    def _want(self, key: K, lane: Lane) -> bool:
        """Whether there is now one more key to take."""
        lane = min(lane, self._due.pop(key, (0.0, lane))[1])
        before = self._wanted.get(key)
        if before is not None and before <= lane:
            return False
        self._wanted[key] = lane
        if key in self._active:
            return False
        if before is not None:
            self._ready.remove(key, before)
        self._ready.put(key, lane)
        return before is None

    def _set_timer(self, key: K, due: float, lane: Lane) -> None:
        due_before, lane_before = self._due.get(key, (math.inf, lane))
        self._due[key] = min(due, due_before), min(lane, lane_before)
        if due >= due_before:
            return
        heapq.heappush(self._timers, (due, next(self._order), key))
        if len(self._timers) > 2 * len(self._due) + 64:
            # A timer that was overtaken stays in the heap until its time, which may be an hour away.
            self._timers = sorted((at, next(self._order), key) for key, (at, _) in self._due.items())
        self._wake(self._unwatched())

    def _fire_timers(self, now: float) -> int:
        fired = 0
        while self._timers and self._timers[0][0] <= now:
            due, _, key = heapq.heappop(self._timers)
            if (entry := self._due.get(key)) and entry[0] == due:
                fired += self._want(key, entry[1])
        return fired
