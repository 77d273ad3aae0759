"""Platforms as affinity, on the two labels that every node has and every autoscaler knows."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from compatgate.names import ARCH_LABEL, OS_LABEL
from compatgate.objects import Json
from compatgate.placement.affinity import Narrowing, in_every_term, joined
from compatgate.placement.constraints import Clause, Constraints


class _PlatformGroup(NamedTuple):
    """Every one of these systems, on every one of these architectures: what one term can say."""

    systems: Set[str]
    architectures: Set[str]


def by_platform(own: Constraints, platforms: Set[str]) -> tuple[Json, ...] | None:
    """Return a `Narrowing.required` that keeps a pod to platforms such as `linux/amd64`.

    None if `own` rules them all out. What a term already implies is not said again, so a second pass adds
    nothing.
    """
    selector = tuple(Clause(key, "In", frozenset([value])) for key, value in own.selector)
    if not own.terms:
        possible = _possible(selector, platforms)
        if not possible:
            return None
        alternatives = tuple(_addition(selector, group) for group in _groups(possible))
        return alternatives if all(alternatives) else ()

    usable = [term for term in own.terms if not term.empty]
    if not any(_possible(selector + term.expressions, platforms) for term in usable):
        return None
    return tuple({} if term.empty else _within(selector + term.expressions, platforms) for term in own.terms)


def with_platforms(own: Constraints, platforms: Set[str] | None, addition: Json) -> Narrowing | None:
    """Put `addition` in every term, and keep the pod to `platforms`. None if `own` rules them all out."""
    terms = () if platforms is None else by_platform(own, platforms)
    if terms is None:
        return None
    if not terms:
        return Narrowing(in_every_term(own, addition))
    additions = in_every_term(own, addition) if own.terms else [addition for _ in terms]
    return Narrowing(tuple(joined(term, added) for term, added in zip(terms, additions, strict=True)))


def without_platforms(written: Constraints, platforms: Iterable[str]) -> Constraints:
    """Return a pod's constraints without the clauses that `by_platform` adds for these platforms.

    A clause of the author's that says just the same goes too, since nothing tells the two apart.
    """
    added = set()
    for group in _groups(platforms):
        added.add(Clause(ARCH_LABEL, "In", frozenset(group.architectures)))
        added.add(Clause(OS_LABEL, "In", frozenset(group.systems)))
    return written.without_clauses(lambda clause: clause in added)


def _within(clauses: tuple[Clause, ...], platforms: Set[str]) -> Json:
    """Return what to add to one term. It can name only one set of architectures, and Linux's comes first."""
    return _addition(clauses, _groups(_possible(clauses, platforms) or platforms)[0])


def _possible(clauses: tuple[Clause, ...], platforms: Set[str]) -> set[str]:
    """Return the platforms that these clauses do not rule out."""
    possible = set()
    for platform in platforms:
        system, _, architecture = platform.partition("/")
        if _allows(clauses, OS_LABEL, system) and _allows(clauses, ARCH_LABEL, architecture):
            possible.add(platform)
    return possible


def _allows(clauses: tuple[Clause, ...], key: str, value: str) -> bool:
    return all(clause.holds(value) for clause in clauses if clause.key == key)


def _groups(platforms: Iterable[str]) -> list[_PlatformGroup]:
    """Group the systems that have the same architectures. Linux's group comes first."""
    by_system: dict[str, list[str]] = {}
    for platform in sorted(platforms, key=lambda name: (not name.startswith("linux/"), name)):
        system, _, architecture = platform.partition("/")
        by_system.setdefault(system, []).append(architecture)
    by_architectures: dict[frozenset[str], set[str]] = {}
    for system, architectures in by_system.items():
        by_architectures.setdefault(frozenset(architectures), set()).add(system)
    return [_PlatformGroup(systems, architectures) for architectures, systems in by_architectures.items()]


def _addition(clauses: tuple[Clause, ...], group: _PlatformGroup) -> Json:
    expressions = [
        {"key": key, "operator": "In", "values": sorted(values)}
        for key, values in ((ARCH_LABEL, group.architectures), (OS_LABEL, group.systems))
        if not _implied(clauses, key, values)
    ]
    return {"matchExpressions": expressions} if expressions else {}


def _implied(clauses: tuple[Clause, ...], key: str, values: Set[str]) -> bool:
    """Whether the clauses already keep a label to these values."""
    for clause in clauses:
        if clause.key == key and clause.operator == "In":
            return all(value in values for value in clause.values if _allows(clauses, key, value))
    return False
