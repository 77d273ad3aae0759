"""One whole look-up: each mirror and then the registry, with each credential in turn."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeVar
from weakref import WeakValueDictionary

from compatgate.config.registries import Registries, canonical_host
from compatgate.image.answers import Absent, Answer, FailureCause, Found, Unknown
from compatgate.image.reference import DOCKER_HUB, BadReference, Reference, parse_reference
from compatgate.registry.credentials.cluster import Candidates, Skipped
from compatgate.registry.credentials.keyring import ANONYMOUS, Credential
from compatgate.registry.failure import OUTAGES, RegistryError, timed_out
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.network import Network
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Session
from compatgate.registry.memo import BoundedCache
from compatgate.registry.oci.discovery import discover
from compatgate.registry.oci.repository import Access, Repository, Stores
from compatgate.spec.model import Spec
from compatgate.text import plain

T = TypeVar("T")

_REFUSALS = (FailureCause.DENIED, FailureCause.NOT_FOUND)


@dataclass(frozen=True)
class Attempt:
    """What one registry said to one credential."""

    answer: Answer
    at: float
    digest: str | None = None
    """What the reference resolved to, even if a later step failed."""
    sought: frozenset[str] = frozenset()
    """The manifests that it led to. One that an earlier attempt did not need means that referrers changed."""
    refused_at: float = -math.inf
    """When this credential was last refused this image, in whichever namespace's look-up."""


@dataclass(frozen=True, slots=True)
class LookupOutcome:
    answer: Answer
    attempts: Mapping[tuple[str, str], Attempt]
    """By registry and source of the credential, in order. If the look-up succeeded, the last one did."""

    @property
    def last(self) -> Attempt:
        return [*self.attempts.values()][-1]

    def leaves_standing(self, earlier: "LookupOutcome") -> bool:
        """Whether this failure is only an outage where `earlier` came from, and says nothing against it."""
        (*_, (its_registry, its_source)), known, down = earlier.attempts, earlier.last, False
        for (registry, source), attempt in self.attempts.items():
            if attempt.digest not in (None, known.digest) or not attempt.sought <= known.sought:
                return False
            if registry == its_registry and isinstance(attempt.answer, Unknown):
                if source == its_source and attempt.refused_at >= known.at:
                    return False
                down = down or attempt.answer.cause in OUTAGES
        return down


def screen(image: str, settings: Registries) -> Reference | Absent | Unknown:
    """The reference to look up, or the answer if it needs no look-up."""
    try:
        reference = parse_reference(image)
    except BadReference as error:
        return RegistryError(FailureCause.BAD_REFERENCE, f"not a valid image reference: {error}").answer
    if (entry := settings.for_host(reference.registry)) and entry.ignore:
        return Absent(None)
    if not settings.allows(reference.registry):
        return Unknown(
            FailureCause.NOT_ALLOWED,
            f"the registry {reference.registry} is not allowed",
            "use an allowed registry, or ask the operator to add this one to registries.allowed",
        )
    return reference


