"""What becomes of a new pod, given what is known of its images."""

from collections.abc import Callable, Set
from dataclasses import dataclass

import orjson

from compatgate.config.model import Profile
from compatgate.decision import wording
from compatgate.decision.needs import ImageNeeds, Needs, Unscanned
from compatgate.image.answers import LookupFailure
from compatgate.names import (
    DECISION_ANNOTATION,
    DRIFT_LABEL,
    GATE,
    PLATFORMS_ANNOTATION,
    SKIP_LABEL,
    STATE_LABEL,
    TOLERATIONS_ANNOTATION,
    State,
)
from compatgate.objects import Json, labels_of
from compatgate.placement import edits, pods
from compatgate.placement.affinity import Narrowing
from compatgate.placement.constraints import REQUIRED
from compatgate.placement.lanes import with_lanes
from compatgate.placement.platforms import by_platform
from compatgate.placement.provisional import (
    node_name_as_affinity,
    with_provisional_gate,
    without_provisional_gate,
)
from compatgate.placement.restored import own_affinity
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import forbidden_note, permits
from compatgate.placement.view import PodView, view_of
from compatgate.sources.claims import Defect
from compatgate.text import plain

PlatformOf = Callable[[str], str | None]
"""Gives the platform of the node of this name, if that is known."""


@dataclass(frozen=True, slots=True)
class Admit:
    outcome: str
    """The pod passes `exempt`, `untouched`, `unverified` or `placed`, or is `gated` or `rewritten`.

    The outcome of `gate_provisionally` is `provisional`, and that of an update `reapplied`.
    """
    pod: Json | None = None
    """The pod as it is to be stored. None leaves it as it was submitted."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Reject:
    message: str
    outcome: str = "rejected"


def is_exempt(pod: Json) -> bool:
    return pods.is_mirror(pod) or labels_of(pod).get(SKIP_LABEL) == "true"


def as_written(pod: Json) -> Json:
    """Return a new pod as its author wrote it, without what compatgate has added to it before.

    That is the provisional gate and, for a pod restored from a backup, the affinity of its first release.
    """
    pod = without_provisional_gate(pod)
    if (own := own_affinity(pod)) is not None:
        pod = edits.with_node_affinity(pod, own)
    return pod


def gate_provisionally(body: Json) -> Admit:
    """Gate a new pod until `admit` has decided on it.

    Anyone may ask for this answer, so it must depend on nothing but the pod.
    """
    pod = view_of(as_written(body))
    has_own_gate = GATE in pod.gates
    will_be_rejected = pod.node and pod.gates
    if has_own_gate or will_be_rejected:
        return Admit("provisional", pod.body)
    return Admit("provisional", _marked(with_provisional_gate(pod), State.GATED))


def needs_lookup(pod: PodView) -> bool:
    """Whether admission has to ask the registry about this pod's images.

    It does not for a pod that already has our gate, nor for one that is rejected whatever its images need.
    """
    if pod.node:
        return not pod.gates
    return GATE not in pod.gates


def admit(
    pod: PodView,
    needs: Needs,
    profile: Profile,
    platform_of: PlatformOf = lambda _node: None,
    autoscaled: bool = False,
) -> Admit | Reject:
    """Let a new pod pass, keep it to its platforms, give it the gate, or reject it."""
    checked = _check_thresholds(pod, profile)
    if isinstance(checked, Reject):
        return checked
    has_thresholds, warnings = checked
    if profile.fault:
        warnings = (profile.fault, *warnings)
    if pod.node and pod.gates:
        return _reject_node_name(
            pod, f"spec.nodeName cannot be combined with scheduling gates ({pod.gates[0]})"
        )
    if pod.node and needs.scanning and not _inferred_needs_override_node_name(profile):
        # A rejected pod would start no read, so a cross-built image would be rejected for ever.
        platform = platform_of(pod.node)
        warnings += tuple(wording.platform_in_doubt(needs, platform))
        needs = needs.at_best_on(platform)

    if not has_thresholds and not _needs_controller(pod, needs, profile):
        warnings += tuple(wording.last_known(needs))
        if needs.platforms is None:
            return _passed("untouched", _marked(pod.body, None), needs, warnings)
        if placed := _kept_to(pod, needs.platforms, platform_of):
            return _passed("placed", placed, needs, warnings)
    if pod.node:
        return _with_node_name(pod, needs, profile, has_thresholds, warnings)
    body = pod.body
    may_be_steered = (
        autoscaled and profile.is_steered and (needs.beyond_platform or not needs.known or needs.scanning)
    )
    if may_be_steered and pod.own.terms and pod.own.pinned is None:
        body = edits.with_node_affinity(body, with_lanes(pods.node_affinity(body)))
    return Admit("gated", _gated(body), warnings)


def _check_thresholds(pod: PodView, profile: Profile) -> tuple[bool, tuple[str, ...]] | Reject:
    """Return whether the pod has thresholds that count, and a warning for each that does not."""
    if pod.thresholds is None:
        return False, ()
    settings = profile.threshold_tolerations
    thresholds = read_thresholds(pod.thresholds)
    if isinstance(thresholds, ThresholdError):
        if settings.enabled:
            return Reject(str(thresholds))
        return False, (str(thresholds),)
    forbidden = [threshold for threshold in thresholds if not permits(settings, threshold)]
    return len(forbidden) < len(thresholds), tuple(map(forbidden_note, forbidden))


def _needs_controller(pod: PodView, needs: Needs, profile: Profile) -> bool:
    if not needs.known or needs.declared or GATE in pod.gates:
        return True
    if pod.node:
        return needs.has_inferred and _inferred_needs_override_node_name(profile)
    # The controller scans the image, or says why it could not.
    return needs.has_inferred or bool(needs.problems_of(Unscanned))


def _inferred_needs_override_node_name(profile: Profile) -> bool:
    """Whether a pod with `nodeName` and only inferred needs is kept from going straight to its node.

    An inferred need is too weak a reason to refuse a pod. The controller reports a node that fails it.
    """
    return profile.node_name == "Rewrite" or bool(profile.fault)


def _passed(outcome: str, pod: Json, needs: Needs, warnings: tuple[str, ...]) -> Admit:
    """Let a pod pass with this outcome, or as unverified if its `nodeName` keeps some need unchecked."""
    unscanned = wording.unscanned(needs, could_wait=False)
    if unscanned or needs.has_inferred:
        unverified = edits.with_labels(pod, {STATE_LABEL: State.UNVERIFIED.value})
        return Admit("unverified", unverified, (*warnings, *unscanned))
    return Admit(outcome, pod, warnings)


def _kept_to(pod: PodView, platforms: Set[str], platform_of: PlatformOf) -> Json | None:
    """Return the pod with affinity for these platforms.

    None if it could then go nowhere, since it takes the controller to say why a pod waits.
    """
    required = by_platform(pod.own, platforms)
    if required is None:
        return None
    for node in pod.named_nodes:
        platform = platform_of(node)
        if platform is not None and platform not in platforms:
            return None
    return _marked(edits.narrowed(pod.body, Narrowing(required)), State.PLACED, ",".join(sorted(platforms)))


def _with_node_name(
    pod: PodView, needs: Needs, profile: Profile, has_thresholds: bool, warnings: tuple[str, ...]
) -> Admit | Reject:
    """Follow the profile's `nodeName` for a pod that needs the gate, or may, and cannot have it."""
    why = _known_reason_for_gate(needs, has_thresholds, _inferred_needs_override_node_name(profile))
    excused = False
    if not why:
        unknown = [image for image in needs.images if not image.known]
        why = _lookup_problem(unknown[0])
        excused = profile.on_lookup_failure == "Release" or all(
            pod.never_pulls(image.image) for image in unknown
        )
    problem = f"spec.nodeName bypasses the scheduler, and {why}"

    if profile.fault:
        return _reject_node_name(pod, f"{profile.fault}. {problem}")
    if excused or profile.node_name == "Allow":
        warning = f"compatgate did not check this pod against its node: {problem}"
        return Admit("unverified", _marked(pod.body, State.UNVERIFIED), (warning, *warnings))
    if profile.node_name == "Rewrite":
        warning = f"compatgate replaced spec.nodeName with node affinity, because {why}"
        return Admit("rewritten", _gated(node_name_as_affinity(pod)), (warning, *warnings))
    return _reject_node_name(pod, problem)


