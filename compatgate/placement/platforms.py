"""Platforms as affinity, on the two labels that every node has and every autoscaler knows."""

from collections.abc import Iterable, Set

from compatgate.names import ARCH_LABEL, OS_LABEL
from compatgate.objects import Json
from compatgate.placement.constraints import Clause, Constraints


def by_platform(own: Constraints, platforms: Set[str]) -> tuple[Json, ...] | None:
    """A `Narrowing.required` that keeps to these, such as `linux/amd64`. None if `own` rules them all out.

    What a term already implies is not said again, so a second pass adds nothing.
    """
    selector = tuple(Clause(key, "In", frozenset([value])) for key, value in own.selector)
    terms = [selector + term.expressions for term in own.terms if not term.empty] if own.terms else [selector]
    if not any(_possible(clauses, platforms) for clauses in terms):
        return None
    if not own.terms:
        alternatives = [_addition(selector, *each) for each in _products(_possible(selector, platforms))]
        return tuple(alternatives) if all(alternatives) else ()
    return tuple({} if term.empty else within(selector + term.expressions, platforms) for term in own.terms)


def within(clauses: tuple[Clause, ...], platforms: Set[str]) -> Json:
    """The same for one term, which can name only one set of architectures. Linux's comes first."""
    return _addition(clauses, *_products(_possible(clauses, platforms) or platforms)[0])


def _possible(clauses: tuple[Clause, ...], platforms: Set[str]) -> set[str]:
    def holds(key: str, value: str) -> bool:
        return all(clause.holds(value) for clause in clauses if clause.key == key)

    return {
        p
        for p in platforms
        if holds(OS_LABEL, p.partition("/")[0]) and holds(ARCH_LABEL, p.partition("/")[2])
    }


def _products(platforms: Iterable[str]) -> list[tuple[list[str], tuple[str, ...]]]:
    """Systems that have the same architectures, with those."""
    by_system: dict[str, tuple[str, ...]] = {}
    for platform in sorted(platforms, key=lambda each: (not each.startswith("linux/"), each)):
        system, _, architecture = platform.partition("/")
        by_system[system] = (*by_system.get(system, ()), architecture)
    return [
        ([s for s in by_system if by_system[s] == each], each) for each in dict.fromkeys(by_system.values())
    ]


def _addition(clauses: tuple[Clause, ...], systems: Iterable[str], architectures: Iterable[str]) -> Json:
    expressions = [
        {"key": key, "operator": "In", "values": sorted(values)}
        for key, values in ((ARCH_LABEL, set(architectures)), (OS_LABEL, set(systems)))
        if not _implied(clauses, key, values)
    ]
    return {"matchExpressions": expressions} if expressions else {}


def _implied(clauses: tuple[Clause, ...], key: str, values: Set[str]) -> bool:
    about = [clause for clause in clauses if clause.key == key]
    listed = next((clause.values for clause in about if clause.operator == "In"), None)
    return listed is not None and all(v in values or not all(c.holds(v) for c in about) for v in listed)
