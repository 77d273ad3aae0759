"""From the facts about a pod to its explanation. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from compatgate.cli.explain.crashed import with_crashes
from compatgate.cli.explain.events import in_order
from compatgate.cli.explain.facts import NamespaceFacts, PodFacts
from compatgate.cli.explain.report import (
    ClaimReport,
    Explanation,
    ImageReport,
    NodeGroup,
    ThresholdReport,
)
from compatgate.cli.explain.reported import report_receipt, summarize_reports
from compatgate.cli.explain.rules import report_sets
from compatgate.cli.explain.status import status_of
from compatgate.cli.explain.summary import summarize
from compatgate.cli.render.verdicts import group
from compatgate.decision.decide import decide
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.decision.node_fit import describe_nodes, unproven_nodes
from compatgate.decision.obstacles import Waited
from compatgate.decision.outcomes import Hold
from compatgate.fleet.candidates import Candidates, candidates_for
from compatgate.fleet.fleet import FleetView
from compatgate.image.answers import LookupFailure
from compatgate.matching.requirement import Requirement
from compatgate.matching.verdict import Verdict
from compatgate.names import (
    DEFAULT_PROFILE,
    GATE,
    NODE_LABEL_PREFIX,
    STATE_LABEL,
    EventReason,
    State,
)
from compatgate.objects import created_at, key_of, labels_of
from compatgate.placement.constraints import Constraints
from compatgate.placement.nodes import Node
from compatgate.placement.pods import admitted_platforms
from compatgate.placement.receipt import Receipt
from compatgate.placement.thresholds.model import Threshold
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import additions, resolve
from compatgate.sources.claims import Defect
from compatgate.text import some

Verdicts = Mapping[Requirement, Mapping[str, Verdict]]
"""Each node's verdict on each requirement, if it could be checked. Verdicts only supply words."""


def explain(facts: NamespaceFacts, now: float) -> Explanation:
    """Explain a pod by what has been reported of it and, given `PodFacts`, by deciding on it again."""
    pod, receipt = facts.pod, facts.receipt
    placeable, summary = summarize_reports(facts)
    state = labels_of(pod.body).get(STATE_LABEL, "never gated")
    explanation = Explanation(
        pod=str(key_of(pod.body)),
        status=status_of(facts).value,
        state=State.GATED.value if GATE in pod.gates else state,
        profile=facts.choice.profile if facts.choice else DEFAULT_PROFILE,
        form=receipt.form.value if receipt and receipt.form else None,
        tags=list(pod.tags),
        node=pod.node or None,
        placeable=placeable,
        summary=summary,
        images=[],
        nodes=[],
        thresholds=[],
        events=in_order(facts.events),
        crashes=[],
        receipt=report_receipt(receipt) if receipt else None,
        judged=False,
        forbidden=list(facts.forbidden),
    )
    if isinstance(facts, PodFacts):
        explanation = _judged(explanation, facts, now)
    if facts.crashes:
        explanation = with_crashes(explanation, facts)
    return explanation


def _judged(reported: Explanation, facts: PodFacts, now: float) -> Explanation:
    """Make the controller's decision about a pod again, and explain it."""
    pod = facts.pod
    with facts.cluster as cluster:
        waited = Waited(scan=now - created_at(pod.body))
        decided = None if pod.node else decide(pod, facts.needs, facts.profile, cluster, now, waited)
        verdicts: Verdicts = {}
        groups = []
        # A spec that is too costly to match is also too costly to describe.
        if not (isinstance(decided, Hold) and decided.reason is EventReason.INVALID_SPEC):
            verdicts = {
                requirement: _verdicts(requirement, cluster.fleet) for requirement in facts.needs.requirements
            }
            if facts.needs.known:
                groups = _node_groups(facts, verdicts)
        placeable, summary = summarize(facts, decided, groups, now)
        return replace(
            reported,
            placeable=placeable,
            summary=summary,
            images=[_image(image, facts, verdicts) for image in facts.needs.images],
            nodes=groups,
            thresholds=_thresholds(facts),
            judged=True,
        )


def _verdicts(requirement: Requirement, fleet: FleetView) -> dict[str, Verdict]:
    unproven = unproven_nodes(requirement, fleet)
    return {
        name: verdict for name, verdict in describe_nodes(requirement, fleet).items() if name not in unproven
    }


def _image(image: ImageNeeds, facts: PodFacts, verdicts: Verdicts) -> ImageReport:
    fleet = facts.cluster.fleet
    claims = [
        ClaimReport(
            claim.source.value,
            claim.origin,
            len(fleet.match(claim.requirement).nodes),
            _count_exempt(claim.requirement, fleet.nodes),
            len(fleet.nodes) - len(verdicts[claim.requirement]),
            report_sets(claim.requirement, fleet.nodes, verdicts[claim.requirement]),
        )
        for claim in image.claims
        if claim.requirement in verdicts
    ]
    compatible = None
    if claims:
        requirements = tuple(claim.requirement for claim in image.claims)
        compatible = len(candidates_for(fleet, requirements, Constraints()).compatible)
    return ImageReport(
        image=image.image,
        digest=image.digest,
        artifacts=list(image.artifacts),
        notes=list(_notes(image, facts.receipt)),
        compatible=compatible,
        sets=[report for claim in claims for report in claim.sets],
        claims=claims,
    )


def _count_exempt(requirement: Requirement, nodes: Mapping[str, Node]) -> int:
    """Count the nodes that pass only because the requirement's rules are for other platforms."""
    if not any(requirement.specs.values()):
        return 0
    keys = (requirement.key_for(node.platform) for node in nodes.values())
    return sum(1 for key in keys if key is not None and requirement.specs[key] is None)


