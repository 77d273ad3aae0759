"""How a pod fares, in one word."""

from enum import StrEnum
from typing import Final

from compatgate.cli.explain.facts import NamespaceFacts, PodFacts
from compatgate.decision.node_fit import Fails, node_fit
from compatgate.decision.running import statuses
from compatgate.names import DRIFT_LABEL
from compatgate.objects import Json, labels_of
from compatgate.operations.audit.crashes import CrashLog
from compatgate.placement import pods

_STARTING: Final = ("", "ContainerCreating", "PodInitializing")


class PodStatus(StrEnum):
    """The one that most needs an explanation comes first."""

    CRASHED = "Crashed"
    MISPLACED = "Misplaced"
    GATED = "Gated"
    UNSCHEDULABLE = "Unschedulable"
    FAILING = "Failing"
    PENDING = "Pending"
    STARTING = "Starting"
    RUNNING = "Running"
    TERMINATING = "Terminating"
    SUCCEEDED = "Succeeded"

    @property
    def rank(self) -> int:
        return list(PodStatus).index(self)

    @property
    def troubled(self) -> bool:
        return self.rank <= PodStatus.PENDING.rank


def status_of(facts: NamespaceFacts) -> PodStatus:
    pod = facts.pod.body
    phase = pod.get("status", {}).get("phase")
    if CrashLog().add(pod):
        return PodStatus.CRASHED
    if phase == "Succeeded":
        return PodStatus.SUCCEEDED
    if pods.is_terminating(pod):
        return PodStatus.TERMINATING
    if facts.pod.node and _is_misplaced(facts):
        return PodStatus.MISPLACED
    if pods.is_gated(pod):
        return PodStatus.GATED
    if pods.is_unschedulable(pod):
        return PodStatus.UNSCHEDULABLE
    if phase == "Failed" or failing_containers(pod):
        return PodStatus.FAILING
    if not facts.pod.node:
        return PodStatus.PENDING
    return PodStatus.RUNNING if phase == "Running" else PodStatus.STARTING


def failing_containers(pod: Json) -> dict[str, str]:
    """Return the kubelet's reason, such as `ImagePullBackOff`, for each container that cannot run."""
    failing = {}
    for status in statuses(pod).values():
        state = status.get("state") or {}
        reason = (state.get("waiting") or {}).get("reason", "")
        ended = state.get("terminated") or {}
        if reason not in _STARTING:
            failing[status["name"]] = reason
        elif ended.get("exitCode"):
            failing[status["name"]] = f"exit code {ended['exitCode']}"
    return failing


def _is_misplaced(facts: NamespaceFacts) -> bool:
    if isinstance(facts, PodFacts):
        with facts.cluster as cluster:
            return isinstance(node_fit(facts.needs, facts.pod.node, cluster), Fails)
    return DRIFT_LABEL in labels_of(facts.pod.body)
