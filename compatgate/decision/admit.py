"""What becomes of a new pod, given what is known of its images."""

from dataclasses import dataclass

import orjson

from compatgate.config.model import Profile
from compatgate.decision.needs import Needs
from compatgate.names import (
    DECISION_ANNOTATION,
    DRIFT_LABEL,
    GATE,
    SKIP_LABEL,
    STATE_LABEL,
    TOLERATIONS_ANNOTATION,
    State,
)
from compatgate.objects import Json, labels_of
from compatgate.placement import pods
from compatgate.placement.affinity import Narrowing, in_every_term, named
from compatgate.placement.constraints import REQUIRED
from compatgate.placement.patch import append, narrow, set_entry
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.thresholds.resolve import forbidden_note, permits
from compatgate.placement.view import PodView
from compatgate.text import plain


@dataclass(frozen=True, slots=True)
class Admit:
    outcome: str
    """For the metric: the pod passes `exempt`, `untouched` or `unverified`, or is `gated` or `rewritten`."""
    patch: tuple[Json, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Reject:
    message: str
    outcome: str = "rejected"


def is_exempt(pod: Json) -> bool:
    return pods.is_mirror(pod) or labels_of(pod).get(SKIP_LABEL) == "true"


def needs_lookup(pod: PodView) -> bool:
    """Not if the answers could change nothing."""
    return not pod.gates if pod.node else GATE not in pod.gates


def admit(pod: PodView, needs: Needs, profile: Profile) -> Admit | Reject:
    settings, warnings = profile.threshold_tolerations, [profile.fault] if profile.fault else []
    asked = read_thresholds("[]" if pod.thresholds is None else pod.thresholds)
    if isinstance(asked, ThresholdError):
        if settings.enabled:
            return Reject(str(asked))
        warnings, asked = [*warnings, str(asked)], ()
    warnings += [forbidden_note(threshold) for threshold in asked if not permits(settings, threshold)]
    thresholds = any(permits(settings, threshold) for threshold in asked)

    if pod.node and pod.gates:
        return _advise(pod, f"spec.nodeName cannot be combined with scheduling gates ({pod.gates[0]})")
    if needs.known and not (needs.requirements or thresholds or GATE in pod.gates):
        return Admit("untouched", _marked(pod, None), tuple(warnings))
    if pod.node:
        return _with_node_name(pod, needs, thresholds, profile, warnings)
    return Admit("gated", _gated(pod), tuple(warnings))


def _with_node_name(
    pod: PodView, needs: Needs, thresholds: bool, profile: Profile, warnings: list[str]
) -> Admit | Reject:
    """The pod needs the gate, or may, and a pod with `nodeName` cannot have one."""
    carriers = [image for image in needs.images if image.claims or image.invalid]
    unknown = [image for image in needs.images if not image.known]
    if carriers:
        why = f"image {carriers[0].shown} has a compatibility artifact"
    elif thresholds:
        why = f"the pod has the annotation {TOLERATIONS_ANNOTATION}"
    else:
        failure = unknown[0].failure
        cause = f"{failure.detail}. {failure.remedy}" if failure else "no answer in time"
        why = f"image {unknown[0].shown} could not be looked up ({cause})"
    problem = f"spec.nodeName bypasses the scheduler, and {why}"
    if profile.fault:
        return _advise(pod, f"{profile.fault}. {problem}")

    excused = not (carriers or thresholds) and (
        profile.on_lookup_failure == "Release" or all(pod.never_pulls(each.image) for each in unknown)
    )
    if excused or profile.node_name == "Allow":
        warning = f"compatgate did not check this pod against its node: {problem}"
        return Admit("unverified", _marked(pod, State.UNVERIFIED), (warning, *warnings))
    if profile.node_name == "Rewrite":
        warning = f"compatgate replaced spec.nodeName with node affinity, because {why}"
        affinity = narrow(pod.body, Narrowing(in_every_term(pod.own, named(pod.node))))
        patch = ({"op": "remove", "path": "/spec/nodeName"}, *affinity, *_gated(pod))
        return Admit("rewritten", patch, (warning, *warnings))
    return _advise(pod, problem)


def _advise(pod: PodView, problem: str) -> Reject:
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


def _gated(pod: PodView) -> tuple[Json, ...]:
    gate = [] if GATE in pod.gates else append(pod.body, "schedulingGates", [{"name": GATE}])
    return (*gate, *_marked(pod, State.GATED))


def _marked(pod: PodView, state: State | None) -> tuple[Json, ...]:
    """Also drops what a pod made from another's manifest brings along."""
    return (
        *set_entry(pod.body, "labels", STATE_LABEL, state.value if state else None),
        *set_entry(pod.body, "labels", DRIFT_LABEL, None),
        *set_entry(pod.body, "annotations", DECISION_ANNOTATION, None),
    )
