"""Which nodes meet which requirements, kept current as nodes change."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from types import MappingProxyType

from compatgate.matching.columns import Columns
from compatgate.matching.evaluate import Judge
from compatgate.matching.features import Features
from compatgate.matching.requirement import Requirement
from compatgate.matching.selection import features_needed, score_fleet, score_node
from compatgate.matching.templating import CostlyRuns
from compatgate.matching.verdict import Cause, count_causes


@dataclass(frozen=True, slots=True)
class Match:
    nodes: frozenset[str]
    scores: Mapping[int, frozenset[str]]
    """The same nodes, by the highest weight among the sets that they meet."""


@dataclass(slots=True)
class _Entry:
    requirement: Requirement
    reads: frozenset[str]
    scores: dict[int, int]
    runs: CostlyRuns
    snapshot: Match | None = None
    causes: dict[Cause, int] = field(default_factory=dict)
    explained: int = 0
    """The nodes whose bits in `causes` are current. Wording is costly, so it waits until it is asked for."""

    def score(self, bit: int) -> int | None:
        return next((score for score, nodes in self.scores.items() if nodes & bit), None)

    def rescore(self, bit: int, score: int | None) -> bool:
        self.explained &= ~bit
        if (before := self.score(bit)) == score:
            return False
        if before is not None:
            self.scores[before] ^= bit
            if not self.scores[before]:
                del self.scores[before]
        if score is not None:
            self.scores[score] = self.scores.get(score, 0) | bit
        self.snapshot = None
        return True


class NodeIndex:
    """Gives the answers that `judge` would, node by node. Not thread-safe.

    A requirement is cached from the first `match`, `score` or `causes` for it until `forget`.
    """

    def __init__(self) -> None:
        self._fleet = Columns()
        self._entries: dict[str, _Entry] = {}

    def __len__(self) -> int:
        return len(self._fleet.nodes)

    def __contains__(self, name: object) -> bool:
        return name in self._fleet.nodes

    def features(self, name: str) -> Features | None:
        node = self._fleet.nodes.get(name)
        return node.features if node else None

    def platform(self, name: str) -> str:
        node = self._fleet.nodes.get(name)
        return node.platform if node else ""

    def put(self, name: str, platform: str, features: Features | None) -> set[str]:
        """Add or change a node. Returns the keys of cached requirements for which its score changed."""
        old = self._fleet.nodes.get(name)
        changed = self._fleet.put(name, platform, features)
        node = self._fleet.nodes[name]
        affects_all = not old or old.platform != platform or (old.features is None) != (features is None)
        return {
            key
            for key, entry in self._entries.items()
            if (affects_all or not changed.isdisjoint(entry.reads))
            and entry.rescore(node.bit, score_node(entry.requirement, platform, node.features, entry.runs))
        }

    def remove(self, name: str) -> set[str]:
        """Returns the keys of the cached requirements that the node met."""
        if (node := self._fleet.nodes.get(name)) is None:
            return set()
        self._fleet.remove(name)
        return {key for key, entry in self._entries.items() if entry.rescore(node.bit, None)}

    def prepare(self, requirement: Requirement, checkpoint: Callable[[], None]) -> None:
        """Cache the requirement, unless `checkpoint`, which is called between steps, raises."""
        self._entry(requirement, checkpoint)

    def match(self, requirement: Requirement) -> Match:
        entry = self._entry(requirement)
        if entry.snapshot is None:
            scores = {score: self._fleet.names(nodes) for score, nodes in entry.scores.items()}
            groups = list(scores.values())
            nodes = groups[0] if len(groups) == 1 else frozenset[str]().union(*groups)
            entry.snapshot = Match(nodes, MappingProxyType(scores))
        return entry.snapshot

    def score(self, requirement: Requirement, name: str) -> int | None:
        """None if the node is not compatible, or not known."""
        entry, node = self._entry(requirement), self._fleet.nodes.get(name)
        return entry.score(node.bit) if node else None

    def causes(self, requirement: Requirement, among: Set[str] | None = None) -> list[str]:
        """Why nodes are not compatible, largest count first. A node counts once, for its first reason."""
        entry, fleet = self._entry(requirement), self._fleet
        failing = fleet.everyone if among is None else fleet.everyone & fleet.named(among)
        for nodes in entry.scores.values():
            failing &= ~nodes
        if unexplained := failing & ~entry.explained:
            self._explain(entry, unexplained)
        return count_causes({cause: (nodes & failing).bit_count() for cause, nodes in entry.causes.items()})

    def forget(self, key: str) -> None:
        self._entries.pop(key, None)

    def _entry(self, requirement: Requirement, checkpoint: Callable[[], None] = lambda: None) -> _Entry:
        if (entry := self._entries.get(requirement.key)) is None:
            reads = features_needed(requirement)
            runs: CostlyRuns = {}
            entry = _Entry(requirement, reads, score_fleet(requirement, self._fleet, runs, checkpoint), runs)
            self._entries[requirement.key] = entry
        return entry

    def _explain(self, entry: _Entry, nodes: int) -> None:
        fleet, judge = self._fleet, Judge(entry.requirement, entry.runs)
        causes = {cause: kept for cause, held in entry.causes.items() if (kept := held & entry.explained)}
        for on_platform in fleet.platforms.values():
            for part in (fleet.described, ~fleet.described):
                for member, alike in fleet.alike(nodes & on_platform & part, entry.reads):
                    cause = judge.verdict(member.platform, member.features).reasons[0].cause
                    causes[cause] = causes.get(cause, 0) | alike
        entry.causes = causes
        entry.explained |= nodes
