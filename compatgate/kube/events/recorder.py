"""Writes events apart from the work that they report: first words first, and reminders last."""

import logging
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from compatgate.kube.client import Client
from compatgate.kube.errors import ApiError, Forbidden, NotFound, Refused
from compatgate.kube.events.writing import Event, create_event, write_event
from compatgate.kube.loop import Done, GiveUp, Loop, Outcome
from compatgate.kube.queue import Lane
from compatgate.kube.resources import EVENTS
from compatgate.objects import Key

log = logging.getLogger(__name__)

_MOST_WAITING = 50_000
_MOST_REMEMBERED = 10_000
# Longer than any reconciler leaves a standing condition unreported.
_FORGET_AFTER = 900.0
# The API server would have forgotten the event by then.
_GIVE_UP_AFTER = 3600.0
# A pod that has just been released is being scheduled, and its event should not compete with that.
_YIELD_SECONDS = 0.03
# For the same reason few such events are written at once, until they are so late that they must catch up.
_UNHURRIED_WRITERS, _UNHURRIED_SECONDS = 2, 30.0
_FIRST_REPEAT, _SLOWEST_REPEAT = 10.0, 600.0
_FREE_CHANGES, _SLOWEST_CHANGE = 25, 60.0


@dataclass(slots=True)
class _Said:
    note: str
    at: float
    asked: float
    pause: float = _FIRST_REPEAT
    changes: int = 0
    count: int = 0
    """The event's count in the API server; 0 until it has been written."""


class Repeats:
    """Decides when a standing condition is worth saying again, and in which lane.

    News goes out at once. The same words go out ever more rarely, but often enough to outlive the API
    server's one-hour expiry. A pod whose news keeps changing is slowed down too.
    """

    def __init__(self) -> None:
        self.said: OrderedDict[Key, _Said] = OrderedDict()

    def due(self, key: Key, note: str, now: float) -> Lane | None:
        while self.said and now - next(iter(self.said.values())).asked > _FORGET_AFTER:
            self.said.popitem(last=False)
        said = self.said.get(key)
        if said is None:
            self.said[key] = _Said(note, now, now)
            return Lane.URGENT
        said.asked = now
        self.said.move_to_end(key)
        if said.note == note:
            if now - said.at < said.pause:
                return None
            said.at, said.pause = now, min(2 * said.pause, _SLOWEST_REPEAT)
            return Lane.BACKLOG
        if said.changes >= _FREE_CHANGES and now - said.at < _SLOWEST_CHANGE:
            return None
        said.note, said.at, said.pause, said.changes = note, now, _FIRST_REPEAT, said.changes + 1
        return Lane.NORMAL


class _Kind(Enum):
    STANDING = auto()
    ONCE = auto()
    IF_MISSING = auto()


class Recorder:
    """Queues events and retries them, so that neither a burst nor an outage loses one.

    An event waits in the queue once, with its newest note.
    """

    def __init__(self, client: Client, reporter: str, instance: str, workers: int = 16) -> None:
        self.loop: Loop[Key] = Loop("events", self._write, workers)
        self._dropped = 0
        self._client = client
        self._reporter = reporter
        self._instance = instance
        self._repeats = Repeats()
        self._waiting: dict[Key, tuple[Event, _Kind]] = {}
        self._recorded: OrderedDict[str, None] = OrderedDict()
        self._lock = threading.Lock()
        self._unhurried = threading.Semaphore(_UNHURRIED_WRITERS)

    def record(self, *events: Event) -> None:
        """Things that have happened to one pod, once."""
        with self._lock:
            for event in _numbered("", events):
                self._queue(event, _Kind.ONCE, Lane.NORMAL, _YIELD_SECONDS)
                self._recorded[event.uid] = None
            while len(self._recorded) > _MOST_REMEMBERED:
                self._recorded.popitem(last=False)

    def has_recorded(self, uid: str) -> bool:
        """Whether this pod was among the last few thousand that `record` was given."""
        return uid in self._recorded

    def make_up(self, *events: Event) -> None:
        """Like `record`, for events that may have been written already."""
        with self._lock:
            for event in _numbered("", events):
                if event.key not in self._waiting:
                    self._queue(event, _Kind.IF_MISSING, Lane.NORMAL)

    def report(self, topic: str, *events: Event) -> None:
        """All that is true of one pod on `topic`. Call it on every pass, for as long as it holds."""
        with self._lock:
            for event in _numbered(topic, events):
                if (lane := self._repeats.due(event.key, event.note, time.monotonic())) is not None:
                    self._queue(event, _Kind.STANDING, lane)

    def resume(self) -> None:
        """For a new term as leader. Another may have spoken since, so what still holds is said afresh."""
        with self._lock:
            self._repeats = Repeats()
            self._waiting = {key: w for key, w in self._waiting.items() if w[1] is not _Kind.STANDING}
            for key in self._waiting:
                self.loop.queue.add(key)

    def oldest_unwritten(self) -> float | None:
        """The time of the oldest event that will not be said again by itself."""
        with self._lock:
            return min(
                (e.at for e, kind in self._waiting.values() if kind is not _Kind.STANDING), default=None
            )

    def _queue(self, event: Event, kind: _Kind, lane: Lane, delay: float = 0.0) -> None:
        key = event.key
        if len(self._waiting) >= _MOST_WAITING and key not in self._waiting:
            if not self._dropped % 1000:
                log.error("too many events wait; dropping new ones", extra={"waiting": len(self._waiting)})
            self._dropped += 1
            self.loop.errors += 1
            self._repeats.said.pop(key, None)
            return
        self._waiting[key] = event, kind
        self.loop.queue.add(key, delay, lane=lane)

    def _write(self, key: Key) -> Outcome:
        if (waiting := self._waiting.get(key)) is None:
            return Done()
        event, kind = waiting
        leisure = event.at + _UNHURRIED_SECONDS - time.time() if kind is _Kind.ONCE else 0
        took_turn = leisure > 0 and self._unhurried.acquire(timeout=min(leisure, _UNHURRIED_SECONDS))
        outcome: Outcome = Done()
        try:
            self._send(key, event, kind)
        except ApiError as error:
            if not _is_final(error) and time.time() - event.at < _GIVE_UP_AFTER:
                raise
            outcome = GiveUp(str(error))
        finally:
            if took_turn:
                self._unhurried.release()
        with self._lock:
            if self._waiting.get(key) is waiting:
                del self._waiting[key]
        return outcome

    def _send(self, key: Key, event: Event, kind: _Kind) -> None:
        if kind is _Kind.STANDING:
            said = self._repeats.said.get(key)
            count = write_event(
                self._client, event, self._reporter, self._instance, said.count if said else 0
            )
            if said:
                said.count = count
        elif kind is _Kind.ONCE or not self._client.find(EVENTS, key.name, key.namespace):
            create_event(self._client, event, self._reporter, self._instance)


def _numbered(topic: str, events: Iterable[Event]) -> Iterator[Event]:
    seen: Counter[str] = Counter()
    for event in events:
        seen[event.reason] += 1
        yield event if event.subject else replace(event, subject=f"{topic}/{seen[event.reason]}")


def _is_final(error: ApiError) -> bool:
    """Any other 403 may pass: an API server that has just started denies all until it has read the roles."""
    if isinstance(error, Forbidden):
        return "because it is being terminated" in str(error)
    return isinstance(error, NotFound | Refused)
