"""Asks one registry about one image with one credential, and shares the result among look-ups."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from compatgate.config.registries import Registries
from compatgate.image.answers import Answer, FailureCause, ImageFacts, LookupFailure
from compatgate.registry.bounded_cache import BoundedCache
from compatgate.registry.failure import REFUSALS, RegistryError, is_outage, timed_out
from compatgate.registry.http.client import Access
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.oci.discovery import Question, SpecCache, discover
from compatgate.registry.oci.repository import Listings, Repository


@dataclass(frozen=True)
class Attempt:
    """What one registry said to one credential."""

    answer: Answer
    at: float
    began: float
    """The answer reflects every push that was complete by this time."""
    digest: str | None = None
    """What the reference resolved to, even if a later step failed."""
    requested: frozenset[str] = frozenset()
    """The manifests that were asked for. One that an earlier attempt did not need means new referrers."""
    refused_at: float = -math.inf
    """When this credential was last refused this image, in whichever namespace's look-up."""
    advanced: bool = False
    """Whether this attempt got further than the one before."""
    referrers_refused: bool = False
    nodes: frozenset[str] | None = None
    """The question's node platforms, if the answer depends on them."""


@dataclass(frozen=True, slots=True)
class LookupOutcome:
    """The answer of a whole look-up, with the attempts that led to it."""

    answer: Answer
    attempts: Mapping[tuple[str, str], Attempt]
    """By registry and source of the credential, in order. If the look-up succeeded, the last one did."""

    @property
    def last(self) -> Attempt:
        return list(self.attempts.values())[-1]

    @property
    def as_of(self) -> float:
        """When the oldest attempt began that a successful look-up's answer rests on."""
        return min(each.began for each in self.attempts.values() if isinstance(each.answer, ImageFacts))

    def is_only_an_outage_since(self, success: "LookupOutcome") -> bool:
        """Whether the registry that gave `success` is down, and nothing in this failure contradicts it."""
        good_registry, good_source = list(success.attempts)[-1]
        good = success.last
        is_down = False
        for (registry, source), attempt in self.attempts.items():
            if attempt.digest not in (None, good.digest) or not attempt.requested <= good.requested:
                return False
            if registry == good_registry and isinstance(attempt.answer, LookupFailure):
                if source == good_source and attempt.refused_at >= good.at:
                    return False
                if is_outage(attempt.answer):
                    is_down = True
        return is_down


class _Key(NamedTuple):
    access: Access
    target: str
    question: Question


class _Progress(NamedTuple):
    """The referrers that were listed before a timeout or a rate limit cut an attempt short.

    ECR Public and Docker Hub can answer 429 midway, so the next attempt goes on from here.
    """

    began: float
    listings: Listings


class SharedAttempts:
    """Makes attempts, one at a time for the same image, credential and question.

    Namespaces with the same credential, and other spellings of an image, share an attempt for as long
    as any of them holds it.
    """

    def __init__(
        self, settings: Registries, open_repository: Callable[[Access, Deadline], Repository]
    ) -> None:
        self._cache_settings = settings.cache
        self._open_repository = open_repository
        self._specs: SpecCache = BoundedCache(64 << 20)
        self._until_retry_after: BoundedCache[LookupFailure] = BoundedCache(settings.cache.max_entries)
        self._refusal_times: BoundedCache[float] = BoundedCache(settings.cache.max_entries)
        self._progress: BoundedCache[_Progress] = BoundedCache(100_000)
        self._latest: WeakValueDictionary[_Key, Attempt] = WeakValueDictionary()
        self._locks: WeakValueDictionary[_Key, threading.Lock] = WeakValueDictionary()

    def attempt(
        self, access: Access, target: str, question: Question, deadline: Deadline, newer_than: float
    ) -> Attempt:
        """Return an attempt that is recent enough, making a new one if there is none."""
        key = _Key(access, target, question)
        asked_at = time.monotonic()
        lock = self._locks.setdefault(key, threading.Lock())
        try:
            with deadline.step() as step:
                if not lock.acquire(timeout=step.left):
                    raise TimeoutError
        except TimeoutError:
            return self._not_made(key, timed_out(access.origin.host).answer)
        try:
            latest = self._latest.get(key)
            if latest is None or not self._is_recent(latest, asked_at, newer_than):
                latest = self._latest[key] = self._make(key, deadline)
            return latest
        finally:
            lock.release()

    def _is_recent(self, attempt: Attempt, asked_at: float, newer_than: float) -> bool:
        """Whether an attempt may be reused. A bad answer serves only those who were waiting for it."""
        if isinstance(attempt.answer, ImageFacts) and not attempt.answer.invalid:
            return attempt.began > max(newer_than, asked_at - self._cache_settings.ttl / 2)
        return attempt.at >= asked_at

    def _make(self, key: _Key, deadline: Deadline) -> Attempt:
        if paused := self._until_retry_after.get(key.access):
            return self._not_made(key, paused)
        repository = self._open_repository(key.access, deadline)
        progress = self._progress.pop(key) or _Progress(time.monotonic(), {})
        repository.listings.update(progress.listings)
        answer: Answer
        digest = None
        depends_on_nodes = False
        try:
            digest, media_type = repository.resolve(key.target, digest_only=not key.question.reads)
            answer, depends_on_nodes = discover(repository, digest, media_type, key.question, self._specs)
        except RegistryError as failure:
            answer = failure.answer
            self._record_failure(key, failure, repository, progress.began)

        answered_at = time.monotonic()
        if progress.listings and isinstance(answer, ImageFacts):
            # An answer is as old as its oldest part.
            answered_at = progress.began
        listed_more = 0 < len(progress.listings) < len(repository.listings)
        return Attempt(
            answer,
            answered_at,
            progress.began,
            digest,
            requested=frozenset(repository.requested),
            refused_at=self._refused_at(key),
            advanced=bool(repository.fetched) or listed_more,
            referrers_refused=repository.referrers_refused,
            nodes=key.question.nodes if depends_on_nodes else None,
        )

    def _record_failure(
        self, key: _Key, failure: RegistryError, repository: Repository, began: float
    ) -> None:
        cache = self._cache_settings
        now = time.monotonic()
        if failure.retry_after:
            self._until_retry_after.put(key.access, failure.answer, failure.retry_after)
        if failure.cause in REFUSALS or repository.client.forbidden:
            self._refusal_times.put((key.access, key.target), now, cache.ttl + cache.stale_for)
        if failure.cause in (FailureCause.RATE_LIMITED, FailureCause.TIMEOUT):
            weight = 1 + sum(1 + len(listing or ()) for listing in repository.listings.values())
            self._progress.put(
                key, _Progress(began, repository.listings), began + cache.ttl / 2 - now, weight
            )

    def _not_made(self, key: _Key, why: LookupFailure) -> Attempt:
        now = time.monotonic()
        return Attempt(why, now, now, refused_at=self._refused_at(key))

    def _refused_at(self, key: _Key) -> float:
        return self._refusal_times.get((key.access, key.target)) or -math.inf
