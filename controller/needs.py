"""The controller's provider of facts: it answers from the caches, and wakes whoever asked on a change."""

import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field

from compatgate.cluster.policies import Policies
from compatgate.config.model import Profile
from compatgate.decision.claimed_gpus import ReadClaim
from compatgate.decision.needs import Needs
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.fleet.device_classes import Claimed
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Answer, Query
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.objects import Key
from compatgate.placement.nodes import Puller
from compatgate.placement.view import PodView
from controller.dependencies import DependencyIndex

Lookup = Query | ScanRequest
Wake = Callable[[Iterable[Key]], None]


@dataclass
class NeedsReader:
    """Neither `look_up` nor `scan` may block."""

    policies: Policies
    look_up: Callable[[Query, float], Answer | None]
    """Takes a query, and the time as of which the answer must hold."""
    scan: Callable[[ScanRequest], BinaryScan | None]
    stakes: Callable[[], ScanStakes | None] = ScanStakes
    """Gives None while it is not known whether binaries are worth reading. No read starts meanwhile."""
    pullers: Callable[[], frozenset[Puller]] = frozenset
    platform_of: Callable[[str], str | None] = lambda _node: None
    read_claim: ReadClaim = lambda _namespace, _claim: Claimed.MAYBE_GPU
    """Asks the API server, and is called only for a pod with a claim."""
    _followers: list[tuple[DependencyIndex[Lookup], Wake]] = field(default_factory=list)

    def follower(self, wake: Wake) -> DependencyIndex[Lookup]:
        """Return an index to pass to `read`. `wake` gets the keys whose look-ups have a new answer."""
        index: DependencyIndex[Lookup] = DependencyIndex()
        self._followers.append((index, wake))
        return index

    def answer_changed(self, lookup: Lookup) -> None:
        for index, wake in self._followers:
            wake(index.followers(lookup))

    def read(
        self,
        key: Key,
        pod: PodView,
        profile: Profile,
        index: DependencyIndex[Lookup],
        as_of: float = -math.inf,
        nodes: Set[str] = frozenset(),
    ) -> Needs:
        """Return what a pod needs as far as the caches can tell, and note in `index` what that depends on.

        An image whose answer is much older than `as_of`, by the monotonic clock, is pending until a recheck.
        If `pod` stands for several, `nodes` are the ones that those run on or are meant for.
        """
        asked: list[Lookup] = []
        stakes = self.stakes()

        def follow(lookups: Iterable[Lookup]) -> None:
            # This comes before reading, or a change that falls between the two would wake nobody.
            asked.extend(lookups)
            index.follow(key, asked)

        def look_up(queries: Sequence[Query]) -> dict[Query, Answer | None]:
            follow(queries)
            return {query: self.look_up(query, as_of) for query in queries}

        def scan(request: ScanRequest) -> BinaryScan | None:
            follow([request])
            return self.scan(request) if stakes else None

        def node_platforms() -> set[str]:
            return set(filter(None, map(self.platform_of, nodes | pod.named_nodes)))

        with self.policies.for_pod(key.namespace) as policies:
            provider = FactProvider(
                policies,
                look_up,
                scan,
                stakes or ScanStakes(),
                self.pullers(),
                node_platforms,
                self.read_claim,
            )
            needs = resolve_needs(pod, key.namespace, profile.sources, provider)
        if not asked:
            index.follow(key, ())
        return needs
