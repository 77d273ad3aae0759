"""Runs look-ups on threads of their own, with a limit for each registry.

A limit alone would let hanging images fill a registry's slots and starve its healthy ones. So a look-up that
stalls while others wait gives up its slot, and starts again as a slow one. Slow look-ups get their whole
deadline, but only half of the slots.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

_MAX_THREADS = 256


class Displaced(Exception):
    """Unwinds a job that must give up its slot."""


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    key: Hashable
    registry: str
    slow: bool
    run: Callable[[Callable[[], None]], None]
    """Its argument is to be called while the job is stalled, and may raise `Displaced`."""


class Lanes:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._queues: dict[tuple[str, bool], dict[Hashable, Job]] = {}
        self._running: Counter[str] = Counter()
        self._running_slow: Counter[str] = Counter()
        self._leaving: set[Job] = set()
        self._closed = False

    def submit(self, job: Job) -> None:
        with self._lock:
            self._enqueue(job)
            started = self._take()
        if started:
            self._spawn(started)

    def cancel(self, key: Hashable, registry: str) -> None:
        """Drops the job, unless it is running."""
        with self._lock:
            for slow in (False, True):
                self._dequeue((registry, slow), key)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._queues.clear()

    def _spawn(self, job: Job) -> None:
        threading.Thread(target=self._work, args=(job,), name="look-up", daemon=True).start()

    def _enqueue(self, job: Job) -> None:
        if not self._closed:
            self._queues.setdefault((job.registry, job.slow), {})[job.key] = job

    def _dequeue(self, lane: tuple[str, bool], key: Hashable) -> None:
        if (queue := self._queues.get(lane)) and queue.pop(key, None) and not queue:
            del self._queues[lane]

    def _take(self) -> Job | None:
        if self._running.total() >= _MAX_THREADS:
            return None
        slow_room = self._running_slow.total() < _MAX_THREADS // 2
        ready = [
            (registry, slow)
            for registry, slow in self._queues
            if self._running[registry] < self._limit
            and (not slow or (slow_room and self._running_slow[registry] < self._limit // 2))
        ]
        if not ready:
            return None
        lane = registry, slow = min(ready, key=lambda lane: (lane[1], self._running[lane[0]]))
        # The newest first: admission is still waiting for it, and it should not queue behind a backlog.
        jobs = self._queues[lane].values()
        job = next(iter(jobs) if slow else reversed(jobs))
        self._dequeue(lane, job.key)
        self._running[registry] += 1
        if slow:
            self._running_slow[registry] += 1
        return job

    def _work(self, first: Job) -> None:
        job: Job | None = first
        while job:
            job = self._run(job)

    def _run(self, job: Job) -> Job | None:
        """Returns the job that takes over the slot."""
        displaced = False
        try:
            job.run(lambda: self._stalled(job))
        except Displaced:
            displaced = True
        with self._lock:
            self._leaving.discard(job)
            self._running -= Counter([job.registry])
            if job.slow:
                self._running_slow -= Counter([job.registry])
            if displaced:
                self._enqueue(replace(job, slow=True))
            return self._take()

    def _stalled(self, job: Job) -> None:
        with self._lock:
            if self._closed:
                raise Displaced
            if job.slow:
                return
            if self._running.total() >= _MAX_THREADS:
                wanted = sum(len(queue) for (_, slow), queue in self._queues.items() if not slow)
                freed = len(self._leaving)
            else:
                wanted = len(self._queues.get((job.registry, False), ()))
                freed = sum(other.registry == job.registry for other in self._leaving)
                if self._running[job.registry] >= self._limit:
                    # One slot is kept free, so that the next image need not wait for even this.
                    wanted += 1
            if wanted > freed:
                self._leaving.add(job)
                raise Displaced
