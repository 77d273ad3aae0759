"""What compatgate has reported of a pod, in its events, labels and receipt. No node is needed. No I/O."""

from collections.abc import Collection

from compatgate.cli.explain.circumstances import (
    audit_hint,
    how_released,
    is_untouched,
    other_obstacles,
    why_untouched,
)
from compatgate.cli.explain.events import in_order
from compatgate.cli.explain.facts import NamespaceFacts
from compatgate.cli.explain.report import CheckedImageReport, ReceiptReport
from compatgate.names import DRIFT_LABEL, GATE, EventReason
from compatgate.objects import labels_of
from compatgate.placement.pods import is_unschedulable
from compatgate.placement.receipt import Receipt

# These are about something else than why a pod is still gated.
_ASIDES = (EventReason.INVALID_TOLERATION, EventReason.FAMILY_RULED_OUT)
_HOLDING = frozenset(EventReason).difference(_ASIDES)
_SINCE_RELEASE = (EventReason.NO_COMPATIBLE_NODES, EventReason.STRANDED, EventReason.BIND_REFUSED)


def summarize_reports(facts: NamespaceFacts) -> tuple[bool, list[str]]:
    """Return whether the pod is on a node or free to go to one, as far as is reported, and that in words."""
    placeable, conclusion = _conclusion(facts)
    return placeable, [
        conclusion,
        *why_untouched(facts, has_needs=False),
        *how_released(facts),
        *other_obstacles(facts),
    ]


def why_held(facts: NamespaceFacts) -> str | None:
    """Return the controller's last word on a gated pod."""
    note = _last_note(facts, _HOLDING)
    return f"It waits. {note}." if note else None


def report_receipt(receipt: Receipt) -> ReceiptReport:
    images = [
        CheckedImageReport(
            checked.image,
            checked.digest,
            [f"{claim.source} {claim.origin}" for claim in checked.claims],
            checked.unverified,
        )
        for checked in receipt.images
    ]
    return ReceiptReport(receipt.nodes, images)


def _conclusion(facts: NamespaceFacts) -> tuple[bool, str]:
    pod = facts.pod
    if pod.node:
        return _bound(facts)
    if GATE in pod.gates:
        unexplained = (
            "It waits behind compatgate's gate, and no event says why. "
            "If that lasts, ask an administrator to run `compatgate status`."
        )
        return False, why_held(facts) or unexplained
    # A pod that was held before its release still has the events of that time.
    note = _last_note(facts, _SINCE_RELEASE, since=EventReason.COMPATIBLE_NODES_FOUND)
    if note:
        return False, f"It waits. {note}."
    if is_unschedulable(pod.body):
        return False, "It waits: the scheduler has found no node for it."
    return True, "compatgate does not hold it."


def _bound(facts: NamespaceFacts) -> tuple[bool, str]:
    node = facts.pod.node
    if DRIFT_LABEL in labels_of(facts.pod.body):
        note = _last_note(facts, [EventReason.DRIFT])
        return False, f"It is bound to {node}, which no longer fits it." + (f" {note}." if note else "")
    if note := _last_note(facts, [EventReason.INCOMPATIBLE_NODE]):
        return False, f"It is bound to {node}, which was reported not to fit it. {note}."
    if is_untouched(facts.pod.body) and not (facts.choice and (facts.choice.enabled or facts.choice.audited)):
        return (
            True,
            f"It is bound to {node}, which may never have been checked. {audit_hint(facts)} checks it.",
        )
    return True, f"It is bound to {node}, and compatgate reports nothing against that."


def _last_note(facts: NamespaceFacts, reasons: Collection[str], since: str | None = None) -> str | None:
    """Return the newest note with one of these reasons, unless an event with the reason `since` is newer."""
    for event in reversed(in_order(facts.events)):
        if event.reason in reasons:
            return event.note.removesuffix(".")
        if event.reason == since:
            break
    return None
