"""One whole look-up: each mirror and then the registry, with each credential in turn."""

import math
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain

from compatgate.config.registries import Registries, canonical_host
from compatgate.image.answers import Absent, Answer, FailureCause, Found, Unknown, weight_of
from compatgate.image.reference import DOCKER_HUB, BadReference, Reference, parse_reference
from compatgate.registry.credentials.cluster import Candidates, Skipped
from compatgate.registry.credentials.keyring import ANONYMOUS, Credential
from compatgate.registry.failure import OUTAGES, RegistryError, timed_out
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.network import Network
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Session
from compatgate.registry.memo import BoundedCache, Turns
from compatgate.registry.oci.discovery import discover
from compatgate.registry.oci.repository import Access, Repository, Stores
from compatgate.spec.model import Spec
from compatgate.text import plain

_REFUSALS = (FailureCause.DENIED, FailureCause.NOT_FOUND)


@dataclass(frozen=True, slots=True)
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
    registry: str = ""
    source: str = ""


@dataclass(frozen=True, slots=True)
class LookupOutcome:
    answer: Answer
    attempts: tuple[Attempt, ...]
    """In order. If the look-up succeeded, the last is the one that did."""

    def leaves_standing(self, earlier: Attempt) -> bool:
        """Whether this failure is only an outage where `earlier` came from, and says nothing against it."""
        down = False
        for attempt in self.attempts:
            if attempt.digest not in (None, earlier.digest) or not attempt.sought <= earlier.sought:
                return False
            if attempt.registry == earlier.registry and isinstance(attempt.answer, Unknown):
                refused = attempt.answer.cause in _REFUSALS or attempt.refused_at >= earlier.at
                if refused and attempt.source == earlier.source:
                    return False
                down = attempt.answer.cause in OUTAGES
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
    """Thread-safe and blocking."""

    def __init__(self, settings: Registries) -> None:
        self._settings = settings
        self._network = Network(settings)
        self._stores = Stores()
        self._specs: BoundedCache[Spec | str] = BoundedCache(64 << 20)
        self._attempts: BoundedCache[Attempt] = BoundedCache(settings.cache.max_entries)
        self._paused: BoundedCache[Unknown] = BoundedCache(settings.cache.max_entries)
        self._refusals: BoundedCache[float] = BoundedCache(settings.cache.max_entries)
        self._turns = Turns()

    def look_up(self, reference: Reference, candidates: Candidates, deadline: Deadline) -> LookupOutcome:
        entry = self._settings.for_host(reference.registry)
        places = [*(_at_mirror(reference, mirror) for mirror in (entry.mirrors if entry else ())), reference]
        attempts: list[Attempt] = []
        failures: list[Unknown] = []
        with closing(Session(self._network)) as session:
            for number, place in enumerate(places):
                share = deadline.share(len(places) - number)
                outcome = self._ask(place, candidates(place.name, share), session, share)
                attempts += outcome.attempts
                if not isinstance(outcome.answer, Unknown):
                    return LookupOutcome(outcome.answer, tuple(attempts))
                failures.append(outcome.answer)
        *mirrors, last = failures
        detail = "; ".join([last.detail, *(f"mirror: {failure.detail}" for failure in mirrors)])
        return LookupOutcome(replace(last, detail=plain(detail, 600)), tuple(attempts))

    def _ask(
        self,
        place: Reference,
        candidates: Iterable[Credential | Skipped],
        session: Session,
        deadline: Deadline,
    ) -> LookupOutcome:
        tried: dict[Credential, Attempt] = {}
        skipped: list[Skipped] = []
        failures: list[Unknown] = []
        for candidate in chain(candidates, [ANONYMOUS]):
            if isinstance(candidate, Skipped):
                skipped.append(candidate)
            elif candidate not in tried:
                attempt = self._shared_attempt(place, candidate, session, deadline)
                tried[candidate] = replace(attempt, registry=place.registry, source=candidate.source)
                if not isinstance(attempt.answer, Unknown):
                    return LookupOutcome(attempt.answer, tuple(tried.values()))
                failures.append(attempt.answer)
                # Some registries answer 404 to hide what a credential may not see.
                if attempt.answer.cause not in _REFUSALS:
                    break
        return LookupOutcome(_summary(failures, [c.source for c in tried], skipped), tuple(tried.values()))

    def _shared_attempt(
        self, place: Reference, credential: Credential, session: Session, deadline: Deadline
    ) -> Attempt:
        """Namespaces that hold the same credential, and other spellings of the image, share one attempt."""
        entry = self._settings.for_host(place.registry)
        host = "registry-1.docker.io" if place.registry == DOCKER_HUB else place.registry
        try:
            origin = Url.parse(f"{'http' if entry and entry.plain_http else 'https'}://{host}").origin
        except ValueError:
            return Attempt(
                RegistryError(FailureCause.BAD_REFERENCE, f"{host} is not a valid host").answer,
                time.monotonic(),
            )
        access, asked = Access(origin, place.repository, credential), time.monotonic()
        key, recent = (access, place.target), self._settings.cache.ttl / 2
        try:
            with self._turns.take(key, deadline):
                known = self._attempts.get(key)
                if known and (known.at >= asked or isinstance(known.answer, Found | Absent)):
                    return known
                attempt = self._attempt(access, place.target, session, deadline)
                self._attempts.put(key, attempt, recent, weight_of(attempt.answer))
                return attempt
        except TimeoutError:
            return self._unasked(timed_out(origin.host).answer, access, place.target)

    def _unasked(self, why: Unknown, access: Access, target: str) -> Attempt:
        return Attempt(why, time.monotonic(), refused_at=self._refused_at(access, target))

    def _refused_at(self, access: Access, target: str) -> float:
        return self._refusals.get((access, target)) or -math.inf

    def _attempt(self, access: Access, target: str, session: Session, deadline: Deadline) -> Attempt:
        if paused := self._paused.get(access):
            return self._unasked(paused, access, target)
        repository = Repository(access, session, self._stores, deadline)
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
