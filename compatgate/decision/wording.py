"""Decisions in the words of events."""

from typing import Final

from compatgate.config.fields import format_duration
from compatgate.config.model import Profile
from compatgate.decision.needs import ImageNeeds, Needs, Unscanned
from compatgate.decision.outcomes import Note
from compatgate.fleet.candidates import Candidates
from compatgate.image.answers import LookupFailure
from compatgate.matching.requirement import Requirement
from compatgate.names import EventReason
from compatgate.objects import Key
from compatgate.placement.pods import unfit_label
from compatgate.placement.receipt import CheckedImage, Receipt
from compatgate.sources.claims import Defect
from compatgate.text import plain

STILL_NARROWED: Final = (
    "Machines were being tried for it, so its affinity is narrowed already. "
    "If it stays pending, create it again"
)
_EMULATED: Final = (
    "If the nodes emulate the image's architecture, select the image in a CompatibilityPolicy with "
    "ignore: [Platform, Binaries]"
)


def found(needs: Needs, compatible: int, total: int) -> str:
    return f"{compatible} of {total} nodes are compatible with {_images(needs)}{_sources(needs)}"


def kept_off(candidates: Candidates) -> str:
    """Say why the other nodes are left out. The rest may be of no use, as when they have no GPU."""
    phrases = [phrase for requirement, counted in candidates.causes if requirement for phrase in counted]
    return f"; it is kept off the others: {'; '.join(phrases)}" if phrases else ""


def no_platform(platforms: str) -> str:
    return (
        f"No node that the pod may use has a platform that its images are built for "
        f"({plain(platforms, 300)}). It is not gated, so an autoscaler can add one. {_EMULATED}"
    )


def has_no_node_in_sight(receipt: Receipt) -> bool:
    """Whether a pod was released though no node fits it, and no pool or family is known to."""
    return receipt.form is None and receipt.nodes == 0


def released_to_wait(needs: Needs, candidates: Candidates) -> str:
    return f"{plain(nowhere(needs, candidates), 950)}. The pod is released, so an autoscaler can add a node"


def released_then(receipt: Receipt) -> Note:
    """Word a release from its receipt alone, for an event that is written late."""
    images = _listed([image.image for image in receipt.images if image.claims])
    if has_no_node_in_sight(receipt):
        return (
            EventReason.NO_COMPATIBLE_NODES,
            f"No node was compatible with {images} when the pod was released",
        )
    note = f"{receipt.nodes} of the nodes were compatible with {images} when the pod was released"
    return EventReason.COMPATIBLE_NODES_FOUND, note


def given_up_then(image: CheckedImage) -> str:
    if image.unscanned:
        return f"Released without checking the binaries of {plain(image.image, 500)}, which had not been read"
    return f"Released without checking {plain(image.image, 500)}, as it could not be looked up"


def nowhere(needs: Needs, candidates: Candidates) -> str:
    """Say why no node fits, as the scheduler would: "0/40 nodes are compatible with IMAGE: 28 lack ..."."""
    phrases: list[str] = []
    for requirement, counted in candidates.causes:
        about = _about(needs, requirement) if requirement else ""
        phrases.extend(phrase + about for phrase in counted)
    if pinned := candidates.own.pinned:
        unknown = "" if candidates.considered else ", which the cluster does not have"
        phrases.append(f"the pod's own node affinity names only {', '.join(sorted(pinned))}{unknown}")
    why = "; ".join(phrases) or "the cluster has no nodes"
    note = f"0/{len(candidates.considered)} nodes are compatible with {_images(needs)}: {why}"
    return f"{plain(note, 850)}. {_EMULATED}" if _only_platforms_fail(needs, candidates) else note


def _only_platforms_fail(needs: Needs, candidates: Candidates) -> bool:
    failed = {requirement for requirement, counted in candidates.causes if requirement and counted}
    return bool(failed) and failed.isdisjoint(needs.beyond_platform)


def none_can_take(needs: Needs, eligible: int, total: int) -> str:
    return (
        f"{eligible} of {total} nodes are not known to fail {_images(needs)}, but each is leaving, "
        "has a taint that the pod does not tolerate, is too small for it, or has yet to be described by NFD"
    )


