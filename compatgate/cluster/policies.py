"""The cluster's policies: kept current for the servers, and listed once for commands."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Final

from compatgate.cluster.cpu_shares import CpuShares
from compatgate.cluster.policy_ledger import GRACE_SECONDS, PolicyLedger, revision_of
from compatgate.kube.client import Client
from compatgate.kube.errors import ApiError, Forbidden, NotFound
from compatgate.kube.informer import Informer, Selection
from compatgate.kube.loop import Again, Done, Loop, Outcome
from compatgate.kube.resources import CLUSTER_POLICIES, POLICIES, Resource
from compatgate.names import POLICY_API
from compatgate.objects import Json, Key, key_of
from compatgate.policies.budget import Limit, Usage, excess, usage_of
from compatgate.policies.model import Policy, PolicyScope, PolicySet
from compatgate.policies.parse import read_policy, read_policy_spec

# A policy may be as large as a spec, and a whole page is decoded before any budget is applied.
_PAGE_SIZES: Final = {CLUSTER_POLICIES: 100, POLICIES: 16}
# Every pod waits while policies are unknown, so a moment's lapse is let pass.
_MOST_LAG_SECONDS: Final = 10.0
_DISCOVERY_SECONDS: Final = 0.1
_DISCOVERY_TIMEOUT: Final = 1.0
# Parsing a few policies takes less than this, so pods seldom have to be told to come back.
_PARSING_PATIENCE: Final = 0.02
_GATHER_SECONDS: Final = 0.1
# An ordinary pod takes far less, so no burst of them uses up a namespace's share.
_FREE_CPU_SECONDS: Final = 0.01
_UPKEEP_WORKERS: Final = 4
_NO_SCOPE: Final = PolicyScope(())


@dataclass(frozen=True, slots=True)
class StoredPolicy:
    """What the informers hold of a policy. Its content is in its namespace's ledger."""

    uid: str
    generation: int
    status: Json


def resource_of(key: Key) -> Resource:
    return POLICIES if key.namespace else CLUSTER_POLICIES


def list_policies(
    client: Client, namespace: str | None = None, on_forbidden: Callable[[str], None] | None = None
) -> list[Policy]:
    """List cluster policies, and the policies of one namespace or of all; none without the CRDs.

    A tenant may list only its own kind. `on_forbidden` is told each kind that is refused, which is
    otherwise an error.
    """

    @contextmanager
    def listing(kind: str) -> Iterator[None]:
        try:
            with suppress(NotFound):
                yield
        except Forbidden:
            if on_forbidden is None:
                raise
            on_forbidden(kind)

    policies: list[Policy] = []
    with listing("cluster compatibility policies"):
        policies += map(read_policy, client.items(CLUSTER_POLICIES, page_size=_PAGE_SIZES[CLUSTER_POLICIES]))
    with listing("compatibility policies"):
        listed = client.items(POLICIES, namespace, page_size=_PAGE_SIZES[POLICIES])
        for name, objects in groupby(listed, lambda obj: key_of(obj).namespace):
            policies += _read_within_budget(name, objects)
    return policies


def _read_within_budget(namespace: str, objects: Iterable[Json]) -> list[Policy]:
    """Read the policies of one namespace. If they are over its budget, they are only measured."""
    usages: dict[Key, Usage] = {}
    specs = {}
    total: Usage = Counter()
    for obj in objects:
        key = key_of(obj)
        usages[key] = usage_of(obj.get("spec"))
        total += usages[key]
        if not excess(namespace, total):
            specs[key] = obj.get("spec")
    if over_budget := excess(namespace, total):
        return [Policy.unread(key, over_budget, usage) for key, usage in usages.items()]
    return [read_policy_spec(key, specs[key], usage) for key, usage in usages.items()]


