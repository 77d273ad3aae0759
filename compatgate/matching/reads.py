"""What of a node some rules look at. Nodes that agree on that get the same verdict."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from compatgate.matching.facts import NODE_LABEL, NodeFacts
from compatgate.matching.features import LOCAL_LABEL
from compatgate.names import is_our_label
from compatgate.spec.model import CompatibilitySet, Term


@dataclass(frozen=True, slots=True)
class Reads:
    features: frozenset[str]
    keys: Mapping[str, tuple[str, ...]]
    """For a feature of labels that is read only by key, those keys. Labels churn, and differ by node."""

    @classmethod
    def of(cls, sets: Iterable[CompatibilitySet]) -> "Reads":
        terms = [term for each in sets for rule in each.rules for term in rule.all_terms()]
        features, keys = frozenset(term.feature for term in terms), {}
        for feature in features & {NODE_LABEL, LOCAL_LABEL}:
            if (named := _keys([term for term in terms if term.feature == feature])) is not None:
                keys[feature] = named
        return cls(features, keys)

    def seen(self, facts: NodeFacts) -> Hashable:
        return facts.platform, facts.features is None, *(self.value(name, facts) for name in self.features)

    def value(self, feature: str, facts: NodeFacts) -> Hashable:
        keys = self.keys.get(feature)
        if feature == NODE_LABEL:
            if (labels := facts.labels) is None:
                return None
            if keys is None:
                return tuple([entry for entry in labels.items() if not is_our_label(entry[0])])
            return tuple(map(labels.get, keys))
        held = None if keys is None else facts.elements(feature)
        if held and held.attributes is not None and not held.flags and not held.instances:
            return held.flags is None, *map(held.attributes.get, keys or ())
        return facts.feature(feature)


def _keys(terms: list[Term]) -> tuple[str, ...] | None:
    if any(term.name is not None for term in terms):
        return None
    named = {key for term in terms for key, _ in term.expressions or ()}
    return tuple(key for key in named if terms[0].feature != NODE_LABEL or not is_our_label(key))
