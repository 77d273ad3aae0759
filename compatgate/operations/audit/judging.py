"""Judges one workload: where its next pods could go, and where its pods are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from compatgate.decision.needs import Needs
from compatgate.decision.node_fit import CannotTell, Fails, node_fit
from compatgate.matching.facts import GPU_NVIDIA
from compatgate.objects import Json
from compatgate.operations.audit import troubles
from compatgate.operations.audit.assessment import Assessment, Trouble
from compatgate.operations.audit.context import AuditContext, NodesByFit
from compatgate.operations.audit.crash_policy import policy_for
from compatgate.operations.audit.crashes import Crash
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.workloads import BoundPod, NextPod, Workload, WorkloadKey, WrittenAt
from compatgate.placement.gpus import GPU_CLASS, GpuRoute
from compatgate.placement.view import PodView
from compatgate.policies.parse import read_policy
from compatgate.sources.claims import Claim


@dataclass(frozen=True, slots=True)
class _Prospect:
    """Where the next pod of one template could go."""

    template: NextPod
    needs: Needs
    nodes: NodesByFit
    """The nodes that the pod may use."""
    released_to: frozenset[str] | None
    """The nodes that compatgate would let the pod go to, or None if compatgate would not step in."""

    @property
    def exposed_to(self) -> frozenset[str]:
        """The failing nodes that nothing keeps the pod off."""
        if self.released_to is None:
            return self.nodes.fail
        return self.nodes.fail & self.released_to

    @property
    def guarded(self) -> bool:
        """Whether compatgate steps in, and keeps the pod off every failing node."""
        return self.released_to is not None and not self.exposed_to


@dataclass(slots=True)
class _BoundPods:
    """How a workload's bound pods fit their nodes."""

    failures: dict[tuple[str, Claim], list[tuple[BoundPod, Fails]]] = field(default_factory=dict)
    """The misplaced pods, by the image and the claim that their node fails."""
    misplaced: Counter[str] = field(default_factory=Counter)
    on_undescribed_node: bool = False


def assess(workload: Workload, crashes: Sequence[Crash], context: AuditContext) -> Assessment:
    """Return a workload's troubles, worst first, with the nodes that it may use."""
    namespace = workload.key.namespace
    pods = [pod for pod in workload.pods if pod.node not in context.replaced]
    views = dict.fromkeys([*(template.view for template in workload.templates), *(pod.view for pod in pods)])
    platforms = context.platforms_of(workload)
    needs = {view: context.needs(namespace, view, platforms) for view in views}
    result = Assessment(workload.key, needs=list(needs.values()), images=workload.images())

    # 1. Judge the pods that the workload would create next.
    prospects = [
        _prospect(namespace, template, needs[template.view], platforms, context)
        for template in workload.templates
    ]
    for prospect in prospects:
        found = _template_troubles(workload.key, prospect, context)
        result.add(_located(trouble, prospect.template.origin) for trouble in found)
    if prospects:
        result.nodes = min(prospects, key=lambda prospect: len(prospect.nodes.fit)).nodes
        result.origin = prospects[0].template.origin

    # 2. Judge the pods that are bound.
    bound = _judge_bound_pods(pods, needs, context)
    result.misplaced = bound.misplaced
    if bound.on_undescribed_node:
        result.add([troubles.undescribed("a node that it runs on", context)])
    if not any(trouble.status is Status.SAFE for trouble in result.troubles):
        result.add(_unchecked_where_bound(pods, needs, context))
    guarded = all(prospect.guarded for prospect in prospects)
    for (_, claim), failures in bound.failures.items():
        result.add([troubles.misplaced(workload, claim, failures, result.nodes, guarded, context)])
    for view in dict.fromkeys(pod.view for pod in pods):
        result.add(troubles.unknown_needs(needs[view], context))

    # 3. Add the crashes, and a policy for each that nothing known explains.
    for crash in crashes:
        if _is_explained(crash, result.needs, context):
            result.add([Trouble(Status.SAFE, f"{crash}. A known requirement explains this crash")])
            continue
        if policy := policy_for(crash, namespace):
            result.policies.append(policy)
            result.nodes = _in_doubt(result.nodes, policy, context)
        result.crashed_on |= set(crash.crashed_on)
        enforced = context.enforced_profile(namespace) is not None
        result.add([troubles.crashed(crash, policy is not None, bool(result.nodes.fit), enforced)])
    return result