class Policies:
    """Watches both kinds of policy, and offers those that count in a namespace.

    The watches serve every namespace, so they only measure and store. A namespace's policies are parsed by
    a thread that is already working for that namespace, and within the namespace's share of the CPU.
    """

    def __init__(
        self, client: Client, with_rules: bool = True, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """A server that never judges a node passes `with_rules=False`, and keeps no `compatibilities`."""
        self._client = client
        self._with_rules = with_rules
        self._clock = clock
        self._by_resource = {
            resource: Informer(client, Selection(resource, page_size=size, optional=True), self._convert)
            for resource, size in _PAGE_SIZES.items()
        }
        self.informers: Final = tuple(self._by_resource.values())
        self.loop: Final[Loop[str]] = Loop("policy-upkeep", self.reconcile, _UPKEEP_WORKERS)
        """Its keys are namespaces. It must run on every replica."""
        self.shares: Final = CpuShares(clock)
        self._handlers: list[Callable[[str | None], None]] = []
        self._ledgers: dict[str, PolicyLedger] = {}
        self._ledgers_lock = threading.Lock()
        """Keeps an empty ledger from being dropped while a policy is put in it."""
        self._discovered: tuple[float, frozenset[str] | None] = (-_DISCOVERY_SECONDS, None)
        for informer in self.informers:
            informer.on_change(self._note_deletion)
            informer.on_listed(lambda: self._announce(""))

    def on_change(self, handler: Callable[[str | None], None]) -> None:
        """Call `handler` with each namespace for which `current` may have a new answer; None means all."""
        self._handlers.append(handler)

    def get(self, key: Key) -> StoredPolicy | None:
        return self._by_resource[resource_of(key)].get(key)

    def excess(self, namespace: str) -> str:
        """Say which limit a namespace's policies pass, or nothing."""
        ledger = self._ledgers.get(namespace)
        return ledger.excess if ledger else ""

    def out_of_cpu(self, namespace: str) -> str:
        """Say that a namespace has used up its share of the CPU, or nothing."""
        if self.shares.wait(namespace):
            return f"Namespace {namespace} has used up its share of compatgate's CPU for the moment"
        return ""

    def count_within_budget(self) -> int:
        return sum(len(ledger) for ledger in self._ledgers.copy().values() if not ledger.excess)

    def parsed(self, key: Key, stored: StoredPolicy) -> Policy | None:
        """Return a stored policy's content, or None if it cannot be parsed just now."""
        ledger = self._ledgers.get(key.namespace)
        if ledger is None:
            return None
        if not self.shares.wait(key.namespace):
            self._scope(key.namespace)
        return ledger.policy(key.name, (stored.uid, stored.generation))

    def current(self, namespace: str) -> PolicySet | None:
        """Return the policies that count in a namespace, or None while one may exist that is not known."""
        if unlisted := self._unlisted():
            served = self._served()
            if served is None or not served.isdisjoint(unlisted):
                return None
        if any(_far_behind(informer) for informer in self.informers if informer.synced.is_set()):
            return None
        cluster = self._scope("")
        own = self._own_scope(namespace)
        if cluster is None or own is None:
            return None
        return PolicySet.of_scopes({"": cluster, namespace: own})

    @contextmanager
    def for_pod(self, namespace: str) -> Iterator[PolicySet | None]:
        """Yield `current`, and charge the namespace for the block if it takes unusually long."""
        policies = self.current(namespace)
        if self.shares.wait(namespace):
            # Its pods are being turned away. Charging for that too could keep them out for ever.
            yield policies
            return
        with self.shares.charging(namespace, free_below=_FREE_CPU_SECONDS):
            yield policies

    def reconcile(self, namespace: str) -> Outcome:
        """Drop deleted policies in time, fetch those that were not kept, and wake the namespace's pods."""
        delays = []
        if (ledger := self._ledgers.get(namespace)) is not None:
            if (next_expiry := ledger.expire(self._clock())) is not None:
                delays.append(next_expiry)
            if ledger.lacks_content() and not self.shares.wait(namespace):
                self._fetch(namespace, ledger)
            if ledger.lacks_content():
                delays.append(1.0)
            with self._ledgers_lock:
                if len(ledger) == 0:
                    del self._ledgers[namespace]
        if wait := self.shares.wait(namespace):
            delays.append(wait)
        if not namespace:
            # Every pod needs these, so they are parsed before the first one asks.
            self._scope("")
        self._announce(namespace)
        return Again(min(delays)) if delays else Done()

    def _own_scope(self, namespace: str) -> PolicyScope | None:
        if over_budget := self.excess(namespace):
            return PolicyScope.holding_all(namespace, over_budget)
        if out_of_cpu := self.out_of_cpu(namespace):
            self.loop.queue.add(namespace, self.shares.wait(namespace))
            return PolicyScope.holding_all(namespace, out_of_cpu)
        return self._scope(namespace)

    def _scope(self, namespace: str) -> PolicyScope | None:
        """Return the parsed policies of a namespace or of the cluster. A None is followed by a wake-up."""
        ledger = self._ledgers.get(namespace)
        if ledger is None:
            return _NO_SCOPE
        if scope := ledger.scope:
            return scope
        # Every pod needs the cluster's policies. For a tenant's, threads that others need must not queue up.
        if ledger.parsing.acquire(timeout=_PARSING_PATIENCE if namespace else -1):
            try:
                with self.shares.charging(namespace):
                    scope = ledger.scope or ledger.parse()
            finally:
                ledger.parsing.release()
        if scope is None:
            self.loop.queue.add(namespace, _GATHER_SECONDS)
        return scope

    def _fetch(self, namespace: str, ledger: PolicyLedger) -> None:
        with self.shares.charging(namespace):
            listed = self._client.items(POLICIES, namespace, page_size=_PAGE_SIZES[POLICIES])
            for obj in islice(listed, Limit.POLICIES.most):
                if ledger.excess:
                    return
                ledger.fill(obj)

    def _unlisted(self) -> list[str]:
        return [
            informer.name for informer in self.informers if informer.absent or not informer.synced.is_set()
        ]

    def _served(self) -> frozenset[str] | None:
        """Return the kinds of policy that the API server has now, or None if it does not answer.

        An informer looks for a missing kind only every few seconds.
        """
        asked_at, served = self._discovered
        if time.monotonic() - asked_at >= _DISCOVERY_SECONDS:
            try:
                answer = self._client.request("GET", f"/apis/{POLICY_API}", timeout=_DISCOVERY_TIMEOUT)
                served = frozenset(resource["name"] for resource in answer["resources"])
            except ApiError as error:
                served = frozenset() if isinstance(error, NotFound) else None
            self._discovered = time.monotonic(), served
        return served

    def _convert(self, obj: Json) -> StoredPolicy:
        """Put a policy in its ledger, and return the little that the informer holds of it."""
        namespace = key_of(obj).namespace
        with self._ledgers_lock:
            if namespace not in self._ledgers:
                self._ledgers[namespace] = PolicyLedger(namespace, self._with_rules)
            changed = self._ledgers[namespace].put(obj)
        if changed:
            # Waking pods takes time too. On the loop, a flood of changes is a few passes.
            self.loop.queue.add(namespace, _GATHER_SECONDS)
        return StoredPolicy(*revision_of(obj), obj.get("status") or {})

    def _note_deletion(self, key: Key, _old: StoredPolicy | None, new: StoredPolicy | None) -> None:
        if new is None and (ledger := self._ledgers.get(key.namespace)):
            ledger.delete(key.name, self._clock())
            self.loop.queue.add(key.namespace, GRACE_SECONDS)

    def _announce(self, namespace: str) -> None:
        for handler in self._handlers:
            handler(namespace or None)


def _far_behind(informer: Informer[StoredPolicy]) -> bool:
    staleness = informer.staleness()
    return staleness is not None and staleness.seconds > _MOST_LAG_SECONDS
