"""The servers' view of registries: cached answers now, and look-ups in the background."""

import logging
import math
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from prometheus_client import CollectorRegistry

from compatgate.config.registries import Registries
from compatgate.image.answers import Answer, Detail, FailureCause, LookupFailure, Query, result_of, weight_of
from compatgate.image.reference import Reference
from compatgate.registry.attempts import LookupOutcome
from compatgate.registry.cache.entry import RECHECK_SECONDS, Entry
from compatgate.registry.cache.metrics import Metrics
from compatgate.registry.cache.pool import Job, LookupPool
from compatgate.registry.client import RegistryClient
from compatgate.registry.credentials.cluster import ClusterCredentials, SecretGetter
from compatgate.registry.credentials.keyring import Credential
from compatgate.registry.failure import timed_out
from compatgate.registry.http.deadline import Deadline, Stalled
from compatgate.registry.oci.builds import windows_versions
from compatgate.registry.oci.discovery import Question
from compatgate.registry.oci.repository import Repository
from compatgate.registry.screening import screen, unreadable

__all__ = ["Lookups", "SecretGetter"]

log = logging.getLogger(__name__)

# Callers keep a query in use by asking every 30 s.
_IN_USE_SECONDS = 40.0
_TICK_SECONDS = 0.2
_LATE_SECONDS = 0.5
# How far the answers in use may take the cache past `maxEntries`: ten of the largest.
_MAX_EXCESS_WEIGHT = 20_000
# The weight of a spec of about 50 KB. Past that excess, such a spec fails its look-up.
_LARGE_WEIGHT = 64
_NO_ROOM = LookupFailure(
    FailureCause.BAD_RESPONSE,
    "its spec is very large, and other large specs in use fill compatgate's cache",
    "make the spec smaller, or ask the operator to raise registries.cache.maxEntries",
)

T = TypeVar("T")


