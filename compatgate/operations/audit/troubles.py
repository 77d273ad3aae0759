"""Finds each kind of trouble that a workload can have, and words its reason."""

from collections.abc import Iterator, Sequence, Set

from compatgate.decision.needs import Needs, Unscanned
from compatgate.decision.node_fit import Fails
from compatgate.image.answers import LookupFailure
from compatgate.matching.facts import FROM_LABELS, GPU_NVIDIA
from compatgate.names import EventReason
from compatgate.operations.audit.assessment import Trouble
from compatgate.operations.audit.context import AuditContext, NodesByFit
from compatgate.operations.audit.crashes import Crash
from compatgate.operations.audit.next_steps import (
    ADD_A_NODE,
    as_sentence,
    guard_next_pod,
    leave_out_unfit_nodes,
    move_pods,
)
from compatgate.operations.audit.no_node import why_no_node
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.workloads import BoundPod, NextPod, Workload, WorkloadKey
from compatgate.sources.claims import Claim, Defect
from compatgate.spec.model import MATCHED


def of_next_pod(
    key: WorkloadKey,
    template: NextPod,
    needs: Needs,
    nodes: NodesByFit,
    exposed_to: frozenset[str],
    context: AuditContext,
) -> Iterator[Trouble]:
    """Yield what would keep a workload's next pod from running, or let it land on a node that fails."""
    total = len(nodes.fit) + len(nodes.fail) + len(nodes.unknown)
    profile = context.enforced_profile(key.namespace)
    if profile and profile.fault and needs.beyond_platform and not template.view.skipped:
        yield Trouble(Status.BLOCKED, profile.fault, "Correct the namespace's profile label")
        return
    families = [] if nodes.fit else context.fitting_families(key.namespace, template, needs)
    if families:
        reason = f"No present node fits it, but a new one of {', '.join(families)} would"
        yield Trouble(Status.SAFE, reason, "Nothing, if the autoscaler may add such a node")
    elif not total:
        # A DaemonSet for a kind of node that the cluster lacks is doing as it should.
        if not template.daemon:
            yield Trouble(Status.BLOCKED, why_no_node(template, context), "Change that, or add such a node")
        return
    elif len(nodes.fail) == total:
        reason = f"No node that it may use fits: {_causes(needs, nodes.fail, context)}"
        yield Trouble(Status.BLOCKED, reason, ADD_A_NODE, _failed_images(needs, nodes.fail, context))
        return
    elif not nodes.fit:
        yield undescribed("the nodes that it may use", context)
    if exposed_to:
        _, claim, _ = next(_failed_claims(needs, exposed_to, context))
        causes = _causes(needs, exposed_to, context)
        reason = f"Nothing keeps it off nodes that fail: {causes}"
        status = Status.EXPOSED
        # A DaemonSet that is yet to get its pods will get one on every node.
        if template.daemon and (template.origin or exposed_to & context.replaced):
            status, reason = Status.MISPLACED, f"It would get a pod on each node that fails: {causes}"
        step = guard_next_pod(key, template, claim, context)
        yield Trouble(status, reason, step, _failed_images(needs, exposed_to, context))


def unoffered_devices(template: NextPod, context: AuditContext) -> Iterator[Trouble]:
    """Yield a remark on the extended resources that no node offers, which may be mistyped."""
    missing = sorted(name for name in template.devices if name not in context.devices)
    if missing and not template.daemon:
        reason = f"No node offers {' or '.join(missing)}, so it is judged as if it did not ask for that"
        yield Trouble(Status.SAFE, reason, "Check the resource's name, or add a node that offers it")


def left_behind(
    needs: Sequence[Needs], nodes: frozenset[str], has_others: bool, context: AuditContext
) -> Trouble:
    """Return the trouble of a workload that could not use these nodes once they had another platform."""
    status = Status.SAFE if has_others else Status.BLOCKED
    lost = f"It could not move to {len(nodes):,} of the changed nodes"
    for pod_needs in needs:
        if failing := context.nodes_by_fit(pod_needs, nodes).fail:
            reason = f"{lost}: {_causes(pod_needs, failing, context)}"
            step = "Keep some of today's nodes for it, or run a build of the image that the new ones fit"
            return Trouble(status, reason, step, _failed_images(pod_needs, failing, context))
    reason = f"{lost}: its images would run there, but its own nodeSelector or affinity leaves them out"
    return Trouble(status, reason, "Let it use the new nodes")


def crashed(crash: Crash, has_policy: bool, leaves_a_node: bool, enforced: bool) -> Trouble:
    """Return the trouble of a crash that no known requirement explains."""
    draft = f"`compatgate draft {crash.image} --as-policy`"
    if has_policy:
        step = f"Apply the policy below, which is a guess from the crashes. {draft} may find the exact need"
    else:
        step = f"Declare what it needs: {draft} writes a first policy from its binaries"
    if has_policy and not leaves_a_node:
        step += ". First let it use other nodes, as the policy excludes all that it may use now"
    if not enforced:
        step += ". A policy takes effect once compatgate enforces in the namespace"
    return Trouble(Status.CRASHED, str(crash), step, (crash.image,))