def _about(needs: Needs, requirement: Requirement) -> str:
    """Say which image and which source a requirement is from, where that is not plain."""
    image, claim = next((image, claim) for image, claim in needs.claims if claim.requirement == requirement)
    parts = []
    if len({image for image, _ in needs.claims}) > 1 and len(needs.requirements) > 1:
        parts.append(f"for {image}")
    if _sources(needs):
        parts.append(f"by {claim}")
    return f" ({', '.join(parts)})" if parts else ""


def for_daemon_set(note: str, daemon_set: Key) -> str:
    """Add how to leave unfit nodes out. A held pod counts as unavailable, and stalls every rolling update."""
    return (
        f"{plain(note, 650)}. For the DaemonSet to leave such nodes out, add this to each term of the "
        f"required node affinity in its template: "
        f"{{key: {unfit_label(daemon_set)}, operator: DoesNotExist}}"
    )


def without_nfd(needs: Needs, total: int) -> str:
    return (
        f"0/{total} nodes are compatible with {_images(needs)}{_sources(needs)}: "
        "no node has a NodeFeature, as Node Feature Discovery (NFD) is not installed"
    )


def too_costly(image: str, seconds: int) -> str:
    return (
        f"The compatibility spec of {image} takes over {seconds} s of CPU to check against this "
        "cluster. Attach one that does less with features that differ on every node, such as system.name"
    )


def slow_matching(image: str) -> str:
    return f"the requirements of {image}, which are slow, to be checked against the nodes"


def defect(problem: Defect) -> str:
    return f"{problem.message}. {problem.remedy}, and the pod goes on by itself"


def failed(image: ImageNeeds, failure: LookupFailure, profile: Profile) -> str:
    note = f"Cannot look up {image.shown}: {failure.detail}. To mend it: {failure.remedy}"
    if profile.on_lookup_failure == "Release":
        note += f". After {format_duration(profile.release_after)} the pod is released unverified"
    return note


def given_up(image: ImageNeeds, failure: LookupFailure, never_pulls: bool) -> str:
    why = "it has imagePullPolicy: Never" if never_pulls else "the profile has onLookupFailure: Release"
    return f"Released without checking {image.shown}, as {why} and it cannot be looked up: {failure.detail}"


def last_known(needs: Needs) -> list[str]:
    """Say, for each image that could not be rechecked, that the pod goes by what was last known of it."""
    return [
        f"Placed by what was last known of {image.shown}, as it cannot be looked up now: {image.last_known}"
        for image in needs.images
        if image.last_known
    ]


def awaited_scan(image: ImageNeeds, profile: Profile) -> str:
    failures = [scan.failure for scan in image.problems_of(Unscanned) if scan.retrying]
    last_try = f". The last try failed: {failures[0]}" if failures else ""
    return (
        f"the binaries of {image.shown} to be read, which happens once for each image and "
        f"program. After {format_duration(profile.binaries_wait)} the pod goes on without that check"
        f"{last_try}"
    )


def unscanned(needs: Needs, could_wait: bool = True) -> list[str]:
    """Say, for each image, why a pod goes on without a scan of its binaries."""
    late = "they have not been read yet, and it waits no longer than the profile's binariesWait"
    if not could_wait:
        late = "they have not been read yet, and it has a node already"
    return [
        f"The pod goes on without checking the binaries of {image.shown}: {problems[0].failure or late}"
        for image in needs.images
        if (problems := image.problems_of(Unscanned))
    ]


def platform_in_doubt(needs: Needs, platform: str | None) -> list[str]:
    """Warn of each image whose config rules out the pod's node, while its binaries may yet say otherwise."""
    return [
        f"By its config, {image.shown} is not for {platform}, which the pod's node is. "
        "The pod will fail there unless the image was cross-built"
        for image in needs.images
        if image.may_turn_out_for(platform)
    ]


def _images(needs: Needs) -> str:
    return _listed([image.image for image in needs.images if image.claims])


def _listed(names: list[str]) -> str:
    """List names briefly, to leave room in an event for what follows."""
    return f"{', '.join(names[:2])} and {len(names) - 2} more" if len(names) > 2 else " and ".join(names)


def _sources(needs: Needs) -> str:
    if all(claim.is_implicit for _, claim in needs.claims):
        return ""
    return f" (by {plain('; '.join(dict.fromkeys(str(claim) for _, claim in needs.claims)), 400)})"