class Lookups:
    """Serves answers about images from a cache, which it fills and refreshes in the background.

    Threads can share it. Making one raises `ConfigError` if a CA file or the providers' configuration cannot
    be used. `platforms` returns the platforms that nodes have, or only their Windows versions if any platform
    might come.

    A caller that judges a new pod says when it `arrived`, by the monotonic clock. It gets no answer that is
    much older than that, and the image is rechecked for it.
    """

    def __init__(
        self,
        settings: Registries,
        secrets: SecretGetter,
        namespace: str,
        metrics: CollectorRegistry,
        on_change: Callable[[Query], None] | None = None,
        platforms: Callable[[], frozenset[str]] = frozenset,
    ) -> None:
        self._platforms = platforms
        self._settings = settings
        self._credentials = ClusterCredentials(settings.credentials, secrets, namespace)
        self._client = RegistryClient(settings)
        self._pool = LookupPool(settings.concurrency)
        self._metrics = Metrics(metrics)
        self._on_change = on_change
        self._changed = threading.Condition()
        self._entries: OrderedDict[Query, Entry] = OrderedDict()
        self._weight = 0
        self._ticking = False
        self._closed = threading.Event()
        for entry in settings.hosts:
            if entry.mirrors and not entry.ask_origin:
                log.warning(
                    "a mirror that drops artifacts turns the check off; see askOrigin",
                    extra={"host": entry.host},
                )

    def get(self, query: Query, arrived: float = -math.inf) -> Answer | None:
        """Return the answer without blocking, or None until there is one, which `on_change` announces."""
        with self._changed:
            return self._serve(self._ask(query, arrived), arrived)

    def would_block(self, queries: Iterable[Query], patience: float, arrived: float = -math.inf) -> bool:
        """Whether `wait` would block. Like `wait`, it starts the look-ups that are due."""
        with self._changed:
            asked = {query: self._ask(query, arrived) for query in queries}
            now = time.monotonic()
            return any(now < awaited.since + patience for awaited in _under_way(asked, arrived))

    def wait(
        self, queries: Iterable[Query], patience: float, arrived: float = -math.inf
    ) -> dict[Query, Answer | None]:
        """Block until each query is answered, or pods have waited `patience` seconds for its look-up."""
        with self._changed:
            asked = {query: self._ask(query, arrived) for query in queries}
            answers = {query: self._serve(each, arrived) for query, each in asked.items()}
            for query, entry, started, since in _under_way(asked, arrived):
                while entry.started == started and not self._closed.is_set():
                    if not self._changed.wait(max(0.0, since + patience - time.monotonic())):
                        break
                answers[query] = entry.answer_for(arrived, time.monotonic())
            return answers

    def read(self, query: Query, work: Callable[[Repository], T], seconds: float) -> T | LookupFailure:
        """Run `work` on the caller's thread, with the mirrors and credentials of a look-up."""
        if not isinstance(reference := screen(query.image, self._settings), Reference):
            return unreadable(reference)
        return self._client.read(
            reference, partial(self._credentials.candidates, query), work, Deadline(seconds)
        )

    def credentials(self, query: Query, seconds: float) -> dict[str, list[Credential]]:
        """Return the credentials that `read` would try, by `REGISTRY/REPOSITORY`, for another process."""
        reference = screen(query.image, self._settings)
        if not isinstance(reference, Reference):
            return {}
        deadline = Deadline(seconds)
        credentials = {}
        for place in self._client.places(reference):
            candidates = self._credentials.candidates(query, place.name, deadline)
            credentials[place.name] = [option for option in candidates if isinstance(option, Credential)]
        return credentials

    def close(self) -> None:
        self._closed.set()
        self._client.close()
        with self._changed:
            self._changed.notify_all()

    def _ask(self, query: Query, arrived: float) -> Entry | Answer:
        """Return the query's entry, marked as in use, or the answer if the image needs no look-up."""
        # Without secrets of its own, one namespace's look-up is like any other's.
        has_own_secrets = query.pull_secrets and self._settings.credentials.pod_secrets
        key = query if has_own_secrets else Query(query.image, "", (), query.reads, query.all_platforms)
        if (entry := self._entries.get(key)) is None:
            reference = screen(query.image, self._settings)
            if not isinstance(reference, Reference):
                return reference
            entry = self._entries[key] = Entry(key, reference, self._settings, partial(self._nodes_for, key))
            self._reweigh(entry, 1)
        self._entries.move_to_end(key)
        entry.used = entry.askers[query] = now = time.monotonic()
        entry.last_arrival = max(entry.last_arrival, arrived)
        self._start_if_due(entry, now)
        if not self._ticking:
            threading.Thread(target=self._keep_fresh, name="look-up-clock", daemon=True).start()
            self._ticking = True
        return entry

    def _nodes_for(self, query: Query) -> frozenset[str]:
        if Detail.ARTIFACTS not in query.reads:
            return frozenset()
        return windows_versions(self._platforms()) if query.all_platforms else self._platforms()

    def _reweigh(self, entry: Entry, weight: int) -> None:
        """Set an entry's weight, and make room by dropping the least recently used others.

        Entries that are in use go only in a flood of images.
        """
        if self._entries.get(entry.query) is not entry:
            return
        self._weight += weight - entry.weight
        entry.weight = weight
        capacity = self._settings.cache.max_entries
        in_use_since = time.monotonic() - _IN_USE_SECONDS
        while self._weight > capacity and len(self._entries) > 1:
            oldest = next(other for other in self._entries.values() if other is not entry)
            if oldest.used >= in_use_since and self._weight <= capacity + 2 * _MAX_EXCESS_WEIGHT:
                break
            del self._entries[oldest.query]
            self._weight -= oldest.weight
            self._pool.cancel(oldest, oldest.reference.registry)

    def _fits(self, entry: Entry, weight: int) -> bool:
        """Whether there is room for an answer. A large one is refused rather than push out others in use."""
        if weight < _LARGE_WEIGHT or weight <= entry.weight:
            return True
        in_use = self._used_since(time.monotonic() - _IN_USE_SECONDS)
        taken = sum(other.weight for other in in_use if other is not entry)
        return taken + weight <= self._settings.cache.max_entries + _MAX_EXCESS_WEIGHT

    def _used_since(self, moment: float) -> list[Entry]:
        return list(takewhile(lambda entry: entry.used >= moment, reversed(self._entries.values())))

    def _serve(self, entry: Entry | Answer, arrived: float) -> Answer | None:
        if not isinstance(entry, Entry):
            return entry
        answer = entry.answer_for(arrived, entry.used)
        if answer is None:
            self._metrics.miss.inc()
        elif entry.failure and not isinstance(answer, LookupFailure):
            self._metrics.stale.inc()
        else:
            self._metrics.hit.inc()
        return answer

    def _start_if_due(self, entry: Entry, now: float) -> None:
        if entry.is_due(now):
            slow = entry.failure is not None and entry.failure.cause is FailureCause.TIMEOUT
            newer_than = now - RECHECK_SECONDS if entry.wants_recheck else -math.inf
            entry.begin(now)
            run = partial(self._run, entry, now, newer_than)
            self._pool.submit(Job(entry, entry.reference.registry, slow, run))

    def _keep_fresh(self) -> None:
        """Refresh and retry the entries that are in use, and end when none is."""
        window = _IN_USE_SECONDS + self._settings.timeout
        while not self._closed.wait(_TICK_SECONDS):
            changed: list[Query] = []
            with self._changed:
                now = time.monotonic()
                recent = self._used_since(now - window)
                if not recent:
                    self._ticking = False
                    return
                for entry in recent:
                    if self._is_late(entry, now):
                        if entry.give_up_waiting(timed_out(entry.reference.registry).answer, now):
                            changed += entry.askers
                        self._changed.notify_all()
                    elif entry.used >= now - _IN_USE_SECONDS:
                        self._start_if_due(entry, now)
            self._notify(changed)

    def _is_late(self, entry: Entry, now: float) -> bool:
        """Whether an entry's job is past its deadline, or has outlasted the answer that stood in for it."""
        if entry.started is None:
            return entry.busy and entry.answer(now) is None
        return now >= entry.started + self._settings.timeout + _LATE_SECONDS

    def _run(self, entry: Entry, started: float, newer_than: float, patience: float) -> None:
        if self._closed.is_set():
            return
        outcome = self._look_up(entry, Deadline(self._settings.timeout, patience), newer_than)
        now = time.monotonic()
        self._metrics.finished(outcome.answer, now - started)
        _log(entry, outcome.answer)
        with self._changed:
            if not self._fits(entry, weight_of(outcome.answer)):
                outcome = LookupOutcome(_NO_ROOM, {})
            changed = list(entry.askers) if entry.finish(outcome, now) else []
            self._reweigh(entry, weight_of(entry.answer(now)))
            entry.askers = {
                query: asked for query, asked in entry.askers.items() if now - asked < _IN_USE_SECONDS
            }
            self._changed.notify_all()
        self._notify(changed)

    def _look_up(self, entry: Entry, deadline: Deadline, newer_than: float) -> LookupOutcome:
        try:
            return self._client.look_up(
                entry.reference,
                Question(entry.query.reads, entry.platforms()),
                partial(self._credentials.candidates, entry.query),
                deadline,
                newer_than,
            )
        except Stalled:
            raise
        except Exception as error:
            # The message is left out, since it may quote a credential or a response.
            name = type(error).__name__
            stack = "".join(traceback.format_tb(error.__traceback__))
            log.error("look-up crashed", extra={"image": entry.query.image, "error": name, "stack": stack})
            detail = f"compatgate failed with {name}"
            return LookupOutcome(
                LookupFailure(FailureCause.BAD_RESPONSE, detail, "report this, with compatgate's log"), {}
            )

    def _notify(self, queries: list[Query]) -> None:
        for query in queries:
            if self._on_change and not self._closed.is_set():
                try:
                    self._on_change(query)
                except Exception:
                    log.exception("cannot pass on a look-up's answer", extra={"image": query.image})


class _Awaited(NamedTuple):
    query: Query
    entry: Entry
    started: float | None
    since: float
    """Since when pods have waited for it. A recheck starts before any pod needs it."""


def _under_way(asked: Mapping[Query, Entry | Answer], arrived: float) -> list[_Awaited]:
    """Return the look-ups that are worth waiting for."""
    awaited = []
    for query, entry in asked.items():
        if isinstance(entry, Entry) and (since := entry.awaited_since(arrived, entry.used)) is not None:
            awaited.append(_Awaited(query, entry, entry.started, since))
    return awaited


def _log(entry: Entry, answer: Answer) -> None:
    """Log the result of a look-up. A failure is logged when it begins or changes, not on every retry."""
    fields = {"image": entry.query.image, "namespace": entry.query.namespace}
    if not isinstance(answer, LookupFailure):
        level = logging.INFO if entry.failure else logging.DEBUG
        log.log(level, "look-up succeeded", extra={**fields, "result": result_of(answer)})
    elif answer != entry.failure:
        log.warning("look-up failed", extra={**fields, "cause": answer.cause.value, "detail": answer.detail})
