"""Workloads against kinds of node. Nodes that all those workloads fare alike on are of one kind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final

from compatgate.operations.audit.assessment import Assessment
from compatgate.placement.nodes import Node

FITS: Final = "fits"
FAILS: Final = "fails"
CRASHED: Final = "crashed"
UNKNOWN: Final = "?"
UNUSED: Final = "-"
_NAMING_LABELS: Final = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "node.kubernetes.io/instance-type",
)


@dataclass(frozen=True, slots=True)
class GridColumn:
    nodes: list[str]
    platform: str
    known_as: list[str]
    """The nodes' pools or instance types, or else their names."""
    cells: tuple[str, ...]
    misplaced: list[int]
    """How many pods of each workload are misplaced on these nodes, in the order of `cells`."""


def kinds_of_node(rows: Sequence[Assessment], nodes: Iterable[Node]) -> list[GridColumn]:
    """Group the nodes on which every workload fares alike.

    Groups with misplaced pods come first, and then the largest.
    """
    # Many workloads fare alike, and one of them is enough to tell the nodes apart.
    distinct = list({(row.nodes, row.certain, row.crashed_on): row for row in rows}.values())
    alike: defaultdict[tuple[str, tuple[str, ...]], list[Node]] = defaultdict(list)
    for node in nodes:
        alike[node.platform, tuple(_cell(row, node.name) for row in distinct)].append(node)
    kinds = []
    for (platform, _), members in alike.items():
        names = {node.name for node in members}
        cells = tuple(_cell(row, members[0].name) for row in rows)
        misplaced = [sum(pods for name, pods in row.misplaced.items() if name in names) for row in rows]
        kinds.append(GridColumn(sorted(names), platform, _known_as(members), cells, misplaced))
    return sorted(kinds, key=lambda kind: (not any(kind.misplaced), -len(kind.nodes), kind.nodes))


def as_one(kinds: Sequence[GridColumn]) -> GridColumn:
    """Join several kinds of node into one column, in which each workload has its worst cell."""
    worst_first = (FAILS, CRASHED, UNKNOWN, FITS, UNUSED)
    cells = zip(*(kind.cells for kind in kinds), strict=True)
    misplaced = zip(*(kind.misplaced for kind in kinds), strict=True)
    return GridColumn(
        nodes=sorted(name for kind in kinds for name in kind.nodes),
        platform=", ".join(sorted({kind.platform for kind in kinds})),
        known_as=[f"{len(kinds):,} other kinds"],
        cells=tuple(min(words, key=worst_first.index) for words in cells),
        misplaced=list(map(sum, misplaced)),
    )


def _known_as(nodes: Sequence[Node]) -> list[str]:
    for label in _NAMING_LABELS:
        if all(label in node.labels for node in nodes):
            return sorted({node.labels[label] for node in nodes})
    return sorted(node.name for node in nodes)


def _cell(row: Assessment, node: str) -> str:
    if node in row.nodes.fail:
        return FAILS
    if node in row.crashed_on:
        return CRASHED
    if node in row.nodes.fit:
        return FITS if row.certain else UNKNOWN
    return UNKNOWN if node in row.nodes.unknown else UNUSED
