"""What a pod and its namespace show of how compatgate treated it, and of what else holds it up."""

from collections.abc import Iterator

from compatgate.cli.explain.facts import NamespaceFacts
from compatgate.cli.explain.rights import CONFIGURATION
from compatgate.cli.explain.status import failing_containers
from compatgate.cluster.profiles import never_in_scope
from compatgate.names import ENABLED_LABEL, GATE, SKIP_LABEL, STATE_LABEL, State
from compatgate.objects import Json, key_of, labels_of
from compatgate.placement.forms import Form
from compatgate.placement.pods import admitted_platforms, gates, is_gated, is_mirror


def is_untouched(pod: Json) -> bool:
    """Whether compatgate has neither gated the pod nor added to its affinity."""
    return not is_gated(pod) and STATE_LABEL not in labels_of(pod)


def audit_hint(facts: NamespaceFacts) -> str:
    """Return the command that judges the pod for someone who may not list nodes, as a sentence's subject."""
    command = f"compatgate audit -n {key_of(facts.pod.body).namespace} --features nodes.yaml"
    return f"With a file of the nodes from an administrator, `{command}`"


def why_untouched(facts: NamespaceFacts, has_needs: bool) -> Iterator[str]:
    pod, choice = facts.pod.body, facts.choice
    if not is_untouched(pod):
        return
    namespace = key_of(pod).namespace
    if namespace == facts.install_namespace:
        yield f"compatgate never restricts the pods of its own namespace, {namespace}."
    elif never_in_scope(namespace, facts.install_namespace):
        yield f"compatgate never restricts the pods of {namespace}."
    elif is_mirror(pod):
        yield "compatgate does not restrict it, as it is a static pod, which the kubelet runs by itself."
    elif facts.pod.skipped:
        yield f"compatgate does not restrict it, as it is labelled {SKIP_LABEL}=true."
    elif choice and choice.audited:
        yield "compatgate does not restrict it, as its namespace is only audited."
    elif choice and not choice.enabled and CONFIGURATION in facts.forbidden:
        # The configuration may enforce namespaces that have no label.
        yield f"compatgate has not restricted it. Its namespace is not labelled {ENABLED_LABEL}=true."
    elif choice and not choice.enabled:
        yield f"compatgate does not restrict it, as its namespace is not labelled {ENABLED_LABEL}=true."
    elif has_needs:
        yield "compatgate did not gate it when it was created, and does not restrict it."


def how_released(facts: NamespaceFacts) -> Iterator[str]:
    pod, receipt = facts.pod, facts.receipt
    if labels_of(pod.body).get(STATE_LABEL) == State.UNVERIFIED:
        yield "It was released unverified, so its affinity may admit nodes that are not compatible."
    if platforms := admitted_platforms(pod.body):
        yield f"At its creation, compatgate kept it to its images' platforms: {', '.join(platforms)}."
    if receipt and receipt.autoscaler and not pod.node:
        yield f"Its affinity tells the autoscaler, {receipt.autoscaler}, which machines it may add."
    elif receipt and receipt.form is Form.POOLS and not pod.node:
        yield "It was released toward whole pools, so a node that an autoscaler adds to one may take it."


def other_obstacles(facts: NamespaceFacts) -> Iterator[str]:
    """Say what besides compatgate holds the pod up."""
    pod = facts.pod.body
    if others := [gate for gate in gates(pod) if gate != GATE]:
        yield f"It is held by gates that are not compatgate's: {', '.join(others)}."
    if (message := _scheduler_message(pod)) is not None:
        yield f"The scheduler says: {message}"
        narrowed = admitted_platforms(pod) or facts.pod.own != facts.pod.written
        if narrowed and "node affinity" in message:
            yield "By node affinity, the scheduler also means what compatgate added."
    for name, reason in failing_containers(pod).items():
        yield f"The kubelet says of container {name}: {reason}."


def _scheduler_message(pod: Json) -> str | None:
    if is_gated(pod):
        return None
    for condition in pod.get("status", {}).get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            return str(condition.get("message", ""))
    return None