def _located(trouble: Trouble, origin: WrittenAt | None) -> Trouble:
    if origin and origin.part:
        trouble = replace(trouble, reason=f"In {origin.part}: {trouble.reason}")
    return replace(trouble, origin=origin)


def _in_doubt(nodes: NodesByFit, policy: Json, context: AuditContext) -> NodesByFit:
    """Return these nodes with those that a crash's policy would exclude no longer known to fit."""
    requirement = read_policy(policy).requirement()
    assert requirement is not None
    suspect = nodes.fit - context.cluster.fleet.match(requirement).nodes
    return NodesByFit(nodes.fit - suspect, nodes.fail, nodes.unknown | suspect)


def _is_explained(crash: Crash, needs: Sequence[Needs], context: AuditContext) -> bool:
    """Whether each node of a crash is known to fail the workload, or has made way for another machine."""
    unexplained = frozenset(crash.crashed_on) - context.replaced
    for pod_needs in needs:
        unexplained -= context.nodes_by_fit(pod_needs, unexplained).fail
    return not unexplained


def _prospect(
    namespace: str, template: NextPod, needs: Needs, platforms: frozenset[str], context: AuditContext
) -> _Prospect:
    template = _with_claimed_gpu(template, needs)
    usable = context.usable(template)
    released_to = context.released_to(namespace, template, platforms)
    # Thresholds earn a pod tolerations at its release, and so nodes that its template does not tolerate.
    if released_to and template.view.thresholds is not None and not template.view.node:
        usable |= released_to
    return _Prospect(template, needs, context.nodes_by_fit(needs, usable), released_to)


def _with_claimed_gpu(template: NextPod, needs: Needs) -> NextPod:
    """Return the template with a GPU among its devices, if it has a claim and a need that shows what for."""
    claiming = {each.image for each in template.view.containers if each.gpu_route is GpuRoute.DRA}
    for image in needs.images:
        reads_gpu = any(GPU_NVIDIA in claim.requirement.reads.features for claim in image.claims)
        if reads_gpu and image.image in claiming:
            return replace(template, devices=template.devices | {GPU_CLASS})
    return template


def _template_troubles(key: WorkloadKey, prospect: _Prospect, context: AuditContext) -> Iterator[Trouble]:
    template, needs, nodes = prospect.template, prospect.needs, prospect.nodes
    # A pod that nothing would replace has no next pod for as long as its node is there.
    if template.bound_to not in context.cluster.fleet.nodes or template.bound_to in context.replaced:
        yield from troubles.of_next_pod(key, template, needs, nodes, prospect.exposed_to, context)
        yield from troubles.unchecked(needs, nodes.fit, "that it may use", context)
        yield from troubles.unoffered_devices(template, context)
    if template.daemon and prospect.released_to is not None:
        held_on = nodes.fail - prospect.released_to
        if held_on:
            yield from troubles.stalled_rollout(key, template, needs, held_on, context)
    yield from troubles.unknown_needs(needs, context)


def _judge_bound_pods(
    pods: Sequence[BoundPod], needs: Mapping[PodView, Needs], context: AuditContext
) -> _BoundPods:
    bound = _BoundPods()
    for pod in pods:
        fit = node_fit(needs[pod.view], pod.node, context.cluster)
        if isinstance(fit, Fails):
            bound.failures.setdefault((fit.image, fit.claim), []).append((pod, fit))
            bound.misplaced[pod.node] += 1
        elif isinstance(fit, CannotTell) and fit.apparent:
            bound.on_undescribed_node = True
    return bound


def _unchecked_where_bound(
    pods: Sequence[BoundPod], needs: Mapping[PodView, Needs], context: AuditContext
) -> Iterator[Trouble]:
    nodes_by_view: defaultdict[PodView, set[str]] = defaultdict(set)
    for pod in pods:
        nodes_by_view[pod.view].add(pod.node)
    for view, nodes in nodes_by_view.items():
        yield from troubles.unchecked(needs[view], nodes, "that it runs on", context)
