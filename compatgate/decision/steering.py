"""Placement on an autoscaled cluster: node labels for the scheduler, and families for the autoscaler.

The first lane of a pod's affinity requires the labels, and the others say what to buy. A pod that has no
place yet keeps its gate while machines are tried, since only then can its lanes be narrowed again.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Final

from compatgate.decision.eligibility import Eligibility
from compatgate.decision.encoders import Placement
from compatgate.decision.families import Families, possible_architectures
from compatgate.decision.outcomes import Hold
from compatgate.fleet.autoscaling import NODE_POOL_LABEL
from compatgate.fleet.pool_fit import PoolFit
from compatgate.fleet.room import has_room
from compatgate.names import ARCH_LABEL, GATE, HOSTNAME_LABEL, KEPT_LABEL, Autoscaler, EventReason
from compatgate.objects import Json, created_at
from compatgate.placement import forms
from compatgate.placement.affinity import Narrowing, having, joined, labelled
from compatgate.placement.forms import Form
from compatgate.placement.lanes import CLOSED, excluded_values, has_lanes, in_lanes, labels_in, not_yet_in

# After this long a pod goes to any eligible node's lanes, and the scheduler says what else is amiss.
_LONGEST_SEARCH_SECONDS: Final = 900.0
# The API server must still take a pod whose every term lists these.
_MOST_HOSTNAMES: Final = 1000

OUTDATED: Final = Hold(
    (
        (
            EventReason.STRANDED,
            "The pod's needs or its affinity have changed since machines were first tried for it, and "
            "what was written then cannot be taken back. Unless it is replaced in a moment, delete the pod "
            "and create it again",
        ),
    ),
    needs_new_pod=True,
)


def steer(eligible: Eligibility) -> Placement | Hold | None:
    """Place a pod so that the autoscaler buys what fits. None if lanes cannot be used for it."""
    pod = eligible.pod
    keys = [requirement.key for requirement in eligible.needs.beyond_platform]
    if pod.searched and labels_in(pod.written) - labels_in(pod.own) - set(keys):
        return OUTDATED
    families = eligible.families if keys else None
    if families is None or not _can_have_lanes(eligible, keys):
        return OUTDATED if pod.searched else None
    if eligible.cluster.without_nfd and not (eligible.needs.declared or eligible.failing or pod.searched):
        # No new node would be found to fail.
        return None

    excluded = excluded_values(pod.written, families.label) if pod.searched else frozenset()
    known = (
        families.able_to_take(eligible.requests, eligible.dra_resources)
        if eligible.cluster.trusts_families(eligible.needs)
        else {}
    )
    known = {name: fit for name, fit in known.items() if name not in excluded}
    if not known and not _has_present_place(eligible):
        return _search(eligible, families, excluded)

    labels = eligible.fleet.labels
    unwritten = [key for key in keys if not labels.ready(key)]
    if any(labels.coming(key, eligible.now) for key in unwritten) or _unmarked_nodes(eligible):
        # Until then the autoscaler would find the pod unschedulable, and buy a machine that is not needed.
        hold = Hold.waiting_for("the compatible nodes to be labelled", eligible.needs.requirements)
        return replace(hold, at_most=0.25, labels=eligible.needs.beyond_platform)
    if not labels.tracked() >= set(keys):
        return OUTDATED if pod.searched else None
    return _release(eligible, families, known)


def _can_have_lanes(eligible: Eligibility, keys: Sequence[str]) -> bool:
    # Only a list of names can say which nodes are in a NodeFeatureGroup.
    if eligible.nodes.within or not has_lanes(eligible.pod.own):
        return False
    return all(map(eligible.fleet.labels.has_room, keys))


def _has_present_place(eligible: Eligibility) -> bool:
    """Whether an eligible node could take the pod if it were empty."""
    pod = eligible.pod
    names = eligible.nodes.eligible - eligible.awaited
    if pod.body and eligible.now - created_at(pod.body) > _LONGEST_SEARCH_SECONDS:
        return bool(names)
    nodes = (eligible.fleet.nodes[name] for name in names)
    return any(
        not node.is_leaving
        and node.would_accept(eligible.tolerations)
        and has_room(node, eligible.requests, eligible.dra_resources)
        for node in nodes
    )


def _unmarked_nodes(eligible: Eligibility) -> bool:
    """Whether a failing node still has one of the labels, with no mark by which a lane could leave it out."""
    nodes = (eligible.fleet.nodes[name] for name in eligible.misleading(eligible.needs.beyond_platform))
    return any(node.labels.get(KEPT_LABEL) != node.uid for node in nodes)


def _search(eligible: Eligibility, families: Families, excluded: Set[str]) -> Placement | Hold:
    """Return the lanes with which the autoscaler tries the next family, or say why it is not to yet."""
    if others := [gate for gate in eligible.pod.gates if gate != GATE]:
        return eligible.nowhere(f"No machine is bought for it while the gate {others[0]} holds it too")
    if not eligible.cluster.may_search(eligible.pod, eligible.needs):
        return eligible.nowhere("Another pod of its workload is having the autoscaler try machines")
    lanes = _lanes(eligible, families, known={}, searching=True)
    placement = _placement(eligible, lanes, preferred=())
    if isinstance(placement, Hold):
        return placement
    ruled_out = sorted(excluded | families.unfit.keys())
    remark = "The autoscaler is asked for a machine, and the pod waits until one fits"
    if ruled_out:
        remark = (
            f"Ruled out: {families.label} {', '.join(ruled_out)}. The autoscaler is asked for a machine "
            "of another family. If no new node appears, it has none, and the pod waits until a node fits"
        )
    return replace(placement, remark=remark, searching=True)


def _release(eligible: Eligibility, families: Families, known: Mapping[str, PoolFit]) -> Placement | Hold:
    lanes = _lanes(eligible, families, known, searching=False)
    if not eligible.pod.own.terms and not eligible.pod.searched:
        lanes = [lane for index, lane in enumerate(lanes) if lane not in lanes[:index]]
    placement = _placement(eligible, lanes, _preferences(eligible, families))
    if isinstance(placement, Hold):
        return placement
    if known and eligible.needs.declared:
        remark = f"; the autoscaler may add a node with {families.label} {', '.join(sorted(known))}"
    elif families.unfit:
        unfit = ", ".join(sorted(families.unfit))
        remark = f"; the autoscaler may add a node, but not with {families.label} {unfit}"
    else:
        remark = "; the autoscaler may add a node"
    return replace(placement, remark=remark)


def _placement(eligible: Eligibility, lanes: Sequence[Json], preferred: tuple[Json, ...]) -> Placement | Hold:
    pod, needs = eligible.pod, eligible.needs
    required = in_lanes(pod.own, needs.platforms, lanes)
    if required is None:
        return eligible.nowhere()
    if pod.searched:
        if len(required) != len(pod.written.terms):
            return OUTDATED
        required = tuple(map(not_yet_in, pod.written.terms, required))
    return Placement(
        Form.NODE_LABEL,
        Narrowing(required, preferred),
        len(eligible.nodes.compatible),
        labels=needs.beyond_platform,
    )


def _lanes(
    eligible: Eligibility, families: Families, known: Mapping[str, PoolFit], searching: bool
) -> list[Json]:
    needs, nodes = eligible.needs, eligible.fleet.nodes
    marks = [nodes[name].uid for name in eligible.misleading(needs.beyond_platform)]
    by_labels = forms.label_term((requirement.key for requirement in needs.beyond_platform), frozenset())
    by_labels = joined(by_labels, _none_of(KEPT_LABEL, marks))

    not_unfit = _none_of(families.label, families.unfit)
    # An inferred need must not shrink the autoscaler's choice to what happens to be known.
    first_choice = labelled(families.label, known) if known and needs.declared else not_unfit
    architectures = possible_architectures(needs)
    buyable = labelled(ARCH_LABEL, architectures) if architectures else {}

    if eligible.autoscaler is Autoscaler.KARPENTER:
        # It passes over the first lane, whose labels no NodePool has, and takes the next that it can satisfy.
        # It would count on a node of another's making, which only the first lane can give the pod.
        buyable = joined(joined(CLOSED, having(NODE_POOL_LABEL)), buyable)
        return [by_labels, joined(buyable, first_choice), joined(buyable, not_unfit)]

    # Cluster Autoscaler takes a group's next node for a copy of a present one, our labels included. So the
    # labels must not admit an unfit family, whose fitting nodes are named instead. It has no closed lanes:
    # the check at bind time keeps the pod off a new node until NFD has described it.
    known_nodes = joined(by_labels, not_unfit)
    if searching:
        in_unfit_families = by_labels
    elif hostnames := _hostnames_in_unfit_families(eligible, families):
        in_unfit_families = joined(by_labels, labelled(HOSTNAME_LABEL, hostnames))
    else:
        in_unfit_families = known_nodes
    return [known_nodes, joined(joined(having(families.label), buyable), first_choice), in_unfit_families]


def _hostnames_in_unfit_families(eligible: Eligibility, families: Families) -> list[str]:
    if not families.unfit:
        return []
    nodes = (eligible.fleet.nodes[name] for name in eligible.nodes.eligible)
    hostnames = {node.hostname for node in nodes if node.labels.get(families.label) in families.unfit}
    return sorted(filter(None, hostnames))[:_MOST_HOSTNAMES]


def _preferences(eligible: Eligibility, families: Families) -> tuple[Json, ...]:
    if eligible.autoscaler is Autoscaler.KARPENTER:
        # It gives up required terms before preferred ones. To prefer a label that it cannot buy would
        # cost the pod its second lane.
        scores = {name: fit.score for name, fit in families.fitting.items()}
        return forms.pool_preferences(families.label, scores)
    requirements = eligible.needs.beyond_platform
    by_key = {requirement.key: eligible.fleet.match(requirement).scores for requirement in requirements}
    # A node that is known to fit goes before an emptier one that NFD has yet to describe.
    described = {"weight": 100, "preference": forms.label_term(by_key, frozenset())}
    return (described, *forms.label_preferences(by_key))


def _none_of(key: str, values: Sequence[str] | Mapping[str, object]) -> Json:
    return labelled(key, values, "NotIn") if values else {}
