"""One node against one spec, with reasons."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from compatgate.matching.checks import check_term, has, listing, show
from compatgate.matching.cpu_budget import OutOfTime, cpu_budget
from compatgate.matching.facts import NODE_LABEL, NodeFacts
from compatgate.matching.features import Features, attribute_feature, read_features
from compatgate.matching.pull_rules import pull_reasons
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.matching.rules import Scope
from compatgate.matching.templating import CostlyRuns, Renderer, TemplateFault
from compatgate.matching.verdict import UNEXPLAINED, Cause, Check, Reason, RuleVerdict, SetVerdict, Verdict
from compatgate.spec.model import MATCHED, CompatibilitySet, Rule, Spec, Term
from compatgate.text import plain


def evaluate(
    spec: Spec,
    features: Mapping[str, Any],
    tags: Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
) -> Verdict:
    """Judge a node by its NodeFeature's `spec.features` and, if given, the Node's `labels`.

    With `tags`, only sets that have one count.
    """
    if isinstance(tags, str):
        tags = (tags,)
    if not isinstance(features, Features):
        features = read_features(features)
    if labels is not None:
        # This turns values that are not text, as YAML gives them, into text.
        labels = attribute_feature(dict(labels)).attributes()
    return judge(Requirement.of({ANY_PLATFORM: spec}, tags), "", features, labels)


def judge(
    requirement: Requirement,
    platform: str,
    features: Features | None,
    labels: Mapping[str, str] | None = None,
) -> Verdict:
    """Return the verdict on one node.

    `platform` is like `linux/amd64`, or empty if unknown. `features` is None without a NodeFeature.
    """
    return Judge(requirement).verdict(NodeFacts.of(platform, features, labels))


def refusal(requirement: Requirement, facts: NodeFacts, cpu_seconds: float) -> Verdict:
    """Return the verdict on a node that is not admitted, in general words if there is no time."""
    with suppress(OutOfTime), cpu_budget(cpu_seconds):
        verdict = Judge(requirement).verdict(facts)
        if not verdict.compatible:
            return verdict
    return _refusal("a rule that is too slow to explain here", "see compatgate check", UNEXPLAINED)


def platform_verdict(requirement: Requirement, platform: str) -> Verdict | None:
    """Return the verdict on every node of a platform, or None if rules have a say in it."""
    key = requirement.key_for(platform)
    if key is None:
        if requirement.inferred and not platform:
            return Verdict(True)
        return _wrong_platform(platform, requirement.specs)
    spec = requirement.specs[key]
    if spec is None:
        return Verdict(True)
    return None if spec.chosen(requirement.tags) else _wrong_tags(requirement.tags, spec)


class Judge:
    """Judges a batch of nodes, and words a term once for each distinct value of its feature."""

    def __init__(self, requirement: Requirement, runs: CostlyRuns | None = None) -> None:
        self._requirement = requirement
        self._runs = CostlyRuns() if runs is None else runs
        # The requirement keeps its terms alive, so their ids are stable, and far cheaper than their hashes.
        self._checks: dict[Hashable, list[Check]] = {}

    def verdict(self, facts: NodeFacts) -> Verdict:
        requirement = self._requirement
        if verdict := platform_verdict(requirement, facts.platform):
            return verdict
        key = requirement.key_for(facts.platform) or facts.platform
        if facts.features is None and not requirement.judges_undescribed(key):
            return _refusal("a NodeFeature", "none", has("no NodeFeature"))
        renderer = Renderer(self._runs)
        spec = requirement.specs[key]
        chosen = spec.chosen(requirement.tags) if spec else ()
        sets = tuple(
            self._set(candidate, facts, Scope(facts, renderer, requirement.inferred)) for candidate in chosen
        )
        if weights := [judged.weight for judged in sets if judged.matched]:
            return Verdict(True, max(weights), sets)
        # Among sets that are equally near, the lightest is the fallback: the least that the image needs.
        nearest_first = sorted(sets, key=lambda judged: (len(judged.reasons), judged.weight))
        return Verdict(False, 0, sets, tuple(reason for judged in nearest_first for reason in judged.reasons))

    def _set(self, candidate: CompatibilitySet, facts: NodeFacts, scope: Scope) -> SetVerdict:
        rules: list[RuleVerdict] = []
        reasons: list[Reason] = []
        unset_vars: dict[str, Reason] = {}
        for position, rule in enumerate(candidate.rules, 1):
            name = plain(rule.name, 120)
            label = name or f"#{position}"
            required = self._terms(rule.terms, None, facts, scope)
            branches = [
                self._terms(terms, branch, facts, scope) for branch, terms in enumerate(rule.branches)
            ]
            try:
                matched = scope.run(rule)
            except TemplateFault as fault:
                matched = False
                why = [_template_reason(label, plain(str(fault), 200))]
                reasons += why
            else:
                why = []
                if not matched:
                    why = pull_reasons(rule, facts) or _reasons(label, required, branches, unset_vars)
                if not rule.helper:
                    reasons += why
            if why and rule.helper:
                unset_vars |= dict.fromkeys(_var_names(rule), why[0])
            checks = tuple(chain(required, *branches))
            rules.append(RuleVerdict(name, matched, rule.helper, checks, tuple(why)))
        return SetVerdict(candidate.tag, candidate.weight, not reasons, tuple(rules), tuple(reasons))

    def _terms(
        self, terms: Iterable[Term], branch: int | None, facts: NodeFacts, scope: Scope
    ) -> list[Check]:
        return [check for term in terms for check in self._term(term, branch, facts, scope)]

    def _term(self, term: Term, branch: int | None, facts: NodeFacts, scope: Scope) -> list[Check]:
        described = facts.features is not None
        key = id(term), facts.feature(term.feature), described
        if term.feature in (MATCHED, NODE_LABEL) or key not in self._checks:
            elements = scope.elements(term.feature)
            self._checks[key] = list(
                check_term(term, elements, branch, described, self._requirement.inferred)
            )
        return self._checks[key]


def _wrong_platform(platform: str, built_for: Iterable[str]) -> Verdict:
    built = plain(", ".join(sorted(built_for)), 200)
    actual = show(platform) if platform else "of unknown platform"
    what = f"{actual}, but the image is built for {built}"
    return _refusal(f"platform {built}", show(platform or "unknown"), Cause(f"is {what}", f"are {what}"))


def _wrong_tags(tags: tuple[str, ...], spec: Spec) -> Verdict:
    needed = f"set tagged {listing(map(show, tags), ' or ')}"
    offered = f"the image's tags are {plain(', '.join(spec.tags), 300)}"
    what = f"no {needed} ({offered})"
    return _refusal(f"a {needed}", offered, Cause(f"meets {what}", f"meet {what}"))


def _refusal(needed: str, present: str, cause: Cause) -> Verdict:
    return Verdict(False, reasons=(Reason("", needed, present, cause),))


def _var_names(rule: Rule) -> list[str]:
    """Return a rule's vars as checks show them. The empty name stands for whatever a template would set."""
    names = [show(name) for name, _ in rule.vars]
    if rule.template is not None:
        names.append("")
    return names


