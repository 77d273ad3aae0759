"""From the facts about a pod to its explanation. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from compatgate.cli.explain.report import (
    ClaimReport,
    EventReport,
    Explanation,
    ImageReport,
    NodeGroup,
    ThresholdReport,
)
from compatgate.cli.explain.rules import report_sets
from compatgate.cli.inputs.inventory import candidates_in
from compatgate.cli.render.output import counted, some
from compatgate.cli.render.verdicts import DescribedNode, group, judge_all
from compatgate.cluster.profiles import NamespaceChoice, never_in_scope
from compatgate.config.model import Profile
from compatgate.decision.cluster import ClusterView
from compatgate.decision.decide import afresh, decide
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.decision.outcomes import Hold, Release
from compatgate.decision.standing import CannotTell, Fails, standing
from compatgate.matching.requirement import Requirement
from compatgate.matching.verdict import Verdict
from compatgate.names import (
    DEFAULT_PROFILE,
    ENABLED_LABEL,
    GATE,
    SKIP_LABEL,
    STATE_LABEL,
    EventReason,
    Source,
    State,
)
from compatgate.objects import Json, key_of, labels_of
from compatgate.placement.forms import Form
from compatgate.placement.pods import gates, is_gated, is_unschedulable
from compatgate.placement.receipt import Receipt
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import additions, resolve
from compatgate.placement.view import PodView


@dataclass(frozen=True, slots=True)
class PodFacts:
    pod: PodView
    receipt: Receipt | None
    choice: NamespaceChoice | None
    """None if the namespace could not be read."""
    profile: Profile
    needs: Needs
    cluster: ClusterView
    events: Sequence[Json]


Verdicts = Mapping[Requirement, Mapping[str, Verdict]]
"""The words for each node. They decide nothing."""


def explain(facts: PodFacts, now: float) -> Explanation:
    pod, receipt = facts.pod, facts.receipt
    with facts.cluster as cluster:
        decided = None if pod.node else decide(pod, facts.needs, facts.profile, cluster, now)
        invalid = isinstance(decided, Hold) and decided.reason is EventReason.INVALID_SPEC
        nodes = candidates_in(cluster.fleet)
        verdicts = {} if invalid else {each: judge_all(each, nodes) for each in facts.needs.requirements}
        groups = _node_groups(facts, verdicts) if facts.needs.known and not invalid else []
        placeable, conclusion = _unbound(facts, decided, groups) if decided else _bound(facts)
        state = labels_of(pod.body).get(STATE_LABEL, "never gated")
        return Explanation(
            pod=str(key_of(pod.body)),
            state=State.GATED.value if GATE in pod.gates else state,
            profile=facts.choice.profile if facts.choice else DEFAULT_PROFILE,
            form=receipt.form.value if receipt and receipt.form else None,
            tags=list(pod.tags),
            node=pod.node or None,
            placeable=placeable,
            summary=[conclusion, *_against_the_controller(facts, decided, now), *_circumstances(facts)],
            images=[_image(image, facts, nodes, verdicts) for image in facts.needs.images],
            nodes=groups,
            thresholds=_thresholds(facts),
            events=[
                EventReport(event.get("type", ""), event.get("reason", ""), event.get("note", ""))
                for event in sorted(facts.events, key=_last_seen)
            ],
        )


def _last_seen(event: Json) -> str:
    repeated = (event.get("series") or {}).get("lastObservedTime")
    return str(repeated or event.get("eventTime") or event["metadata"]["creationTimestamp"])


def _image(
    image: ImageNeeds, facts: PodFacts, nodes: Sequence[DescribedNode], verdicts: Verdicts
) -> ImageReport:
    judged = [claim.requirement for claim in image.claims if claim.requirement in verdicts]
    fitting = sum(all(verdicts[each][node.name].compatible for each in judged) for node in nodes)
    claims = [
        ClaimReport(
            claim.source.value,
            claim.origin,
            sum(verdict.compatible for verdict in found.values()),
            report_sets(claim.requirement, nodes, found),
        )
        for claim in image.claims
        if (found := verdicts.get(claim.requirement)) is not None
    ]
    return ImageReport(
        image=image.image,
        digest=image.digest,
        artifacts=list(image.artifacts),
        notes=list(_notes(image, facts.receipt)),
        compatible=fitting if judged else None,
        sets=[report for claim in claims for report in claim.sets],
        claims=claims,
    )


def _notes(image: ImageNeeds, receipt: Receipt | None) -> Iterator[str]:
    was = (
        next((i for i in receipt.images if i.digest == image.digest and not i.unverified), None)
        if receipt
        else None
    )
    yield from (f"{note}." for _, note in image.faults)
    if image.failure:
        yield f"It cannot be looked up from here: {image.failure.detail}"
        yield f"To mend that, {image.failure.remedy}."
    elif image.invalid:
        yield f"Its spec is invalid: {image.invalid}"
    elif was and was.artifacts != image.artifacts:
        yield "Its artifact has changed since the pod was released; this is the new one."
    elif not image.digest:
        yield "Its registry is not asked."
    elif not image.artifacts:
        yield "It had no compatibility artifact at release." if was else "It has no compatibility artifact."


def _node_groups(facts: PodFacts, verdicts: Verdicts) -> list[NodeGroup]:
    pod, claims = facts.pod, facts.needs.claims
    candidates = facts.cluster.candidates(pod, facts.needs, facts.profile)
    remarks: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    for image, claim in claims:
        subject = image if claim.source is Source.ARTIFACT else f"{image} ({claim.source})"
        prefix = f"{subject}: " if len(claims) > 1 else ""
        for each in group(verdicts[claim.requirement]):
            for name in each.nodes:
                remarks[each.compatible, name] += [prefix + remark for remark in each.remarks]

    members: defaultdict[tuple[bool, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, node in sorted(facts.cluster.fleet.nodes.items()):
        eligible = name in candidates.eligible and pod.written.admits(node)
        why = remarks[eligible, name]
        if not pod.own.admits(node):
            why = ["is excluded by the pod's own nodeSelector or affinity", *why]
        if candidates.within and name not in candidates.within.nodes:
            why = [f"is outside {candidates.within}", *why]
        if not why and not eligible:
            why = ["is compatible now, but not in the affinity that was written at release"]
        why = why or ["nothing is required"]
        if eligible and GATE not in pod.gates and not node.accepts(pod.tolerations):
            why = [
                *why,
                "but is cordoned" if node.cordoned else "but has a taint that the pod does not tolerate",
            ]
        members[eligible, tuple(why)].append(name)
    groups = [NodeGroup(eligible, names, list(why)) for (eligible, why), names in members.items()]
    return sorted(groups, key=lambda each: (not each.eligible, -len(each.nodes)))


def _bound(facts: PodFacts) -> tuple[bool, str]:
    """Whether the pod is on a compatible node, and that in words."""
    node = facts.pod.node
    match standing(facts.needs, node, facts.cluster):
        case Fails() as failure:
            why = failure.verdict().reasons[0]
            return False, f"It is bound to {node}, which is not compatible with {failure.subject}: it {why}."
        case CannotTell(doubt):
            return False, f"It is bound to {node}. compatgate cannot tell whether that fits, as {doubt}."
    how = "which is compatible" if facts.needs.claims else "and needs nothing of it"
    return True, f"It is bound to {node}, {how}."


def _unbound(facts: PodFacts, decided: Release | Hold, groups: Sequence[NodeGroup]) -> tuple[bool, str]:
    """Whether the pod is free to go to a compatible node, and that in words."""
    gated, fleet = GATE in facts.pod.gates, facts.cluster.fleet
    if gated and (faults := [note for image in facts.needs.images for _, note in image.faults]):
        return False, f"It waits. {faults[0]}."
    eligible = sorted(name for each in groups if each.eligible for name in each.nodes)
    if unreadable := [image.image for image in facts.needs.images if not image.known]:
        return (
            False,
            f"{'It waits, and what' if gated else 'What'} {some(unreadable)} needs could not be read.",
        )
    if (
        isinstance(decided, Hold)
        and not decided.labels
        and (decided.reason is not EventReason.NO_COMPATIBLE_NODES or (gated and eligible))
        and (gated or not groups)
    ):
        return False, f"{'It waits' if gated else 'A new pod would wait'}. {decided.notes[0][1]}."
    where = f"{len(eligible):,} of {counted(len(fleet.nodes), 'node')}"
    where += f": {some(eligible)}" if eligible else ""
    if gated and (isinstance(decided, Release) or decided.labels):
        where = where if eligible else "a node that an autoscaler adds"
        return False, f"It is still gated, but could go to {where}. If that lasts, run `compatgate status`."
    if eligible and not gated:
        return True, f"It may go to {where}."
    if hopeless := [image for image, claim in facts.needs.claims if not fleet.match(claim.requirement).nodes]:
        return False, f"It waits: no node is compatible with {some(list(dict.fromkeys(hopeless)))}."
    return False, f"It waits: it may go to {where}."


def _against_the_controller(facts: PodFacts, decided: Release | Hold | None, now: float) -> Iterator[str]:
    pod = facts.pod
    if isinstance(decided, Release) and GATE in pod.gates:
        latest = max(facts.events, key=_last_seen, default={})
        if latest.get("reason") == EventReason.NO_COMPATIBLE_NODES and "no NodeFeature" in latest["note"]:
            yield (
                "The controller also leaves out a NodeFeature that an earlier Node of the same name left "
                "behind, which this command cannot always tell. Restart nfd-worker on such a node."
            )
    elif facts.receipt and is_unschedulable(pod.body):
        fresh = afresh(pod, facts.needs, facts.profile, facts.cluster, now)
        if isinstance(fresh, list) and (names := sorted(n.name for n in fresh if not pod.written.admits(n))):
            yield f"It is stranded: it found no room, and only a new pod could use {some(names)}."


def _circumstances(facts: PodFacts) -> Iterator[str]:
    pod = facts.pod.body
    if not is_gated(pod) and STATE_LABEL not in labels_of(pod):
        if labels_of(pod).get(SKIP_LABEL) == "true":
            yield f"compatgate does not restrict it, as it is labelled {SKIP_LABEL}=true."
        elif facts.choice and facts.choice.audited:
            yield "compatgate does not restrict it, as its namespace is only audited."
        elif facts.choice and never_in_scope(key_of(pod).namespace, ""):
            yield "compatgate never restricts the pods of kube-system."
        elif facts.choice and not facts.choice.enabled:
            yield f"compatgate does not restrict it, as its namespace is not labelled {ENABLED_LABEL}=true."
        elif facts.needs.claims:
            yield "compatgate did not gate it when it was created, and does not restrict it."
    if labels_of(pod).get(STATE_LABEL) == State.UNVERIFIED:
        yield "It was released unverified, so its affinity may admit nodes that are not compatible."
    if facts.receipt and facts.receipt.form is Form.POOLS and not facts.pod.node:
        yield "It was released toward whole pools, so a node that an autoscaler adds to one may take it."
    if others := [gate for gate in gates(pod) if gate != GATE]:
        yield f"It is held by gates that are not compatgate's: {', '.join(others)}."
    for condition in pod.get("status", {}).get("conditions") or ():
        if (condition["type"], condition.get("reason")) == ("PodScheduled", "Unschedulable"):
            yield f"The scheduler says: {condition.get('message', '')}"


def _thresholds(facts: PodFacts) -> list[ThresholdReport]:
    if (text := facts.pod.thresholds) is None or facts.profile.fault:
        return []
    if isinstance(thresholds := read_thresholds(text), ThresholdError):
        return [ThresholdReport("(unreadable)", [], [str(thresholds)])]
    taints = facts.cluster.fleet.taints
    settings, present = facts.profile.threshold_tolerations, facts.pod.tolerations
    reports = []
    for threshold in thresholds:
        resolved = resolve(threshold, taints, settings)
        tolerated: list[str] = []
        notes = list(additions([threshold], present, taints, settings).faults)
        for taint, nodes in sorted(taints.get(threshold.key, {}).items()):
            described = f"{taint.value}:{taint.effect} on {some(sorted(nodes))}"
            if taint not in resolved.satisfying:
                if threshold.concerns(taint) and threshold.satisfied_by(taint.value) is False:
                    notes.append(f"{described} does not satisfy it")
            elif any(toleration.tolerates(taint) for toleration in present):
                tolerated.append(described)
            else:
                notes.append(f"{described} satisfies it, but its toleration has not been added")
        reports.append(ThresholdReport(str(threshold), tolerated, notes))
    return reports
