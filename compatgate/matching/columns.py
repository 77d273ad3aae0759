"""Nodes grouped by the value of each feature.

A set of nodes is an integer with one bit per node, so a union or an intersection of 10,000 nodes is
one operation on 1.3 KB.
"""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Final

from compatgate.matching.features import Feature, Features

_DIGITS_TO_TRUTH: Final = bytes.maketrans(b"01", b"\0\1")


@dataclass(frozen=True, slots=True)
class Member:
    bit: int
    platform: str
    features: Features | None


@dataclass(slots=True)
class ValueGroup:
    feature: Feature
    nodes: int


@dataclass(slots=True)
class _Column:
    groups: dict[bytes, ValueGroup] = field(default_factory=dict)
    nodes: int = 0


class Columns:
    def __init__(self) -> None:
        self.nodes: dict[str, Member] = {}
        self.platforms: dict[str, int] = {}
        self.everyone = 0
        self.described = 0
        """The nodes that have a NodeFeature."""
        self._columns: dict[str, _Column] = {}
        self._names: list[str] = []
        self._free: list[int] = []

    def put(self, name: str, platform: str, features: Features | None) -> set[str]:
        """Returns the names of the features that changed."""
        old = self.nodes.get(name)
        bit = old.bit if old else self._allot(name)
        before, after = dict(old.features or {}) if old else {}, dict(features or {})
        changed = {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}
        for key in changed & before.keys():
            self._leave(key, before[key], bit)
        for key, feature in after.items():
            # Keeping the group's own object is what stores an equal feature once.
            after[key] = self._join(key, feature, bit) if key in changed else before[key]
        if old:
            self._leave_platform(old)
        self.platforms[platform] = self.platforms.get(platform, 0) | bit
        self.everyone |= bit
        self.described = self.described & ~bit if features is None else self.described | bit
        if features is not None and any(features[key] is not after[key] for key in after):
            features = Features(after)
        self.nodes[name] = Member(bit, platform, features)
        return changed

    def remove(self, name: str) -> None:
        node = self.nodes.pop(name)
        for key, feature in (node.features or {}).items():
            self._leave(key, feature, node.bit)
        self._leave_platform(node)
        self.everyone &= ~node.bit
        self.described &= ~node.bit
        slot = node.bit.bit_length() - 1
        self._names[slot] = ""
        heapq.heappush(self._free, slot)

    def groups(self, feature: str) -> Iterable[ValueGroup]:
        column = self._columns.get(feature)
        return column.groups.values() if column else ()

    def alike(self, nodes: int, features: Collection[str]) -> Iterator[tuple[Member, int]]:
        """Split `nodes` into classes that agree on all of `features`; give one member and the class."""
        columns = [(key, self._columns[key]) for key in features if key in self._columns]
        while nodes:
            member = self.nodes[self._names[nodes.bit_length() - 1]]
            same = nodes
            for key, column in columns:
                feature = member.features.get(key) if member.features else None
                same &= column.groups[feature.encoded].nodes if feature else ~column.nodes
            yield member, same
            nodes ^= same

    def names(self, nodes: int) -> frozenset[str]:
        return frozenset(compress(self._names, f"{nodes:b}".encode()[::-1].translate(_DIGITS_TO_TRUTH)))

    def named(self, names: Collection[str]) -> int:
        return int("0" + "".join(["1" if name in names else "0" for name in reversed(self._names)]), 2)

    def _allot(self, name: str) -> int:
        if self._free:
            slot = heapq.heappop(self._free)
            self._names[slot] = name
            return 1 << slot
        self._names.append(name)
        return 1 << (len(self._names) - 1)

    def _join(self, key: str, feature: Feature, bit: int) -> Feature:
        if (column := self._columns.get(key)) is None:
            column = self._columns[key] = _Column()
        column.nodes |= bit
        if group := column.groups.get(feature.encoded):
            group.nodes |= bit
            # Shared features are few and include the large ones, so no spec should wait for their decoding.
            group.feature.decode()
            return group.feature
        column.groups[feature.encoded] = ValueGroup(feature, bit)
        return feature

    def _leave(self, key: str, feature: Feature, bit: int) -> None:
        column = self._columns[key]
        group = column.groups[feature.encoded]
        group.nodes ^= bit
        column.nodes ^= bit
        if not group.nodes:
            del column.groups[feature.encoded]
        if not column.nodes:
            del self._columns[key]

    def _leave_platform(self, node: Member) -> None:
        self.platforms[node.platform] ^= node.bit
        if not self.platforms[node.platform]:
            del self.platforms[node.platform]