def _reasons(
    rule: str, required: list[Check], branches: Sequence[list[Check]], unset_vars: Mapping[str, Reason]
) -> list[Reason]:
    """Return a reason for each failed check under `matchFeatures`, and one for a failed `matchAny`."""

    def failures(checks: list[Check]) -> list[Reason]:
        return [_reason(rule, check, check.cause, unset_vars) for check in checks if check.cause]

    reasons = failures(required)
    by_branch = [failures(branch) for branch in branches]
    if by_branch and all(by_branch):
        reasons.append(_no_branch(rule, [branch[0] for branch in by_branch]))
    return reasons


def _no_branch(rule: str, first_reasons: list[Reason]) -> Reason:
    needed = listing((reason.needed for reason in first_reasons), " or ")
    present = listing(dict.fromkeys(reason.has for reason in first_reasons), "; ")
    causes = list(dict.fromkeys(reason.cause for reason in first_reasons))
    general = _joined([cause.general or cause for cause in causes], None)
    return Reason(rule, needed, present, _joined(causes, general))


def _reason(rule: str, check: Check, cause: Cause, unset_vars: Mapping[str, Reason]) -> Reason:
    """Return the reason for a failed check. For a missing var, that is why its own rule did not match."""
    if check.feature == MATCHED and check.has == "absent":
        root = unset_vars.get(check.element) or unset_vars.get("")
        if root:
            return root
    return Reason(rule, check.needed, check.has, cause)


def _joined(causes: list[Cause], general: Cause | None) -> Cause:
    if len(causes) == 1:
        return causes[0]
    one = listing((cause.one for cause in causes), " and ")
    many = listing((cause.many for cause in causes), " and ")
    return Cause(plain(one, 500), plain(many, 500), general)


def _template_reason(rule: str, fault: str) -> Reason:
    what = f'cannot be judged, as the varsTemplate of rule "{rule}" is at fault'
    cause = Cause(f"{what}: {fault}", f"{what}: {fault}", Cause(what, what))
    return Reason(rule, "a varsTemplate that runs", fault, cause)
