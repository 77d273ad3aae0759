"""The forms in which a set of nodes is written as affinity."""

from collections.abc import Iterable, Mapping, Set
from enum import StrEnum
from typing import Final

from compatgate.names import HOSTNAME_LABEL, NODE_LABEL_PREFIX
from compatgate.objects import Json
from compatgate.placement.affinity import Narrowing, in_every_term, labelled, named, not_named
from compatgate.placement.constraints import Constraints, SelectorTerm
from compatgate.placement.nodes import Node
from compatgate.placement.weights import Scores, scaled, span

MOST_NAMES: Final = 100
"""Beyond this many nodes, a term for each costs the scheduler too much."""


class Form(StrEnum):
    NAMES = "Names"
    NODE_LABEL = "NodeLabel"
    POOLS = "Pools"
    EXTENDER = "Extender"


def by_names(own: Constraints, nodes: Mapping[str, Node], eligible: Set[str], scores: Scores) -> Narrowing:
    """Admit `eligible`, the compatible nodes that `own` admits, of which there is at least one."""
    weights = scaled(scores)
    preferred = (
        {"weight": weight, "preference": term}
        for score, weight in weights.items()
        for term in _terms_for(scores[score], nodes)
    )
    required: list[Json]
    if own.pinned == eligible:
        required = []
    elif own.terms:
        required = _appended(own, nodes, eligible)
    elif len(eligible) <= MOST_NAMES:
        required = [_alone(nodes[name]) for name in sorted(eligible)]
    else:
        required = _terms_for(eligible, nodes)
    return Narrowing(tuple(required), tuple(preferred))


def label_term(keys: Iterable[str], misleading: Set[str]) -> Json:
    """Matches the nodes with all these requirements' labels, but for those that carry one undeservedly."""
    exists = [{"key": NODE_LABEL_PREFIX + key, "operator": "Exists"} for key in keys]
    return {"matchExpressions": exists} | not_named(misleading)


def label_preferences(scores: Mapping[str, Scores]) -> tuple[Json, ...]:
    """`scores` is by requirement key. A label's value is the node's score, so these stay small too."""
    spread = sum(map(span, scores.values()))
    return tuple(
        {"weight": weight, "preference": labelled(NODE_LABEL_PREFIX + key, [label_value(score)])}
        for key, image in scores.items()
        for score, weight in scaled(image, spread).items()
    )


def all_but(nodes: Mapping[str, Node], failing: Set[str]) -> Json:
    """Matches every other node, present or future."""
    others = {node.hostname for name, node in nodes.items() if name not in failing}
    hostnames = {name: h for name in failing if (h := nodes[name].hostname) is not None and h not in others}
    by_hostname = labelled(HOSTNAME_LABEL, set(hostnames.values()), "NotIn") if hostnames else {}
    return by_hostname | not_named(failing - hostnames.keys())


def by_pools(own: Constraints, label: str, scores: Mapping[str, int]) -> Narrowing:
    """`scores` has each compatible pool's."""
    preferred = (
        {"weight": weight, "preference": labelled(label, (p for p, s in scores.items() if s == score))}
        for score, weight in scaled(set(scores.values())).items()
    )
    return Narrowing(in_every_term(own, labelled(label, scores)), tuple(preferred))


def label_value(score: int) -> str:
    """A label's value cannot begin with a minus sign."""
    return str(score).replace("-", "minus")


def hashes_in(labels: Iterable[str]) -> set[str]:
    """The requirement keys in those of these label names that are ours."""
    return {label.removeprefix(NODE_LABEL_PREFIX) for label in labels if label.startswith(NODE_LABEL_PREFIX)}


def _alone(node: Node) -> Json:
    """Karpenter reads only a running pod's expressions, and would take a name alone for no constraint."""
    if node.hostname is None:
        return named(node.name) | {"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "DoesNotExist"}]}
    return named(node.name) | labelled(HOSTNAME_LABEL, [node.hostname])


def _terms_for(names: Set[str], nodes: Mapping[str, Node]) -> list[Json]:
    """Terms that together match exactly these nodes: one by hostname, and one for each that has none."""
    unlabelled = [_alone(nodes[name]) for name in sorted(n for n in names if nodes[n].hostname is None)]
    return [*filter(None, [_by_hostname(names, nodes)]), *unlabelled]


def _by_hostname(names: Set[str], nodes: Mapping[str, Node]) -> Json:
    hostnames = {hostname for name in names if (hostname := nodes[name].hostname) is not None}
    if not hostnames:
        return {}
    namesakes = (name for name in nodes.keys() - names if nodes[name].hostname in hostnames)
    return labelled(HOSTNAME_LABEL, hostnames) | not_named(namesakes)


def _appended(own: Constraints, nodes: Mapping[str, Node], eligible: Set[str]) -> list[Json]:
    """No term may be added, so a node with no hostname label can be admitted only as a term's sole node."""
    by_hostname = _by_hostname(eligible, nodes)
    unlabelled = sorted(name for name in eligible if nodes[name].hostname is None)

    def matched(term: SelectorTerm, names: Iterable[str]) -> Iterable[str]:
        return (name for name in names if term.matches(nodes[name]))

    def addition(term: SelectorTerm) -> Json:
        if term.empty or term.pinned in eligible:
            return {}
        sole = min(matched(term, unlabelled), default=None)
        if sole and all(nodes[name].hostname is None for name in matched(term, eligible)):
            return _alone(nodes[sole])
        return by_hostname or _alone(nodes[min(eligible)])

    return [addition(term) for term in own.terms]
