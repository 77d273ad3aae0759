"""Whether a node has stopped meeting a pod's requirements, in words."""

from collections.abc import Mapping

from compatgate.fleet.fleet import Fleet
from compatgate.matching.requirement import Requirement
from compatgate.matching.verdict import Verdict

_MOST_REASONS = 3


def describe_drift(fleet: Fleet, node: str, images: Mapping[str, Requirement]) -> str | None:
    """None if the node fits, and also if it cannot be told: a missing NodeFeature is not drift."""
    for image, requirement in images.items():
        if fleet.score(requirement, node) is None and not fleet.in_doubt(requirement, node):
            why = unmet(fleet.verdict(requirement, node))
            return f"Node {node} no longer meets the requirements of {image}: {why}"
    return None


def unmet(verdict: Verdict) -> str:
    phrases = (
        (f'rule "{reason.rule}" needs' if reason.rule else "it needs")
        + f" {reason.needed} (the node: {reason.has})"
        for reason in verdict.reasons[:_MOST_REASONS]
    )
    return "; ".join(phrases)
