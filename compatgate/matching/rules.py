"""One set's rules on one node, in order, with the vars that they pass on."""

from collections.abc import Iterable

from compatgate.matching.facts import GPU_NVIDIA, NodeFacts
from compatgate.matching.features import Elements
from compatgate.matching.templating import Renderer, TemplateFault
from compatgate.matching.terms import term_holds
from compatgate.spec.model import MATCHED, CompatibilitySet, Rule, Term


def answerable(term: Term, elements: Elements | None) -> bool:
    """Whether the node says anything either way. Every GPU has all three versions, published or not."""
    if elements is None or term.feature != GPU_NVIDIA:
        return elements is not None
    return all(name in (elements.attributes or ()) for name, _ in term.expressions or ())


def term_passes(term: Term, elements: Elements | None, inferred: bool) -> bool:
    return (inferred and not answerable(term, elements)) or term_holds(term, elements)


class Scope:
    """What the next rule of a set sees: the node's features, and the vars so far in `rule.matched`."""

    def __init__(self, facts: NodeFacts, renderer: Renderer, inferred: bool) -> None:
        self._facts = facts
        self._renderer = renderer
        self._inferred = inferred
        self._vars: dict[str, str] | None = None
        self._vars_unknown = False

    def elements(self, feature: str) -> Elements | None:
        published = self._facts.elements(feature)
        if feature != MATCHED or self._vars is None:
            return published
        if self._vars_unknown:
            return None
        if published is None:
            return Elements(attributes=self._vars)
        return Elements(published.flags, {**(published.attributes or {}), **self._vars}, published.instances)

    def run(self, rule: Rule) -> bool:
        """Whether `rule` matches. If it does, later rules see its vars. Raises `TemplateFault`."""
        made: dict[str, str] = {}
        guessing = self._guessing(rule)
        try:
            matched = self._hold(rule.terms) and (not rule.branches or any(map(self._hold, rule.branches)))
            if matched and not guessing:
                made = self._expand(rule) | dict(rule.vars)
            return matched
        except TemplateFault:
            if not self._inferred:
                raise
            guessing = True
            return True
        finally:
            # `rule.matched` exists from the second rule on, whatever came of the first.
            self._vars = self._vars or {}
            self._vars |= made
            self._vars_unknown |= guessing

    def _guessing(self, rule: Rule) -> bool:
        """Whether the rule's vars hang on something unknown. A later rule must not read that as "unset"."""
        if not (self._inferred or self._facts.features is None) or not (rule.vars or rule.template):
            return False
        return not all(answerable(term, self.elements(term.feature)) for term in rule.all_terms())

    def _hold(self, terms: Iterable[Term]) -> bool:
        return all(term_passes(term, self.elements(term.feature), self._inferred) for term in terms)

    def _expand(self, rule: Rule) -> dict[str, str]:
        made: dict[str, str] = {}
        if rule.template is not None:
            for terms in [*filter(self._hold, rule.branches), *([rule.terms] if rule.terms else [])]:
                matched = [(term, self.elements(term.feature) or Elements()) for term in terms]
                made |= self._renderer.vars(rule.template, matched)
        return made


def set_holds(candidate: CompatibilitySet, scope: Scope) -> bool:
    """Every rule runs, as it does for a verdict, so that both leave the same budget to the next set."""
    matched = True
    for rule in candidate.rules:
        try:
            matched &= scope.run(rule) or rule.helper
        except TemplateFault:
            matched = False
    return matched
