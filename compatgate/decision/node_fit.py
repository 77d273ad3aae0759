"""Whether one node meets a pod's needs."""

from collections.abc import Hashable
from dataclasses import dataclass

from compatgate.decision.cluster import ClusterView
from compatgate.decision.needs import Needs
from compatgate.fleet.fleet import FleetView
from compatgate.matching.evaluate import Judge, refusal
from compatgate.matching.facts import NodeFacts
from compatgate.matching.requirement import Requirement
from compatgate.matching.verdict import Verdict
from compatgate.sources.claims import Claim

_MOST_REASONS = 3
_WORDING_CPU_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Fits:
    score: int = 0


@dataclass(frozen=True, slots=True)
class Fails:
    """A node fails a claim. The reasons are worked out when they are asked for, which needs no view."""

    image: str
    claim: Claim
    facts: NodeFacts

    @property
    def subject(self) -> str:
        return self.image if self.claim.is_implicit else f"{self.image} ({self.claim})"

    def verdict(self) -> Verdict:
        return refusal(self.claim.requirement, self.facts, _WORDING_CPU_SECONDS)

    def __str__(self) -> str:
        phrases = []
        for reason in self.verdict().reasons[:_MOST_REASONS]:
            subject = f'rule "{reason.rule}"' if reason.rule else "it"
            phrases.append(f"{subject} needs {reason.needed} (the node: {reason.has})")
        return f"the requirements of {self.subject}: {'; '.join(phrases)}"


@dataclass(frozen=True, slots=True)
class CannotTell:
    why: str
    apparent: Fails | None = None
    """What the node fails as far as it is described. No pod is sent to such a node, and none is moved off."""


NodeFit = Fits | Fails | CannotTell


def node_fit(needs: Needs, node: str, cluster: ClusterView) -> NodeFit:
    """Tell whether a node fits all of a pod's claims, is known to fail one, or cannot be judged."""
    if awaited := cluster.awaited(needs):
        return CannotTell(f"it is waiting for {awaited}")
    return last_known_fit(needs, node, cluster)


def last_known_fit(needs: Needs, node: str, cluster: ClusterView) -> NodeFit:
    """Do as `node_fit` does, whether or not the caches are current."""
    if needs.claims and node not in cluster.fleet.nodes:
        return CannotTell("the cluster has no such node")
    at_best = needs.at_best_on(cluster.fleet.nodes[node].platform) if needs.claims else needs
    total = 0
    in_doubt = []
    for image, claim in at_best.claims:
        fleet, requirement = cluster.fleet, claim.requirement
        score = fleet.score(requirement, node) if fleet.current(requirement, node) else None
        if score is not None:
            total += score
        elif fleet.in_doubt(requirement, node):
            in_doubt.append(Fails(image, claim, fleet.facts(node)))
        else:
            return Fails(image, claim, fleet.facts(node))
    if in_doubt:
        return CannotTell("its NodeFeature, or a feature that the rules read, is missing", in_doubt[0])
    if len(at_best.claims) < len(needs.claims):
        return CannotTell("an image may be cross-built for it, and its binaries have yet to be read")
    for unknown in needs.images:
        if not unknown.known:
            return CannotTell(f"what {unknown.shown} needs could not be read")
    return Fits(total)


def refusal_of(fit: NodeFit) -> Fails | None:
    """Return why no new pod may go to a node: it is known to fail, or fails as far as it is described."""
    if isinstance(fit, CannotTell):
        return fit.apparent
    return fit if isinstance(fit, Fails) else None


def unproven_nodes(requirement: Requirement, fleet: FleetView) -> frozenset[str]:
    """Return the nodes that pass an inferred requirement only because they are not known to fail it."""
    if not requirement.inferred:
        return frozenset()
    strict = Requirement.of(requirement.specs, requirement.tags)
    return frozenset(fleet.match(requirement).nodes) - frozenset(fleet.match(strict).nodes)


def describe_nodes(requirement: Requirement, fleet: FleetView) -> dict[str, Verdict]:
    """Say rule by rule how each node fares, in order of name. This is for words; `node_fit` decides."""
    judge = Judge(requirement)
    # Nodes that agree on everything that the rules read share one verdict.
    by_what_is_read: dict[Hashable, Verdict] = {}
    verdicts = {}
    for name in sorted(fleet.nodes):
        facts = fleet.facts(name)
        seen = requirement.reads.seen(facts)
        if seen not in by_what_is_read:
            by_what_is_read[seen] = judge.verdict(facts)
        verdicts[name] = by_what_is_read[seen]
    return verdicts