def _known_reason_for_gate(needs: Needs, has_thresholds: bool, counts_inferred: bool) -> str:
    """Say why the pod needs the gate. Empty if it only might, because a look-up has not answered."""
    for image in needs.images:
        if image.artifacts:
            return f"image {image.shown} has a compatibility artifact"
        for defect in image.problems_of(Defect):
            return f"{defect.message}. {defect.remedy}"
        for claim in image.claims:
            if not claim.platform_only and (counts_inferred or not claim.requirement.inferred):
                return f"image {image.shown} has requirements ({claim})"
    if has_thresholds:
        return f"the pod has the annotation {TOLERATIONS_ANNOTATION}"
    if needs.known:
        # Only a platform is left, which the named node does not have.
        name, claim = next((name, claim) for name, claim in needs.claims if claim.platform_only)
        return f"image {plain(name, 300)} has requirements ({claim})"
    return ""


def _lookup_problem(image: ImageNeeds) -> str:
    failures = image.problems_of(LookupFailure)
    cause = f"{failures[0].detail}. {failures[0].remedy}" if failures else "no answer in time"
    return f"image {image.shown} could not be looked up ({cause})"


def _reject_node_name(pod: PodView, problem: str) -> Reject:
    name = orjson.dumps(plain(pod.node, 253)).decode()
    return Reject(
        f"{plain(problem, 1500)}. Remove spec.nodeName and ask for the node by affinity instead:\n"
        "  affinity:\n"
        "    nodeAffinity:\n"
        f"      {REQUIRED}:\n"
        "        nodeSelectorTerms:\n"
        "        - matchFields:\n"
        f"          - {{key: metadata.name, operator: In, values: [{name}]}}"
    )


def _gated(pod: Json) -> Json:
    return _marked(edits.with_gate(pod), State.GATED)


def _marked(pod: Json, state: State | None, platforms: str | None = None) -> Json:
    """Set the pod's state, and drop the marks that a pod made from another's manifest brings along."""
    pod = edits.with_labels(pod, {STATE_LABEL: state.value if state else None, DRIFT_LABEL: None})
    return edits.with_annotations(pod, {DECISION_ANNOTATION: None, PLATFORMS_ANNOTATION: platforms})
