"""What becomes of a new pod, given what is known of its images."""

from collections.abc import Mapping

import orjson

from compatgate.cluster.profiles import UnknownProfile
from compatgate.config.model import Profile, ThresholdTolerations
from compatgate.image.answers import Absent, Answer, Found, Invalid, Unknown
from compatgate.names import (
    DECISION_ANNOTATION,
    DRIFT_LABEL,
    GATE,
    SKIP_LABEL,
    STATE_LABEL,
    TOLERATIONS_ANNOTATION,
    State,
)
from compatgate.objects import Json, annotations_of, labels_of
from compatgate.placement import pods
from compatgate.placement.affinity import Narrowing, named
from compatgate.placement.constraints import REQUIRED, required_terms
from compatgate.placement.patch import append, narrow, set_entry
from compatgate.placement.thresholds.model import Threshold
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import forbidden_note, permits
from compatgate.text import plain
from webhook.review import Admit, Deny

Answers = Mapping[str, Answer | None]
"""By image. None if the answer did not come in time."""


def is_exempt(pod: Json) -> bool:
    return pods.is_mirror(pod) or labels_of(pod).get(SKIP_LABEL) == "true"


def needs_lookup(pod: Json) -> bool:
    """Not if the answers could change nothing."""
    return not pods.gates(pod) if pod["spec"].get("nodeName") else not pods.is_gated(pod)


def admit(pod: Json, answers: Answers, profile: Profile | UnknownProfile) -> Admit | Deny:
    settings = profile.threshold_tolerations if isinstance(profile, Profile) else ThresholdTolerations()
    warnings = [profile.note] if isinstance(profile, UnknownProfile) else []
    asked = read_thresholds(annotations_of(pod).get(TOLERATIONS_ANNOTATION, "[]"))
    if isinstance(asked, ThresholdError):
        if settings.enabled:
            return Deny(str(asked))
        warnings, asked = [*warnings, str(asked)], ()
    warnings += [forbidden_note(threshold) for threshold in asked if not permits(settings, threshold)]
    thresholds = tuple(threshold for threshold in asked if permits(settings, threshold))

    if pod["spec"].get("nodeName") and pods.gates(pod):
        return _advise(pod, f"spec.nodeName cannot be combined with scheduling gates ({pods.gates(pod)[0]})")
    if not (thresholds or pods.is_gated(pod)) and all(isinstance(a, Absent) for a in answers.values()):
        return Admit("untouched", tuple(_marked(pod, None)), tuple(warnings))
    if pod["spec"].get("nodeName"):
        return _with_node_name(pod, answers, thresholds, profile, warnings)
    return Admit("gated", tuple(_gated(pod)), tuple(warnings))


def _with_node_name(
    pod: Json,
    answers: Answers,
    thresholds: tuple[Threshold, ...],
    profile: Profile | UnknownProfile,
    warnings: list[str],
) -> Admit | Deny:
    """The pod needs the gate, or may, and a pod with `nodeName` cannot have one."""
    carriers = [image for image, answer in answers.items() if isinstance(answer, Found | Invalid)]
    unknown = [image for image, answer in answers.items() if answer is None or isinstance(answer, Unknown)]
    if carriers:
        why = f"image {plain(carriers[0], 300)} has a compatibility artifact"
    elif thresholds:
        why = f"the pod has the annotation {TOLERATIONS_ANNOTATION}"
    else:
        answer = answers[unknown[0]]
        cause = f"{answer.detail}. {answer.remedy}" if isinstance(answer, Unknown) else "no answer in time"
        why = f"image {plain(unknown[0], 300)} could not be looked up ({cause})"
    problem = f"spec.nodeName bypasses the scheduler, and {why}"
    if isinstance(profile, UnknownProfile):
        return _advise(pod, f"{profile.note}. {problem}")

    excused = not (carriers or thresholds) and (
        profile.on_lookup_failure == "Release" or all(pods.never_pulls(pod, image) for image in unknown)
    )
    if excused or profile.node_name == "Allow":
        warning = f"compatgate did not check this pod against its node: {problem}"
        return Admit("unverified", tuple(_marked(pod, State.UNVERIFIED)), (warning, *warnings))
    if profile.node_name == "Rewrite":
        warning = f"compatgate replaced spec.nodeName with node affinity, because {why}"
        return Admit("rewritten", (*_unpinned(pod), *_gated(pod)), (warning, *warnings))
    return _advise(pod, problem)


def _advise(pod: Json, problem: str) -> Deny:
    name = orjson.dumps(plain(pod["spec"]["nodeName"], 253)).decode()
    return Deny(
        f"{plain(problem, 1500)}. Remove spec.nodeName and ask for the node by affinity instead:\n"
        "  affinity:\n"
        "    nodeAffinity:\n"
        f"      {REQUIRED}:\n"
        "        nodeSelectorTerms:\n"
        "        - matchFields:\n"
        f"          - {{key: metadata.name, operator: In, values: [{name}]}}"
    )


def _unpinned(pod: Json) -> list[Json]:
    term = named(pod["spec"]["nodeName"])
    own = required_terms(pods.node_affinity(pod))
    # An empty term matches no node; filling it would widen the pod's constraints.
    required = tuple(term if t.get("matchExpressions") or t.get("matchFields") else {} for t in own)
    return [{"op": "remove", "path": "/spec/nodeName"}, *narrow(pod, Narrowing(required or (term,)))]


def _gated(pod: Json) -> list[Json]:
    gate = [] if pods.is_gated(pod) else append(pod, "schedulingGates", [{"name": GATE}])
    return [*gate, *_marked(pod, State.GATED)]


def _marked(pod: Json, state: State | None) -> list[Json]:
    """Also drops what a pod made from another's manifest brings along."""
    return [
        *set_entry(pod, "labels", STATE_LABEL, state.value if state else None),
        *set_entry(pod, "labels", DRIFT_LABEL, None),
        *set_entry(pod, "annotations", DECISION_ANNOTATION, None),
    ]
