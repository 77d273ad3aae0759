"""Nodes with their features and taints, and which requirements they meet."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, TypeVar

from compatgate.fleet.node_features import Description, FeatureReport
from compatgate.matching.features import Features
from compatgate.matching.index import Match, NodeIndex
from compatgate.matching.requirement import Requirement
from compatgate.matching.selection import features_needed
from compatgate.objects import Key
from compatgate.placement.nodes import Node, Taint
from compatgate.spec.model import MATCHED

T = TypeVar("T")

_MOST_REMEMBERED = 128


class _TooCostly(Exception):
    pass


@dataclass(frozen=True, slots=True)
class NodeChange:
    name: str
    old: Node | None
    new: Node | None
    old_features: Features | None
    features: Features | None
    requirements: Set[str]
    """The keys of those for which the node's score changed."""
    new_taints: tuple[Taint, ...]
    """Those that no node had before."""

    @property
    def relabelled(self) -> bool:
        return (self.old.labels if self.old else None) != (self.new.labels if self.new else None)


class NodeTable:
    """Not thread-safe: `Fleet` guards it."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._taints: dict[str, dict[Taint, set[str]]] = {}
        self._descriptions: dict[str, Description] = {}
        self._index = NodeIndex()
        self._asked: dict[str, float] = {}
        self._too_costly: set[str] = set()
        self._remembered: dict[Hashable, Any] = {}

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self._nodes

    @property
    def taints(self) -> Mapping[str, Mapping[Taint, Set[str]]]:
        return self._taints

    def features(self, name: str) -> Features | None:
        return self._index.features(name)

    def affords(self, requirement: Requirement, cpu_seconds: float) -> bool:
        """A spec's limits bound its cost on one node. This bounds it on all, which every other pod waits for.

        A refusal stands until the requirement is forgotten.
        """
        deadline = time.thread_time() + cpu_seconds

        def checkpoint() -> None:
            if time.thread_time() > deadline:
                raise _TooCostly

        if self._ask(requirement).key not in self._too_costly:
            try:
                self._index.prepare(requirement, checkpoint)
            except _TooCostly:
                self._too_costly.add(requirement.key)
        return requirement.key not in self._too_costly

    def match(self, requirement: Requirement) -> Match:
        return self._index.match(self._ask(requirement))

    def score(self, requirement: Requirement, name: str) -> int | None:
        return self._index.score(self._ask(requirement), name)

    def causes(self, requirement: Requirement, among: Set[str] | None = None) -> list[str]:
        return self._index.causes(self._ask(requirement), among)

    def in_doubt(self, requirement: Requirement, name: str) -> bool:
        """Whether the node could be failing `requirement` only because a NodeFeature is missing."""
        if self.features(name) is None:
            return True
        return self._descriptions[name].may_be_missing(features_needed(requirement) - {MATCHED})

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Share a result between like pods, until any node changes."""
        if key not in self._remembered:
            value = compute()
            if len(self._remembered) >= _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = value
        result: T = self._remembered[key]
        return result

    def forget_idle(self, seconds: float, keep: Set[str]) -> None:
        """Every requirement in the index is judged again whenever a node changes, so unused ones must go."""
        cutoff = time.monotonic() - seconds
        for key in [key for key, at in self._asked.items() if at < cutoff and key not in keep]:
            del self._asked[key]
            self._too_costly.discard(key)
            self._index.forget(key)
            self._remembered.clear()

    def set_node(self, name: str, new: Node | None) -> Iterator[NodeChange]:
        old = self._nodes.get(name)
        if old and new and old.uid != new.uid:
            yield from self.set_node(name, None)
            old = None
        description = self._descriptions.get(name)
        if new is None:
            self._nodes.pop(name, None)
            if description:
                description.node_left()
        else:
            self._nodes[new.name] = new
            if description and old is None:
                description.node_joined(new.uid)
        yield from self._publish(name, old, self.features(name) if old else self._merged(name))

    def set_report(
        self, key: Key, old: FeatureReport | None, new: FeatureReport | None
    ) -> Iterator[NodeChange]:
        if old and new and old.node != new.node:
            yield from self.set_report(key, old, None)
        if (report := new or old) is None:
            return
        node = self._nodes.get(report.node)
        description = self._descriptions.setdefault(report.node, Description())
        if new:
            description.put(key, new, node.uid if node else None)
        else:
            description.remove(key, node.uid if node else None)
        yield from self._publish(report.node, node, description.merged())

    def _ask(self, requirement: Requirement) -> Requirement:
        self._asked[requirement.key] = time.monotonic()
        return requirement

    def _merged(self, name: str) -> Features | None:
        description = self._descriptions.get(name)
        return description.merged() if description else None

    def _publish(self, name: str, old: Node | None, features: Features | None) -> Iterator[NodeChange]:
        if not self._descriptions.get(name):
            self._descriptions.pop(name, None)
        new, before = self._nodes.get(name), self.features(name)
        if old == new and (new is None or before == features):
            return
        changed = self._index.put(name, new.platform, features) if new else self._index.remove(name)
        self._remembered.clear()
        yield NodeChange(name, old, new, before, self.features(name), changed, self._retaint(name, old, new))

    def _retaint(self, name: str, old: Node | None, new: Node | None) -> tuple[Taint, ...]:
        had, has = set(old.taints if old else ()), set(new.taints if new else ())
        for taint in had - has:
            of_key = self._taints[taint.key]
            of_key[taint].remove(name)
            if not of_key[taint]:
                del of_key[taint]
            if not of_key:
                del self._taints[taint.key]
        unseen = tuple(taint for taint in has - had if taint not in self._taints.get(taint.key, ()))
        for taint in has - had:
            self._taints.setdefault(taint.key, {}).setdefault(taint, set()).add(name)
        return unseen