def stalled_rollout(
    key: WorkloadKey, template: NextPod, needs: Needs, nodes: frozenset[str], context: AuditContext
) -> Iterator[Trouble]:
    """Yield a trouble if a DaemonSet goes on creating pods for these nodes, where they are held."""
    if step := leave_out_unfit_nodes(key, template, context):
        reason = "Its pods are held on the nodes that fail, which stalls each rolling update"
        yield Trouble(Status.SAFE, f"{reason}: {_causes(needs, nodes, context)}", as_sentence(step))


def unchecked(needs: Needs, among: Set[str], which: str, context: AuditContext) -> Iterator[Trouble]:
    """Yield a trouble for each inferred claim that some of these nodes pass unchecked.

    An inferred claim passes a node that does not publish what the claim reads.
    """
    if context.features_hidden:
        return
    for image, claim in needs.claims:
        requirement = claim.requirement
        if not requirement.inferred:
            continue
        if count := len(among & context.unproven(requirement)):
            read = requirement.reads.features - {MATCHED}
            reason = (
                f"What {image} needs of {', '.join(sorted(read))} (by {claim}) could not be checked on "
                f"{count:,} of the nodes {which}, as it is not published there"
            )
            publisher = "NVIDIA's GPU Feature Discovery" if read == {GPU_NVIDIA} else "Node Feature Discovery"
            yield Trouble(Status.SAFE, reason, f"Run {publisher} on those nodes")


def _failed_claims(
    needs: Needs, nodes: Set[str], context: AuditContext
) -> Iterator[tuple[str, Claim, frozenset[str]]]:
    """Yield each image and claim with the nodes that fail it. An image lists a node only under its first."""
    for image in needs.images:
        left = frozenset(nodes)
        for claim in sorted(image.claims, key=lambda claim: not claim.platform_only):
            if failing := left - context.cluster.fleet.match(claim.requirement).nodes:
                yield image.image, claim, failing
                left -= failing


def _failed_images(needs: Needs, nodes: Set[str], context: AuditContext) -> tuple[str, ...]:
    return tuple(dict.fromkeys(image for image, _, _ in _failed_claims(needs, nodes, context)))


def _causes(needs: Needs, nodes: frozenset[str], context: AuditContext) -> str:
    """Say why these nodes fail, claim by claim."""
    return "; ".join(
        f"{context.causes(claim.requirement, failing)} (for {image}, by {claim})"
        for image, claim, failing in _failed_claims(needs, nodes, context)
    )


def misplaced(
    workload: Workload,
    claim: Claim,
    failures: Sequence[tuple[BoundPod, Fails]],
    usable: NodesByFit,
    guarded: bool,
    context: AuditContext,
) -> Trouble:
    """Return the trouble of the pods whose nodes fail one claim."""
    pod, failure = failures[0]
    reason = f"Pod {pod.name} is on {pod.node}, which does not meet {failure}"
    if len(failures) > 1:
        reason += f". The same holds for {len(failures) - 1:,} more of its pods"
    step = move_pods(workload, claim, guarded, context)
    if not usable.fit:
        step = f"{ADD_A_NODE}. {step}" if workload.key.kind == "DaemonSet" else ADD_A_NODE
    return Trouble(Status.MISPLACED, reason, step, (workload.as_named(failure.image),))


def undescribed(which: str, context: AuditContext) -> Trouble:
    """Return the trouble that the features of some nodes are not known. `which` names those nodes."""
    if context.features_hidden:
        step = "Run this as a user who may list NodeFeatures"
        return Trouble(Status.UNKNOWN, "Its images have needs, and the nodes' features are not known", step)
    return Trouble(
        Status.UNKNOWN,
        f"The features that its images need are not published for {which}",
        "Run Node Feature Discovery on every node",
    )


def reads_features(needs: Needs) -> bool:
    """Whether these needs ask for more than a Node's own labels can tell."""
    return any(not requirement.reads.features <= FROM_LABELS for requirement in needs.beyond_platform)


def unknown_needs(needs: Needs, context: AuditContext) -> Iterator[Trouble]:
    """Yield a trouble for each thing that kept these needs from being read or judged."""
    if context.features_hidden and reads_features(needs):
        yield undescribed("any node", context)
    for image in needs.images:
        named = (image.image,)
        for failure in image.problems_of(LookupFailure):
            reason = f"Cannot look up {image.shown}: {failure.detail}"
            yield Trouble(Status.UNKNOWN, reason, as_sentence(failure.remedy), named)
        for scan in image.problems_of(Unscanned)[:1]:
            reason = f"Cannot read the binaries of {image.shown}: {scan.failure}"
            yield Trouble(Status.UNKNOWN, reason, f"`compatgate draft {image.shown}` tries again", named)
        for defect in image.problems_of(Defect):
            status = Status.BLOCKED if defect.reason is EventReason.NO_COMPATIBLE_NODES else Status.UNKNOWN
            yield Trouble(
                status, defect.message, f"{defect.remedy}, or its pods are held once enforced", named
            )
