"""A spec as a NodeFeatureGroup.

nfd-master puts a node in a group if any one of the group's rules matches, so each set becomes one rule.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any, Final

from compatgate.matching.checks import listing, show
from compatgate.matching.facts import FROM_LABELS
from compatgate.matching.reads import Reads
from compatgate.spec.errors import quoted
from compatgate.spec.model import MATCHED, CompatibilitySet, Expression, Op, Spec, Term

MAX_TERMS: Final = 5_000
"""A group with more would come near the size that the API server refuses."""


class NoEquivalentGroup(ValueError):
    """The message says why."""


def as_group(spec: Spec, name: str, tags: Iterable[str] = ()) -> dict[str, Any]:
    """The manifest of a group of the nodes that meet `spec`. A group has no weights.

    It leaves out nodes whose values NFD cannot compare, such as a kernel release with an underscore.
    """
    chosen = tuple(tags)
    if not (sets := spec.chosen(chosen)):
        raise NoEquivalentGroup(
            f"no set is tagged {listing(map(show, chosen), ' or ')}; "
            f"the spec's tags are {listing(map(show, spec.tags))}"
        )
    for each in sets:
        _refuse_vars(each)
    if unknown := sorted(Reads.of(sets).features & FROM_LABELS):
        raise NoEquivalentGroup(f"nfd-master does not know {' or '.join(unknown)}")
    if sum(map(_size, sets)) > MAX_TERMS:
        raise NoEquivalentGroup(
            f"a group's rule has one matchAny, and multiplying these out takes over {MAX_TERMS:,} terms"
        )
    return {
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeatureGroup",
        "metadata": {"name": name},
        "spec": {"featureGroupRules": [_rule(each, position) for position, each in enumerate(sets, 1)]},
    }


def _refuse_vars(candidate: CompatibilitySet) -> None:
    for rule in candidate.rules:
        if rule.template or any(term.feature == MATCHED for term in rule.all_terms()):
            raise NoEquivalentGroup(
                f"rule {quoted(rule.name)} {'has a varsTemplate' if rule.template else f'reads {MATCHED}'}, "
                "and nfd-master ORs a group's rules: a rule that sets vars would admit nodes by itself"
            )


def _size(candidate: CompatibilitySet) -> int:
    choices = [rule.branches for rule in candidate.rules if rule.branches]
    combinations = math.prod(map(len, choices))
    multiplied = sum(combinations // len(each) * sum(len(branch) or 1 for branch in each) for each in choices)
    return multiplied + sum(len(rule.terms) for rule in candidate.rules)


def _rule(candidate: CompatibilitySet, position: int) -> dict[str, Any]:
    made: dict[str, Any] = {"name": f"set {position}" + (f" ({candidate.tag})" if candidate.tag else "")}
    if required := [_term(term) for rule in candidate.rules for term in rule.terms]:
        made["matchFeatures"] = required
    if choices := [rule.branches for rule in candidate.rules if rule.branches]:
        made["matchAny"] = [
            {"matchFeatures": [_term(term) for branch in combination for term in branch]}
            for combination in itertools.product(*choices)
        ]
    return made


def _term(term: Term) -> dict[str, Any]:
    # NFD's CRD has no empty op. It is always true of an element, and of a name it says that one exists.
    made: dict[str, Any] = {"feature": term.feature}
    if term.expressions is not None:
        made["matchExpressions"] = {name: _expression(each) for name, each in term.expressions if each.op}
    if term.name is not None:
        made["matchName"] = _expression(term.name)
    return made


def _expression(expression: Expression) -> dict[str, Any]:
    made: dict[str, Any] = {"op": (expression.op or Op.EXISTS).value}
    if expression.values:
        made["value"] = list(expression.values)
    if expression.is_version:
        made["type"] = "version"
    return made
