"""Words the next step that an audit suggests for a workload."""

from typing import Final

from compatgate.names import ENABLED_LABEL, SKIP_LABEL
from compatgate.objects import Key
from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.workloads import NextPod, Workload, WorkloadKey
from compatgate.placement.constraints import Clause
from compatgate.placement.pods import unfit_label
from compatgate.sources.claims import Claim

ADD_A_NODE: Final = "Add a compatible node, loosen its own constraints, or run another build of the image"
_BY_HAND: Final = "Give it a node affinity that leaves those nodes out"


def move_pods(workload: Workload, claim: Claim, guarded: bool, context: AuditContext) -> str:
    """Say how to get a workload's pods off the nodes that fail a claim.

    The workload is `guarded` if compatgate already keeps its new pods off such nodes.
    """
    recreate = "create the pod anew" if workload.key.kind == "Pod" else "delete those pods"
    if workload.templates:
        template = next(iter(workload.templates))
        if not guarded:
            return f"{guard_next_pod(workload.key, template, claim, context)}. Then {recreate}"
        if step := leave_out_unfit_nodes(workload.key, template, context):
            return f"{as_sentence(step)}, or their replacements are held. Then {recreate}"
    return f"{as_sentence(recreate)}: compatgate places what replaces them"


def guard_next_pod(key: WorkloadKey, template: NextPod, claim: Claim, context: AuditContext) -> str:
    """Say what would keep a workload's next pod off the nodes that fail a claim."""
    step = _enforce(key.namespace, template, claim, context)
    if step is None:
        return _BY_HAND
    if daemon_set_step := leave_out_unfit_nodes(key, template, context):
        return f"{step}. Once compatgate enforces, also {daemon_set_step}"
    return step


def _enforce(namespace: str, template: NextPod, claim: Claim, context: AuditContext) -> str | None:
    """Say what would make compatgate enforce a claim on a pod, or return None if no setting would."""
    profile = context.enforced_profile(namespace)
    if profile is None:
        if namespace == "kube-system":
            return None
        install = "" if context.installed else "install compatgate and "
        command = f"kubectl label namespace {namespace} {ENABLED_LABEL}=true --overwrite"
        return f"{_BY_HAND}, or {install}run `{command}`"
    if template.view.skipped:
        return f"Remove its label {SKIP_LABEL}"
    if claim.source not in profile.sources:
        return f"Add {claim.source} to the sources of the profile {profile.name}"
    return None


def leave_out_unfit_nodes(key: WorkloadKey, template: NextPod, context: AuditContext) -> str:
    """Say what is left to do, if anything, so that a DaemonSet creates no pod where it would be held."""
    if key.kind != "DaemonSet":
        return ""
    label = unfit_label(Key(key.namespace, key.name))
    clause = Clause(label, "DoesNotExist", frozenset())
    terms = template.view.own.terms
    steps = []
    if not terms or any(clause not in term.expressions for term in terms):
        steps.append(
            f"add {{key: {label}, operator: DoesNotExist}} to each term of its required node affinity"
        )
    if not context.config.controller.node_labels.enabled:
        steps.append("turn on controller.nodeLabels.enabled")
    return " and ".join(steps)


def as_sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
