"""Which nodes each pool has, what it had when it last had any, and which pools suit a pod."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from compatgate.fleet.candidates import Candidates
from compatgate.fleet.samples import PoolKey, PoolRecord, Sample, condense
from compatgate.fleet.table import NodeChange, NodeTable
from compatgate.matching.evaluate import judge
from compatgate.placement.constraints import Constraints, SelectorTerm
from compatgate.placement.nodes import Node

# How long a new node may go without a NodeFeature before it counts against its pool.
BOOT_SECONDS = 300.0
# A mixed pool that is emptied in one go must not be remembered by whichever node happened to leave last.
SCALE_DOWN_SECONDS = 60.0
# An autoscaler chooses these for each node, whatever the pool's other nodes have.
_CHOSEN_PER_NODE = ("topology.kubernetes.io/zone", "karpenter.sh/capacity-type")


@dataclass(slots=True)
class _Pool:
    described: set[str] = field(default_factory=set)
    undescribed: set[str] = field(default_factory=set)
    departed: dict[Sample, float] = field(default_factory=dict)
    memory: PoolRecord | None = None


@dataclass(frozen=True, slots=True)
class SuitablePools:
    scores: Mapping[str, int]
    """By pool, the lowest score among its nodes."""
    nodes: int


class PoolBook:
    """Times are the wall clock's, since they are stored."""

    def __init__(self, fleet: NodeTable, labels: Set[str], ttl: float) -> None:
        self._fleet = fleet
        self._labels = labels
        self._ttl = ttl
        self._pools: dict[PoolKey, _Pool] = {}

    def known(self) -> list[PoolKey]:
        return list(self._pools)

    def size(self, key: PoolKey) -> int:
        return len(self._pools[key].described)

    def node_changed(self, change: NodeChange, now: float) -> None:
        before, after = self.keys_of(change.old), self.keys_of(change.new)
        for key in before:
            pool = self._pools[key]
            pool.described.discard(change.name)
            pool.undescribed.discard(change.name)
            if key not in after and change.old and change.old_features is not None:
                pool.departed = _recent(pool.departed, now) | {
                    Sample.of(change.old, change.old_features): now
                }
                if not pool.described:
                    pool.memory = PoolRecord(key, condense(pool.departed), now)
        for key in after:
            pool = self._pools.setdefault(key, _Pool())
            (pool.undescribed if change.features is None else pool.described).add(change.name)

    def learn(self, record: PoolRecord) -> None:
        pool = self._pools.setdefault(record.pool, _Pool())
        if pool.memory is None or pool.memory.last_seen < record.last_seen:
            pool.memory = record

    def drop(self, key: PoolKey) -> None:
        """Forget what the pool was like."""
        if pool := self._pools.get(key):
            pool.memory = None
            if not pool.described and not pool.undescribed:
                del self._pools[key]

    def record(self, key: PoolKey, now: float) -> PoolRecord | None:
        """What should be stored for the pool now."""
        pool = self._pools.get(key, _Pool())
        if not pool.described:
            return self._remembered(pool, now)
        fleet = self._fleet
        samples = {
            Sample.of(fleet.nodes[n], f) for n in pool.described if (f := fleet.features(n)) is not None
        }
        return PoolRecord(key, condense(samples.union(_recent(pool.departed, now))), now)

    def suitable(self, label: str, candidates: Candidates, now: float) -> SuitablePools | None:
        """The pools whose every known node is compatible, if the pod's own constraints admit one of them."""
        # Not every pool can grow into every zone, so that is hoped for only if no present node will do.
        own = candidates.own if candidates.any_eligible else _without(candidates.own, _CHOSEN_PER_NODE)
        scores, nodes, admitted = {}, 0, False
        for key, pool in self._pools.items():
            if key.label != label or any(
                now - self._fleet.nodes[n].created > BOOT_SECONDS for n in pool.undescribed
            ):
                continue
            examples: Iterable[Node]
            if pool.described:
                score = self._live_score(pool.described, candidates)
                examples = (self._fleet.nodes[name] for name in pool.described)
            elif (memory := self._remembered(pool, now)) and candidates.within is None:
                score = _remembered_score(memory.samples, candidates)
                examples = (sample.as_node() for sample in memory.samples)
            else:
                continue
            if score is not None:
                scores[key.name] = score
                nodes += len(pool.described)
                admitted = admitted or any(map(own.admits, examples))
        return SuitablePools(scores, nodes) if admitted else None

    def _live_score(self, members: Set[str], candidates: Candidates) -> int | None:
        if not members <= candidates.compatible or (
            candidates.within and not members <= candidates.within.nodes
        ):
            return None
        return sum(
            min(
                score
                for score, nodes in self._fleet.match(requirement).scores.items()
                if not nodes.isdisjoint(members)
            )
            for requirement in candidates.requirements
        )

    def _remembered(self, pool: _Pool, now: float) -> PoolRecord | None:
        memory = pool.memory
        return memory if memory and memory.samples and now - memory.last_seen < self._ttl else None

    def keys_of(self, node: Node | None) -> set[PoolKey]:
        return (
            {PoolKey(label, node.labels[label]) for label in self._labels if label in node.labels}
            if node
            else set()
        )


def _remembered_score(samples: Set[Sample], candidates: Candidates) -> int | None:
    total = 0
    for requirement in candidates.requirements:
        verdicts = [judge(requirement, sample.platform, sample.features) for sample in samples]
        if not all(verdict.compatible for verdict in verdicts):
            return None
        total += min(verdict.weight for verdict in verdicts)
    return total


def _recent(departed: Mapping[Sample, float], now: float) -> dict[Sample, float]:
    return {sample: at for sample, at in departed.items() if now - at < SCALE_DOWN_SECONDS}


def _without(own: Constraints, keys: tuple[str, ...]) -> Constraints:
    selector = tuple(entry for entry in own.selector if entry[0] not in keys)
    terms = tuple(
        SelectorTerm(tuple(c for c in t.expressions if c.key not in keys), t.fields) for t in own.terms
    )
    anywhere = any(term.empty and not original.empty for term, original in zip(terms, own.terms, strict=True))
    return Constraints(selector, () if anywhere else terms)
