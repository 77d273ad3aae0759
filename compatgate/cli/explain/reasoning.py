"""From the facts about a pod to its explanation. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from compatgate.cli.explain.report import EventReport, Explanation, ImageReport, NodeGroup, ThresholdReport
from compatgate.cli.explain.rules import report_sets
from compatgate.cli.inputs.inventory import candidates_in
from compatgate.cli.render.output import counted, some
from compatgate.cli.render.verdicts import group, judge_all
from compatgate.cluster.profiles import NamespaceChoice, UnknownProfile
from compatgate.config.model import Profile
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.groups import Confinement
from compatgate.matching.requirement import Requirement
from compatgate.matching.verdict import Verdict
from compatgate.names import (
    DEFAULT_PROFILE,
    ENABLED_LABEL,
    GATE,
    SKIP_LABEL,
    STATE_LABEL,
    TOLERATIONS_ANNOTATION,
    State,
)
from compatgate.objects import Json, annotations_of, key_of, labels_of
from compatgate.placement.constraints import constraints_of
from compatgate.placement.forms import Form
from compatgate.placement.nodes import tolerations_of
from compatgate.placement.pods import gates, is_gated, tags
from compatgate.placement.receipt import receipt_of
from compatgate.placement.thresholds.parse import ThresholdError, parse_thresholds
from compatgate.placement.thresholds.resolve import additions, resolve


@dataclass(frozen=True, slots=True)
class ImageFacts:
    image: str
    digest: str | None
    artifacts: tuple[str, ...] = ()
    requirement: Requirement | None = None
    notes: tuple[str, ...] = ()
    unreadable: bool = False


@dataclass(frozen=True, slots=True)
class PodFacts:
    pod: Json
    choice: NamespaceChoice | None
    """None if the namespace could not be read."""
    profile: Profile | UnknownProfile
    images: Sequence[ImageFacts]
    fleet: Fleet
    within: Confinement | None
    events: Sequence[Json]


Verdicts = Mapping[str, Mapping[str, Verdict]]
"""By image, then by node."""


def explain(facts: PodFacts) -> Explanation:
    pod, candidates = facts.pod, candidates_in(facts.fleet)
    verdicts = {i.image: judge_all(i.requirement, candidates) for i in facts.images if i.requirement}
    groups = [] if any(image.unreadable for image in facts.images) else _node_groups(facts, verdicts)
    placeable, conclusion = _conclude(facts, verdicts, groups)
    decision = receipt_of(pod)
    return Explanation(
        pod=str(key_of(pod)),
        state=State.GATED.value if is_gated(pod) else labels_of(pod).get(STATE_LABEL, "never gated"),
        profile=facts.choice.profile if facts.choice else DEFAULT_PROFILE,
        form=decision.form.value if decision and decision.form else None,
        tags=list(tags(pod)),
        node=pod["spec"].get("nodeName"),
        placeable=placeable,
        summary=[conclusion, *_circumstances(facts)],
        images=[_image(image, facts, verdicts.get(image.image, {})) for image in facts.images],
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


def _image(image: ImageFacts, facts: PodFacts, verdicts: Mapping[str, Verdict]) -> ImageReport:
    requirement = image.requirement
    return ImageReport(
        image=image.image,
        digest=image.digest,
        artifacts=list(image.artifacts),
        notes=list(image.notes),
        compatible=sum(verdict.compatible for verdict in verdicts.values()) if requirement else None,
        sets=report_sets(requirement, candidates_in(facts.fleet), verdicts) if requirement else [],
    )


def _node_groups(facts: PodFacts, verdicts: Verdicts) -> list[NodeGroup]:
    pod = facts.pod
    written, decision = constraints_of(pod), receipt_of(pod)
    own = written.cut_to(decision.own_terms) if decision else written
    tolerations = tolerations_of(pod)
    against: defaultdict[str, list[str]] = defaultdict(list)
    in_favour: defaultdict[str, list[str]] = defaultdict(list)
    for image, found in verdicts.items():
        prefix = f"{image}: " if len(verdicts) > 1 else ""
        for each in group(found):
            for name in each.nodes:
                (in_favour if each.compatible else against)[name] += [prefix + r for r in each.remarks]

    members: defaultdict[tuple[bool, tuple[str, ...]], list[str]] = defaultdict(list)
    for _, node in sorted(facts.fleet.nodes.items()):
        why = against[node.name]
        if not own.admits(node):
            why = ["is excluded by the pod's own nodeSelector or affinity", *why]
        if facts.within and node.name not in facts.within.nodes:
            why = [f"is outside {facts.within}", *why]
        if not why and not written.admits(node):
            why = ["is compatible now, but not in the affinity that was written at release"]
        if eligible := not why:
            why = in_favour[node.name] or ["nothing is required"]
            if not is_gated(pod) and not node.accepts(tolerations):
                why = [
                    *why,
                    "but is cordoned" if node.cordoned else "but has a taint that the pod does not tolerate",
                ]
        members[eligible, tuple(why)].append(node.name)
    groups = [NodeGroup(eligible, names, list(why)) for (eligible, why), names in members.items()]
    return sorted(groups, key=lambda each: (not each.eligible, -len(each.nodes)))


def _conclude(facts: PodFacts, verdicts: Verdicts, groups: Sequence[NodeGroup]) -> tuple[bool, str]:
    """Whether the pod is on a compatible node or free to go to one, and that in words."""
    gated, node = is_gated(facts.pod), facts.pod["spec"].get("nodeName")
    if gated and isinstance(facts.profile, UnknownProfile):
        return False, f"It waits. {facts.profile.note}."
    if unreadable := [image.image for image in facts.images if image.unreadable]:
        return (
            False,
            f"{'It waits, and what' if gated else 'What'} {some(unreadable)} needs could not be read.",
        )
    if node:
        if verdicts and node not in facts.fleet.nodes:
            return False, f"It is bound to {node}, which no longer exists."
        if unmet := [(image, found[node]) for image, found in verdicts.items() if not found[node].compatible]:
            image, verdict = unmet[0]
            return (
                False,
                f"It is bound to {node}, which is not compatible with {image}: it {verdict.reasons[0]}.",
            )
        return (
            True,
            f"It is bound to {node}, {'which is compatible' if verdicts else 'and needs nothing of it'}.",
        )
    eligible = sorted(name for each in groups if each.eligible for name in each.nodes)
    total = counted(len(facts.fleet.nodes), "node")
    if not eligible:
        if hopeless := [i for i, found in verdicts.items() if not any(v.compatible for v in found.values())]:
            return False, f"It waits: no node is compatible with {some(hopeless)}."
        return False, f"It waits: it may go to 0 of {total}."
    where = f"{len(eligible):,} of {total}: {some(eligible)}"
    if gated:
        return (
            False,
            f"It is still gated, but could go to {where}. If that lasts, run `compatgate status`.",
        )
    return True, f"It may go to {where}."


def _circumstances(facts: PodFacts) -> Iterator[str]:
    pod = facts.pod
    if not is_gated(pod) and STATE_LABEL not in labels_of(pod):
        if labels_of(pod).get(SKIP_LABEL) == "true":
            yield f"compatgate does not restrict it, as it is labelled {SKIP_LABEL}=true."
        elif facts.choice and not facts.choice.enabled:
            yield f"compatgate does not restrict it, as its namespace is not labelled {ENABLED_LABEL}=true."
        elif any(image.requirement for image in facts.images):
            yield "compatgate did not gate it when it was created, and does not restrict it."
    if labels_of(pod).get(STATE_LABEL) == State.UNVERIFIED:
        yield "It was released unverified, so its affinity may admit nodes that are not compatible."
    if (decision := receipt_of(pod)) and decision.form is Form.POOLS and not pod["spec"].get("nodeName"):
        yield "It was released toward whole pools, so a node that an autoscaler adds to one may take it."
    if others := [gate for gate in gates(pod) if gate != GATE]:
        yield f"It is held by gates that are not compatgate's: {', '.join(others)}."
    for condition in pod.get("status", {}).get("conditions") or ():
        if (condition["type"], condition.get("reason")) == ("PodScheduled", "Unschedulable"):
            yield f"The scheduler says: {condition.get('message', '')}"


def _thresholds(facts: PodFacts) -> list[ThresholdReport]:
    text = annotations_of(facts.pod).get(TOLERATIONS_ANNOTATION)
    if text is None or isinstance(facts.profile, UnknownProfile):
        return []
    try:
        thresholds = parse_thresholds(text)
    except ThresholdError as error:
        return [ThresholdReport("(unreadable)", [], [str(error)])]
    taints = facts.fleet.taints
    settings, present = facts.profile.threshold_tolerations, tolerations_of(facts.pod)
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
