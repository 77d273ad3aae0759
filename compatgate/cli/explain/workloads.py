"""From a workload's pods to its explanation. No I/O."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final

from compatgate.cli.explain.events import in_order
from compatgate.cli.explain.facts import NamespaceFacts, WorkloadFacts
from compatgate.cli.explain.report import Explanation, PodReport, WorkloadExplanation
from compatgate.cli.explain.status import PodStatus, status_of
from compatgate.cli.render.output import counted
from compatgate.objects import created_at, key_of

_MOST_EXPLAINED: Final = 3


def explain_workload(
    workload: WorkloadFacts,
    pods: Sequence[NamespaceFacts],
    explain_pod: Callable[[NamespaceFacts], Explanation],
    forbidden: Sequence[str] = (),
) -> WorkloadExplanation:
    """Count a workload's pods by status, and explain those that matter most."""
    ranked = sorted(
        ((status_of(facts), facts) for facts in pods),
        key=lambda entry: (entry[0].rank, -created_at(entry[1].pod.body)),
    )
    counts = dict(Counter(status.value for status, _ in ranked))
    explained = [explain_pod(facts) for facts in _examples(ranked)]
    refusal = _refusal(workload)

    summary = []
    if counts:
        shares = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        summary.append(f"It has {counted(len(pods), 'pod')}: {shares}.")
    elif refusal or workload.short_of_pods:
        summary.append("It has no pods.")
    else:
        summary.append("It has no pods, and shows no sign of waiting for one.")
    if refusal:
        summary += f"A pod could not be created: {refusal}".splitlines()
    elif workload.short_of_pods and not pods:
        summary.append("It wants some, and no event says why none was created.")

    stuck = bool(refusal) or (workload.short_of_pods and not pods)
    return WorkloadExplanation(
        workload=str(key_of(workload.body)),
        kind=workload.body["kind"],
        placeable=not stuck and all(explanation.placeable for explanation in explained),
        summary=summary,
        counts=counts,
        pods=[
            PodReport(key_of(facts.pod.body).name, status.value, facts.pod.node or None)
            for status, facts in ranked
        ],
        events=in_order(workload.events),
        explained=explained,
        forbidden=list(forbidden),
    )


def _examples(ranked: Sequence[tuple[PodStatus, NamespaceFacts]]) -> list[NamespaceFacts]:
    """Choose the newest pod of each kind of trouble, or a single pod if none is in trouble."""
    examples: dict[tuple[PodStatus, tuple[str, ...]], NamespaceFacts] = {}
    for status, facts in ranked:
        if status.troubled or not examples:
            examples.setdefault((status, tuple(facts.pod.images)), facts)
    return list(examples.values())[:_MOST_EXPLAINED]


def _refusal(workload: WorkloadFacts) -> str | None:
    """Return the API server's reason for refusing a pod that is still missing."""
    if workload.short_of_pods:
        for event in reversed(in_order(workload.events)):
            if event.reason == "FailedCreate":
                return event.note.removeprefix("Error creating: ")
    # Events expire, while a Deployment and a ReplicaSet also keep the reason in their status.
    for condition in (workload.body.get("status") or {}).get("conditions") or ():
        if condition.get("reason") == "FailedCreate" and condition.get("status") == "True":
            return str(condition.get("message") or "no reason is given")
    return None
