"""Plain words for the two rules that keep an image off the nodes of its platform that cannot pull it.

The rules' general wording would name a label that no Node has, or list alternatives that do not matter.
"""

from typing import Final

from compatgate.matching.checks import listing, show
from compatgate.matching.facts import NodeFacts
from compatgate.matching.verdict import Cause, Reason
from compatgate.names import CRI_O_LABEL, WINDOWS_BUILD_LABEL
from compatgate.spec.model import Op, Rule

# These are part of the requirements' hashes.
CRI_O_RULE: Final = "not CRI-O"
WINDOWS_RULE: Final = "Windows version"


def pull_reasons(rule: Rule, facts: NodeFacts) -> list[Reason]:
    """Say why a node has failed a rule, if it is one of the two."""
    labels = facts.labels or {}
    if rule.name == CRI_O_RULE and _reads_only(rule, CRI_O_LABEL) and CRI_O_LABEL in labels:
        what = "CRI-O, which does not pull a 32-bit build on a 64-bit node"
        return [Reason("", "a runtime other than CRI-O", "CRI-O", _runs(what))]
    if rule.name == WINDOWS_RULE and _reads_only(rule, WINDOWS_BUILD_LABEL) and WINDOWS_BUILD_LABEL in labels:
        needed, present = _windows_builds(rule), show(labels[WINDOWS_BUILD_LABEL])
        general = _runs(f"another Windows, but the image needs {needed}")
        cause = _runs(f"Windows {present}, but the image needs {needed}", general)
        return [Reason("", f"Windows {needed}", present, cause)] if needed else []
    return []


def _reads_only(rule: Rule, label: str) -> bool:
    """Whether the rule is nothing but alternatives on one label. Anyone's spec may use a rule's name."""
    read = {name for term in rule.all_terms() for name, _ in term.expressions or ()}
    return not rule.terms and read == {label}


def _windows_builds(rule: Rule) -> str:
    builds: list[str] = []
    for term in rule.all_terms():
        for _, expression in term.expressions or ():
            if expression.op is Op.IN:
                builds.extend(map(show, expression.values))
            elif expression.op is Op.GE:
                builds.append(f"at least {show(expression.values[0])}")
    return listing(builds, " or ")


def _runs(what: str, general: Cause | None = None) -> Cause:
    return Cause(f"runs {what}", f"run {what}", general)
