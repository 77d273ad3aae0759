"""What a pool's nodes were like, kept for when it has none."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final, NamedTuple

from compatgate.matching.features import Features
from compatgate.names import HOSTNAME_LABEL, NODE_LABEL_PREFIX
from compatgate.placement.nodes import Node

# These differ on every node, so they say nothing about the next one.
_PER_NODE: Final = ("system.name", "network.virtual")


class PoolKey(NamedTuple):
    label: str
    name: str

    def __str__(self) -> str:
        return f"{self.label}={self.name}"


@dataclass(frozen=True, slots=True)
class Sample:
    """One kind of node that a pool has had."""

    platform: str
    labels: frozenset[tuple[str, str]]
    features: Features

    @classmethod
    def of(cls, node: Node, features: Features) -> "Sample":
        labels = (
            (key, value)
            for key, value in node.labels.items()
            if key != HOSTNAME_LABEL and not key.startswith(NODE_LABEL_PREFIX)
        )
        lasting = Features({name: feature for name, feature in features.items() if name not in _PER_NODE})
        return cls(node.platform, frozenset(labels), lasting)

    def as_node(self) -> Node:
        return Node("", dict(self.labels), platform=self.platform)


def condense(samples: Iterable[Sample]) -> frozenset[Sample]:
    """One for each kind of machine, with the labels that all of that kind share."""
    kinds: dict[tuple[str, Features], frozenset[tuple[str, str]]] = {}
    for sample in samples:
        kind = sample.platform, sample.features
        kinds[kind] = kinds.get(kind, sample.labels) & sample.labels
    return frozenset(Sample(platform, labels, features) for (platform, features), labels in kinds.items())


@dataclass(frozen=True, slots=True)
class PoolRecord:
    pool: PoolKey
    samples: frozenset[Sample]
    last_seen: float