def _notes(image: ImageNeeds, receipt: Receipt | None) -> Iterator[str]:
    for defect in image.problems_of(Defect):
        yield f"{defect.message}. {defect.remedy}."
    for failure in image.problems_of(LookupFailure):
        yield f"It cannot be looked up from here: {failure.detail}"
        yield f"To mend that, {failure.remedy}."
    if not image.known:
        return
    verified = [checked for checked in (receipt or Receipt()).images if not checked.unverified]
    at_release = next((checked for checked in verified if checked.digest == image.digest), None)
    if at_release and at_release.artifacts != image.artifacts:
        yield "Its artifact has changed since the pod was released; this is the new one."
    elif not image.digest:
        yield "Its registry is not asked."
    elif not image.artifacts and at_release:
        yield "It had no compatibility artifact at release."
    elif not image.artifacts:
        yield "It has no compatibility artifact."


def _node_groups(facts: PodFacts, verdicts: Verdicts) -> list[NodeGroup]:
    """Group the nodes by whether the pod may go there and why. Eligible nodes come first."""
    pod = facts.pod
    candidates = facts.cluster.candidates(pod, facts.needs, facts.profile)
    remarks = _remarks(facts.needs, verdicts, facts.cluster.fleet.nodes.keys())
    members: defaultdict[tuple[bool, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, node in sorted(facts.cluster.fleet.nodes.items()):
        eligible = name in candidates.eligible and pod.written.admits(_once_labelled(node, facts.needs))
        why = _why(facts, node, eligible, candidates, remarks[eligible, name])
        members[eligible, tuple(why)].append(name)
    groups = [NodeGroup(eligible, names, list(why)) for (eligible, why), names in members.items()]
    return sorted(groups, key=lambda nodes: (not nodes.eligible, -len(nodes.nodes)))


def _once_labelled(node: Node, needs: Needs) -> Node:
    """Return a compatible node with the labels that the controller writes when a pod needs them."""
    coming = {NODE_LABEL_PREFIX + requirement.key: "" for requirement in needs.requirements}
    return replace(node, labels={**coming, **node.labels})


def _remarks(needs: Needs, verdicts: Verdicts, nodes: Set[str]) -> defaultdict[tuple[bool, str], list[str]]:
    """Return what the claims say of each node, keyed by whether the node meets them and by its name."""
    claims = needs.claims
    remarks: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    said: set[tuple[str, str, str]] = set()
    for image, claim in claims:
        subject = image if claim.is_implicit else f"{image} ({claim.source})"
        prefix = f"{subject}: " if len(claims) > 1 else ""
        # A node of which this claim asks nothing gets no remark from it.
        asked = {
            name: verdict
            for name, verdict in verdicts[claim.requirement].items()
            if verdict.sets or verdict.reasons
        }
        for alike in group(asked):
            for name in alike.nodes:
                # An artifact and the source Platform say the same of a missing build.
                new = [remark for remark in alike.remarks if (image, name, remark) not in said]
                said.update((image, name, remark) for remark in new)
                remarks[alike.compatible, name] += [prefix + remark for remark in new]
        for name in nodes - verdicts[claim.requirement].keys():
            remarks[True, name].append(f"{prefix}not known to fail")
    return remarks


def _why(
    facts: PodFacts, node: Node, eligible: bool, candidates: Candidates, remarks: list[str]
) -> list[str]:
    """Return the reasons why a node is, or is not, eligible for the pod."""
    pod = facts.pod
    why = []
    if candidates.within and node.name not in candidates.within.nodes:
        why.append(f"is outside {candidates.within}")
    if not pod.authored.admits(node):
        why.append("is excluded by the pod's own nodeSelector or affinity")
    why += remarks
    if not eligible:
        if not why and (platforms := admitted_platforms(pod.body)) and node.platform not in platforms:
            return [
                f"is compatible now, but compatgate kept the pod to {', '.join(platforms)} at its creation"
            ]
        return why or ["is compatible now, but not in the affinity that was written at release"]
    if not why:
        why.append("its platform matches" if facts.needs.claims else "nothing is required")
    if GATE not in pod.gates and not node.accepts(pod.tolerations):
        why.append("but is cordoned" if node.cordoned else "but has a taint that the pod does not tolerate")
    return why


def _thresholds(facts: PodFacts) -> list[ThresholdReport]:
    if facts.pod.thresholds is None or facts.profile.fault:
        return []
    thresholds = read_thresholds(facts.pod.thresholds)
    if isinstance(thresholds, ThresholdError):
        return [ThresholdReport("(unreadable)", [], [str(thresholds)])]
    return [_threshold(threshold, facts) for threshold in thresholds]


def _threshold(threshold: Threshold, facts: PodFacts) -> ThresholdReport:
    """Report which of the nodes' taints a threshold tolerates, and why it does not tolerate the others."""
    taints = facts.cluster.fleet.taints
    settings = facts.profile.threshold_tolerations
    tolerations = facts.pod.tolerations
    resolved = resolve(threshold, taints, settings)
    tolerated = []
    notes = list(additions([threshold], tolerations, taints, settings).faults)
    for taint, nodes in sorted(taints.get(threshold.key, {}).items()):
        described = f"{taint.value}:{taint.effect} on {some(sorted(nodes))}"
        if taint not in resolved.satisfying:
            if threshold.concerns(taint) and threshold.satisfied_by(taint.value) is False:
                notes.append(f"{described} does not satisfy it")
        elif any(toleration.tolerates(taint) for toleration in tolerations):
            tolerated.append(described)
        else:
            notes.append(f"{described} satisfies it, but its toleration has not been added")
    return ThresholdReport(str(threshold), tolerated, notes)