class Resolver:
    """Thread-safe and blocking. It keeps connections, tokens and content, but no answers."""

    def __init__(self, settings: Registries) -> None:
        self._settings = settings
        self._session = Session(Network(settings))
        self._stores = Stores()
        self._specs: BoundedCache[Spec | str] = BoundedCache(64 << 20)
        self._paused: BoundedCache[Unknown] = BoundedCache(settings.cache.max_entries)
        self._refusals: BoundedCache[float] = BoundedCache(settings.cache.max_entries)
        self._held: WeakValueDictionary[object, Attempt] = WeakValueDictionary()
        self._turns: WeakValueDictionary[object, threading.Lock] = WeakValueDictionary()

    def close(self) -> None:
        self._session.close()

    def look_up(self, reference: Reference, candidates: Candidates, deadline: Deadline) -> LookupOutcome:
        attempts: dict[tuple[str, str], Attempt] = {}

        def ask(place: Reference, access: Access, share: Deadline) -> Answer:
            attempt = self._shared_attempt(access, place.target, share)
            attempts[place.registry, access.credential.source] = attempt
            return attempt.answer

        return LookupOutcome(self._first(self._places(reference), candidates, ask, deadline), attempts)

    def write(
        self,
        reference: Reference,
        candidates: Candidates,
        work: Callable[[Repository], T],
        deadline: Deadline,
    ) -> T | Unknown:
        """Runs `work` on the registry itself, with each credential until it raises no `RegistryError`."""

        def ask(_: Reference, access: Access, share: Deadline) -> T:
            return work(Repository(access, self._session, self._stores, share))

        return self._first([reference], candidates, ask, deadline)

    def _places(self, reference: Reference) -> list[Reference]:
        entry = self._settings.for_host(reference.registry)
        return [*(_at_mirror(reference, mirror) for mirror in (entry.mirrors if entry else ())), reference]

    def _first(
        self,
        places: list[Reference],
        candidates: Candidates,
        ask: Callable[[Reference, Access, Deadline], T | Unknown],
        deadline: Deadline,
    ) -> T | Unknown:
        failures: list[Unknown] = []
        for number, place in enumerate(places):
            share = deadline.share(len(places) - number)
            if not isinstance(answer := self._at(place, candidates(place.name, share), ask, share), Unknown):
                return answer
            failures.append(answer)
        *mirrors, last = failures
        detail = "; ".join([last.detail, *(f"mirror: {failure.detail}" for failure in mirrors)])
        return replace(last, detail=plain(detail, 600))

    def _at(
        self,
        place: Reference,
        candidates: Iterable[Credential | Skipped],
        ask: Callable[[Reference, Access, Deadline], T | Unknown],
        deadline: Deadline,
    ) -> T | Unknown:
        failures: dict[Credential, Unknown] = {}
        skipped: list[Skipped] = []
        for candidate in chain(candidates, [ANONYMOUS]):
            if isinstance(candidate, Skipped):
                skipped.append(candidate)
            elif candidate not in failures:
                try:
                    answer = ask(place, self._access(place, candidate), deadline)
                except RegistryError as failure:
                    answer = failure.answer
                if not isinstance(answer, Unknown):
                    return answer
                failures[candidate] = answer
                # Some registries answer 404 to hide what a credential may not see.
                if answer.cause not in _REFUSALS:
                    break
        return _summary(list(failures.values()), [each.source for each in failures], skipped)

    def _access(self, place: Reference, credential: Credential) -> Access:
        entry = self._settings.for_host(place.registry)
        host = "registry-1.docker.io" if place.registry == DOCKER_HUB else place.registry
        try:
            origin = Url.parse(f"{'http' if entry and entry.plain_http else 'https'}://{host}").origin
        except ValueError:
            raise RegistryError(FailureCause.BAD_REFERENCE, f"{host} is not a valid host") from None
        return Access(origin, place.repository, credential)

    def _shared_attempt(self, access: Access, target: str, deadline: Deadline) -> Attempt:
        """Namespaces with the same credential, and other spellings, share an attempt while one holds it."""
        key, asked = (access, target), time.monotonic()
        turn = self._turns.setdefault(key, threading.Lock())
        try:
            with deadline.step() as step:
                if not turn.acquire(timeout=step.left):
                    raise TimeoutError
        except TimeoutError:
            return self._unasked(timed_out(access.origin.host).answer, access, target)
        try:
            known = self._held.get(key)
            if known and isinstance(known.answer, Found | Absent):
                asked -= self._settings.cache.ttl / 2
            if not known or known.at < asked:
                known = self._held[key] = self._attempt(access, target, deadline)
            return known
        finally:
            turn.release()

    def _unasked(self, why: Unknown, access: Access, target: str) -> Attempt:
        return Attempt(why, time.monotonic(), refused_at=self._refused_at(access, target))

    def _refused_at(self, access: Access, target: str) -> float:
        return self._refusals.get((access, target)) or -math.inf

    def _attempt(self, access: Access, target: str, deadline: Deadline) -> Attempt:
        if paused := self._paused.get(access):
            return self._unasked(paused, access, target)
        repository = Repository(access, self._session, self._stores, deadline)
        answer: Answer
        digest = None
        try:
            digest, media_type = repository.resolve(target)
            answer = discover(repository, digest, media_type, self._specs)
        except RegistryError as failure:
            answer = failure.answer
            if failure.retry_after:
                self._paused.put(access, answer, failure.retry_after)
            if failure.cause in _REFUSALS or repository.forbidden:
                cache = self._settings.cache
                self._refusals.put((access, target), time.monotonic(), cache.ttl + cache.stale_for)
        sought = frozenset(repository.sought)
        return Attempt(answer, time.monotonic(), digest, sought, self._refused_at(access, target))


def _at_mirror(reference: Reference, mirror: str) -> Reference:
    registry, _, repository = f"{mirror}/{reference.repository}".partition("/")
    return replace(reference, registry=canonical_host(registry), repository=repository)


def _summary(failures: list[Unknown], tried: list[str], skipped: list[Skipped]) -> Unknown:
    failure = failures[-1]
    if failure.cause in _REFUSALS:
        # A credential that got as far as "not found" says more than the denial of anonymous access.
        failure = next((f for f in failures[:-1] if f.cause is FailureCause.NOT_FOUND), failures[0])
    notes = [failure.detail]
    if tried != [ANONYMOUS.source]:
        notes.append(f"tried {', '.join(dict.fromkeys(tried))}")
    elif failure.cause in (FailureCause.DENIED, FailureCause.RATE_LIMITED):
        notes.append("tried anonymous access only, having no credential for this repository")
    if skipped:
        notes.append(f"skipped {', '.join(f'{s.source} ({s.why})' for s in skipped)}")
    return replace(failure, detail="; ".join(notes))
