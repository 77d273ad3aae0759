"""A requirement over many nodes at once, as operations on sets of nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from compatgate.matching.columns import Columns
from compatgate.matching.features import Features
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.matching.rules import set_holds
from compatgate.matching.templating import CostlyRuns, Renderer
from compatgate.matching.terms import term_holds
from compatgate.spec.model import MATCHED, CompatibilitySet, Term


def features_read(sets: Iterable[CompatibilitySet]) -> frozenset[str]:
    return frozenset(term.feature for each in sets for rule in each.rules for term in rule.all_terms())


def features_needed(requirement: Requirement) -> frozenset[str]:
    """Those read by the sets that count under its tags, on any platform."""
    specs = filter(None, requirement.specs.values())
    return features_read(each for spec in specs for each in spec.chosen(requirement.tags))


def score_node(
    requirement: Requirement, platform: str, features: Features | None, runs: CostlyRuns
) -> int | None:
    """`judge` without the words: the node's weight, or None if it is not compatible."""
    key = ANY_PLATFORM if ANY_PLATFORM in requirement.specs else platform
    if key not in requirement.specs:
        return None
    if (spec := requirement.specs[key]) is None:
        return 0
    if features is None:
        return None
    renderer = Renderer(runs)
    sets = spec.chosen(requirement.tags)
    return max((each.weight for each in sets if set_holds(each, features, renderer)), default=None)


def score_fleet(
    requirement: Requirement, fleet: Columns, runs: CostlyRuns, checkpoint: Callable[[], None]
) -> dict[int, int]:
    """The compatible nodes, by score. `checkpoint` is called between steps, and may raise to give up."""
    selector, by_weight = _Selector(fleet, runs, checkpoint), dict[int, int]()
    for platform, spec in requirement.specs.items():
        nodes = fleet.everyone if platform == ANY_PLATFORM else fleet.platforms.get(platform, 0)
        met = selector.sets(spec.chosen(requirement.tags), nodes & fleet.described) if spec else [(0, nodes)]
        for weight, meeting in met:
            by_weight[weight] = by_weight.get(weight, 0) | meeting
    scores, scored = {}, 0
    for weight in sorted(by_weight, reverse=True):
        if nodes := by_weight[weight] & ~scored:
            scores[weight] = nodes
            scored |= nodes
    return scores


@dataclass(slots=True)
class _Known:
    """A term's result on the nodes that it has been asked about."""

    asked: int = 0
    holds: int = 0


class _Selector:
    def __init__(self, fleet: Columns, runs: CostlyRuns, checkpoint: Callable[[], None]) -> None:
        self._checkpoint = checkpoint
        self._runs = runs
        self._fleet = fleet
        self._known: dict[Term, _Known] = {}

    def sets(self, sets: Sequence[CompatibilitySet], nodes: int) -> Iterator[tuple[int, int]]:
        """Weights, each with nodes that meet a set of that weight."""
        templated = []
        for each in sets:
            if any(rule.template for rule in each.rules):
                templated.append(each)
            elif any(term.feature == MATCHED for rule in each.rules for term in rule.all_terms()):
                yield from self._in_order([each], nodes)
            else:
                yield each.weight, self._set(each, nodes)
        # A node's templates draw on one budget, so their sets run together.
        if templated:
            yield from self._in_order(templated, nodes)

    def _in_order(self, sets: Sequence[CompatibilitySet], nodes: int) -> Iterator[tuple[int, int]]:
        for member, alike in self._fleet.alike(nodes, features_read(sets)):
            self._checkpoint()
            renderer = Renderer(self._runs)
            for each in sets:
                if member.features is not None and set_holds(each, member.features, renderer):
                    yield each.weight, alike

    def _set(self, candidate: CompatibilitySet, nodes: int) -> int:
        for rule in candidate.rules:
            nodes = self._all(rule.terms, nodes)
            if rule.branches:
                undecided = nodes
                for branch in rule.branches:
                    undecided ^= self._all(branch, undecided)
                nodes ^= undecided
        return nodes

    def _all(self, terms: Iterable[Term], nodes: int) -> int:
        for term in terms:
            known = self._known.setdefault(term, _Known())
            if unknown := nodes & ~known.asked:
                for group in self._fleet.groups(term.feature):
                    if group.nodes & unknown:
                        self._checkpoint()
                        known.asked |= group.nodes
                        if term_holds(term, group.feature.decode()):
                            known.holds |= group.nodes
                known.asked |= unknown
            nodes &= known.holds
        return nodes
