"""A pod's `nodeSelector` and required node affinity, read as the scheduler reads them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from sys import intern
from typing import Final, NamedTuple

from compatgate.objects import Json
from compatgate.placement.nodes import Node
from compatgate.placement.pods import node_affinity
from compatgate.text import int64

REQUIRED: Final = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED: Final = "preferredDuringSchedulingIgnoredDuringExecution"
NAME_FIELD: Final = "metadata.name"

Shape = tuple[tuple[int, int], ...]
"""For each term, how many expressions and how many fields it has."""


class Clause(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def holds(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = int64(value), int64(min(self.values))
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False


class SelectorTerm(NamedTuple):
    expressions: tuple[Clause, ...]
    fields: tuple[Clause, ...]

    @property
    def empty(self) -> bool:
        return not self.expressions and not self.fields

    @property
    def pinned(self) -> str | None:
        """The one node that this term can match, if it names one."""
        for clause in self.fields:
            if clause.operator == "In" and len(clause.values) == 1:
                return min(clause.values)
        return None

    def matches(self, node: Node) -> bool:
        return (
            not self.empty
            and all(clause.holds(node.name) for clause in self.fields)
            and all(clause.holds(node.labels.get(clause.key)) for clause in self.expressions)
        )


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Constraints:
    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[SelectorTerm, ...] = ()

    def admits(self, node: Node) -> bool:
        if any(node.labels.get(key) != value for key, value in self.selector):
            return False
        return not self.terms or any(term.matches(node) for term in self.terms)

    @property
    def pinned(self) -> frozenset[str] | None:
        """The only nodes that can be admitted, if every term names one, as a DaemonSet's pods do."""
        names = [term.pinned for term in self.terms if not term.empty]
        return frozenset(filter(None, names)) if self.terms and all(names) else None

    @property
    def shape(self) -> Shape:
        return tuple((len(term.expressions), len(term.fields)) for term in self.terms)

    def cut_to(self, shape: Shape) -> "Constraints":
        """Return these constraints as they were when they had `shape`. Kubernetes lets them only grow."""
        terms = (
            SelectorTerm(term.expressions[:expressions], term.fields[:fields])
            for term, (expressions, fields) in zip(self.terms, shape, strict=False)
        )
        return Constraints(self.selector, tuple(terms))

    def without(self, keys: Collection[str]) -> "Constraints":
        """Return these constraints with all that they say of these label keys left out."""
        selector = tuple(entry for entry in self.selector if entry[0] not in keys)
        return Constraints(selector, self.terms).without_clauses(lambda clause: clause.key in keys)

    def without_clauses(self, is_dropped: Callable[[Clause], bool]) -> "Constraints":
        """Return these constraints with some of their terms' expressions left out. The selector stays."""
        terms = []
        for term in self.terms:
            remainder = SelectorTerm(tuple(filterfalse(is_dropped, term.expressions)), term.fields)
            if remainder.empty and not term.empty:
                # This term now admits every node, and terms are alternatives.
                return Constraints(self.selector, ())
            terms.append(remainder)
        return Constraints(self.selector, tuple(terms))


def required_terms(affinity: Json) -> list[Json]:
    return (affinity.get(REQUIRED) or {}).get("nodeSelectorTerms") or []


def constraints_of(pod: Json) -> Constraints:
    selector = tuple(sorted((pod["spec"].get("nodeSelector") or {}).items()))
    return Constraints(selector, tuple(map(read_term, required_terms(node_affinity(pod)))))


def read_term(term: Json) -> SelectorTerm:
    return SelectorTerm(_clauses(term.get("matchExpressions") or ()), _clauses(term.get("matchFields") or ()))


def _clauses(clauses: Sequence[Json]) -> tuple[Clause, ...]:
    return tuple(
        Clause(
            intern(clause.get("key") or ""),
            intern(clause.get("operator") or ""),
            frozenset(map(intern, clause.get("values") or ())),
        )
        for clause in clauses
    )
