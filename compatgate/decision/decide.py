"""What becomes of a gated pod."""

from dataclasses import replace

from compatgate.config.model import Profile
from compatgate.decision import wording
from compatgate.decision.cluster import ClusterView, RecordFailure
from compatgate.decision.eligibility import Eligibility
from compatgate.decision.encoders import Placement
from compatgate.decision.families import ruled_out_note
from compatgate.decision.needs import Needs
from compatgate.decision.obstacles import NOT_YET, Waited, obstacle, stale_caches
from compatgate.decision.outcomes import Hold, Note, Release, Search
from compatgate.decision.placing import place
from compatgate.decision.steering import OUTDATED
from compatgate.decision.tolerations import threshold_tolerations
from compatgate.image.answers import LookupFailure
from compatgate.image.reference import pinned
from compatgate.names import SKIP_LABEL, EventReason, State
from compatgate.placement.forms import Form
from compatgate.placement.lanes import excluded_values
from compatgate.placement.patch import Change
from compatgate.placement.pods import node_affinity
from compatgate.placement.receipt import Receipt
from compatgate.placement.restored import added_to
from compatgate.placement.view import PodView


def decide(
    pod: PodView, needs: Needs, profile: Profile, cluster: ClusterView, now: float, waited: Waited = NOT_YET
) -> Release | Hold:
    """Release a gated pod with its new affinity, or hold it and say why. `now` is by the wall clock."""
    if pod.skipped:
        note = f"Released without checking its images, as it is labelled {SKIP_LABEL}=true"
        if pod.searched:
            note += f". {wording.STILL_NARROWED}"
        return Release(Change(State.UNVERIFIED), ((EventReason.RELEASED_UNVERIFIED, note),))

    # 1. The pod's needs must be known, and the nodes too.
    if hold := obstacle(pod, needs, profile, cluster, waited):
        return hold

    # 2. Find what is eligible, and write that as affinity.
    release = _unconstrained(pod, needs, profile, cluster)
    if needs.requirements:
        eligible = Eligibility.of(pod, needs, profile, cluster, now)
        placement = place(eligible)
        if isinstance(placement, Hold):
            return placement
        release = _placed(release, placement, eligible)
        if placement.searching:
            return stale_caches(pod, needs, cluster) or _searching(release, placement, eligible)
    elif pod.searched:
        return OUTDATED

    # 3. The caches may have fallen behind while this waited for the fleet, and the records must come first.
    return stale_caches(pod, needs, cluster) or _unrecorded(release, cluster) or release


def _unconstrained(pod: PodView, needs: Needs, profile: Profile, cluster: ClusterView) -> Release:
    """Build a release with everything but affinity."""
    unverified: list[Note] = [
        (EventReason.RELEASED_UNVERIFIED, wording.given_up(image, failure, pod.never_pulls(image.image)))
        for image, failure in needs.problems_of(LookupFailure)
    ]
    unscanned: list[Note] = [(EventReason.BINARIES_NOT_READ, note) for note in wording.unscanned(needs)]
    last_known: list[Note] = [(EventReason.PLACED_BY_LAST_KNOWN, note) for note in wording.last_known(needs)]
    change = Change(
        State.UNVERIFIED if unverified or unscanned else State.UNCONSTRAINED,
        Receipt(tuple(image.checked() for image in needs.images)),
        tolerations=threshold_tolerations(pod, profile, cluster),
        images=_pins(pod, needs) if profile.pin_digests else {},
    )
    return Release(change, (*unverified, *unscanned, *last_known))


def _pins(pod: PodView, needs: Needs) -> dict[str, str]:
    # A pod that never pulls runs what the node has under that name, which a digest might not find.
    # A digest that could not be rechecked may be of a build that the tag has left behind.
    return {
        image.image: pinned(image.image, image.digest)
        for image in needs.images
        if image.digest and not image.last_known and not pod.never_pulls(image.image)
    }


def _placed(release: Release, placement: Placement, eligible: Eligibility) -> Release:
    """Add a placement to a release."""
    change, narrowing, needs = release.change, placement.narrowing, eligible.needs
    pod, added = eligible.pod, narrowing
    if pod.searched:
        affinity = narrowing.applied_to(node_affinity(pod.body))
        added = added_to(affinity, pod.own.shape, len(narrowing.preferred))
    receipt = Receipt(
        change.receipt.images,
        placement.form,
        placement.nodes,
        pod.own.shape,
        len(narrowing.preferred),
        added.checksum,
        # A list of names, or an affinity that only names platforms, says nothing to an autoscaler.
        eligible.autoscaler if needs.beyond_platform and placement.form is not Form.NAMES else None,
    )
    state = State.UNVERIFIED if change.state is State.UNVERIFIED else State.PLACED
    return Release(
        replace(change, state=state, receipt=receipt, narrowing=narrowing),
        (_placed_note(receipt, placement, eligible), *release.notes),
        needs.requirements,
        placement.labels,
    )


def _placed_note(receipt: Receipt, placement: Placement, eligible: Eligibility) -> Note:
    needs, nodes = eligible.needs, eligible.nodes
    if wording.has_no_node_in_sight(receipt):
        return EventReason.NO_COMPATIBLE_NODES, wording.released_to_wait(needs, nodes)
    note = wording.found(needs, len(nodes.compatible), len(eligible.fleet.nodes)) + placement.remark
    if placement.form and not needs.declared and eligible.failing:
        note += wording.kept_off(nodes)
    return EventReason.COMPATIBLE_NODES_FOUND, note


def _searching(release: Release, placement: Placement, eligible: Eligibility) -> Hold:
    """Hold a pod with the affinity of this release, so that the autoscaler tries a machine for it."""
    pod, families = eligible.pod, eligible.families
    assert families is not None
    story = {}
    if not pod.searched:
        note = "No node or machine family is known to fit the pod, so the autoscaler is asked to try one"
        story[""] = (EventReason.NODE_REQUESTED, note)
    for name in families.unfit.keys() - excluded_values(pod.written, families.label):
        note = (
            f"{ruled_out_note(families, name, eligible.needs)}. No more of that family are bought for the pod"
        )
        story[name] = (EventReason.FAMILY_RULED_OUT, note)
    search = Search(replace(release.change, state=State.GATED, images={}), story)
    hold = eligible.nowhere(placement.remark)
    return replace(hold, search=search, records=release.records, labels=release.labels)


def _unrecorded(release: Release, cluster: ClusterView) -> Hold | None:
    """Hold a pod until the records that its receipt names are stored."""
    for requirement in release.records:
        stored = cluster.recorded(requirement)
        if isinstance(stored, RecordFailure):
            # Affinity keeps the promise by itself. The extender has only the record to go by.
            if stored.refused and release.change.receipt.form is not Form.EXTENDER:
                continue
            hold = Hold.refused(stored.message)
        elif stored:
            continue
        else:
            hold = Hold.waiting_for("its requirements to be recorded")
        return replace(hold, wake_on=release.records, records=release.records, labels=release.labels)
    return None
