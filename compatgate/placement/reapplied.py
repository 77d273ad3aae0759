"""A pod whose manifest is applied again, as a GitOps tool does, would lose what compatgate added to it.

Node affinity's terms and the tolerations are lists that an apply replaces whole, and Kubernetes refuses to
take anything out of them. So the additions are put back, and the update changes nothing. An update that
really changes those lists is left for Kubernetes to refuse. An image that was pinned to its digest stays so,
or its container would be restarted with whatever the tag points to by then.
"""

from collections.abc import Iterator, Mapping
from typing import Final

from compatgate.image.reference import pinned
from compatgate.names import ARCH_LABEL, OS_LABEL, PLATFORMS_ANNOTATION, TOLERATIONS_ANNOTATION, SourceName
from compatgate.objects import Json, annotations_of
from compatgate.placement import edits
from compatgate.placement.constraints import PREFERRED, REQUIRED, constraints_of, required_terms
from compatgate.placement.lanes import with_lanes
from compatgate.placement.platforms import by_platform
from compatgate.placement.pods import CONTAINER_GROUPS, node_affinity
from compatgate.placement.provisional import node_name_as_affinity
from compatgate.placement.receipt import Receipt, receipt_of
from compatgate.placement.restored import own_affinity
from compatgate.placement.thresholds.parse import ThresholdError, read_thresholds
from compatgate.placement.view import view_of

_PLATFORM_LABELS: Final = (OS_LABEL, ARCH_LABEL)


def with_additions_kept(stored: Json, updated: Json) -> Json:
    """Return the updated pod with what compatgate added to the stored one, where the rest is unchanged."""
    updated = _with_affinity_kept(stored, updated)
    updated = _with_tolerations_kept(stored, updated)
    return _with_pins_kept(stored, updated)


def _with_affinity_kept(stored: Json, updated: Json) -> Json:
    present, asked = node_affinity(stored), node_affinity(updated)
    before_release = own_affinity(stored)
    if before_release is None:
        before_release = present

    kept = {}
    admitted = required_terms(before_release)
    if any(_only_platforms_added(form, admitted, stored) for form in _as_admitted(updated)):
        kept[REQUIRED] = present.get(REQUIRED)
    if (asked.get(PREFERRED) or []) == (before_release.get(PREFERRED) or []):
        kept[PREFERRED] = present.get(PREFERRED)
    affinity = asked | {field: value for field, value in kept.items() if value}
    return updated if affinity == asked else edits.with_node_affinity(updated, affinity)


def _as_admitted(pod: Json) -> Iterator[Json]:
    """Yield each form that admission may have given the pod, platforms aside."""
    forms = [pod]
    if pod["spec"].get("nodeName"):
        forms.append(node_name_as_affinity(view_of(pod)))
    for form in forms:
        yield form
        yield edits.with_node_affinity(form, with_lanes(node_affinity(form)))


def _only_platforms_added(pod: Json, admitted: list[Json], stored: Json) -> bool:
    """Whether the `admitted` terms are the pod's, with at most the stored pod's platforms appended."""
    own = required_terms(node_affinity(pod)) or [{} for _ in admitted]
    if len(own) != len(admitted):
        return False
    for own_term, term in zip(own, admitted, strict=True):
        own_clauses = own_term.get("matchExpressions") or []
        clauses = term.get("matchExpressions") or []
        if clauses[: len(own_clauses)] != own_clauses or term.get("matchFields") != own_term.get(
            "matchFields"
        ):
            return False
        if not all(_is_for_platforms(clause, pod, stored) for clause in clauses[len(own_clauses) :]):
            return False
    return True


def _is_for_platforms(clause: Json, pod: Json, stored: Json) -> bool:
    """Whether admission could have added this clause, to keep the pod to its images' platforms."""
    if clause.get("key") not in _PLATFORM_LABELS or clause.get("operator") != "In":
        return False
    platforms = annotations_of(stored).get(PLATFORMS_ANNOTATION)
    if platforms is None:
        # The pod may have been gated afterwards, for a sidecar that a later webhook added.
        receipt = receipt_of(stored) or Receipt()
        return any(claim.source is SourceName.PLATFORM for image in receipt.images for claim in image.claims)
    # A sidecar may have narrowed the platforms since the clause was added.
    values = set(clause.get("values") or ())
    for addition in by_platform(constraints_of(pod), set(platforms.split(","))) or ():
        for due in addition.get("matchExpressions", ()):
            if due["key"] == clause["key"] and values.issuperset(due["values"]):
                return True
    return False


def _with_tolerations_kept(stored: Json, updated: Json) -> Json:
    """Put back the tolerations that were added for the pod's thresholds."""
    thresholds = read_thresholds(annotations_of(stored).get(TOLERATIONS_ANNOTATION, "[]"))
    if isinstance(thresholds, ThresholdError):
        return updated
    keys = {threshold.key for threshold in thresholds}
    asked = updated["spec"].get("tolerations") or []
    lost = [
        toleration
        for toleration in stored["spec"].get("tolerations") or ()
        if toleration.get("key") in keys and toleration.get("operator") == "Equal" and toleration not in asked
    ]
    if not lost:
        return updated
    return updated | {"spec": updated["spec"] | {"tolerations": [*asked, *lost]}}


def _with_pins_kept(stored: Json, updated: Json) -> Json:
    """Put back the digest of each container whose image is again the one that the release pinned."""
    receipt = receipt_of(stored) or Receipt()
    pins = {each.image: pinned(each.image, each.digest) for each in receipt.images if each.digest}
    groups = {}
    for group in CONTAINER_GROUPS:
        present, asked = stored["spec"].get(group) or [], updated["spec"].get(group) or []
        if len(present) != len(asked):
            return updated
        kept = [_with_pin_kept(old, new, pins) for old, new in zip(present, asked, strict=True)]
        if kept != asked:
            groups[group] = kept
    return updated | {"spec": updated["spec"] | groups} if groups else updated


def _with_pin_kept(present: Json, asked: Json, pins: Mapping[str, str]) -> Json:
    pin = pins.get(asked.get("image", ""))
    if pin and pin == present.get("image"):
        return asked | {"image": pin}
    return asked
