"""The definitions. Where a time is uncertain, the product gets the benefit of the doubt."""

import itertools
from collections.abc import Iterator
from enum import StrEnum
from typing import Final

from soak.oracle.constraints import admits, is_widened
from soak.oracle.history import Flags, History, Need, PodStory, Span, uptime

RACE_SECONDS: Final = 1.0
PATIENCE_SECONDS: Final = 20.0
"""How long a pod may be without its event, not counting outages."""

_FOUND = "CompatibleNodesFound"


class Finding(StrEnum):
    MISPLACED = "misplaced"
    WIDENED = "widened"
    STRANDED = "stranded"
    UNEXPLAINED = "unexplained"
    RACED = "raced a change under a second old"
    OLD_TAG = "judged by a tag's cached answer"
    OVERTAKEN = "node changed between release and binding"


BROKEN_PROMISES: Final = (Finding.MISPLACED, Finding.WIDENED, Finding.STRANDED, Finding.UNEXPLAINED)

Needs = tuple[Need, ...]
"""One for each of a pod's images."""


def judge(history: History, pod: PodStory) -> Iterator[tuple[Finding, str]]:
    if pod.released:
        yield from _placement(history, pod, pod.released)
        if is_widened(pod.asked, pod.given):
            yield Finding.WIDENED, "its own constraints are not all kept"
    if node := could_run_on(history, pod):
        yield Finding.STRANDED, f"it is {'pending' if pod.released else 'gated'}, and {node} would do"
    if silence := _silence(history, pod):
        yield Finding.UNEXPLAINED, silence


def could_run_on(history: History, pod: PodStory) -> str | None:
    """A node for a pod that is still without one. It meets whatever the pod's tags have meant."""
    if pod.bound or pod.deleted:
        return None
    readings = _readings(history, pod, pod.created.earliest - history.tag_seconds, history.ended)
    for name, hardware in history.hardware.items():
        flags, labels = hardware.values[-1], history.labels[name].values[-1]
        if flags is None or labels is None or not admits(pod.asked, name, labels):
            continue
        if all(_meets(flags, needs) for needs in readings):
            return name
    return None


def _placement(history: History, pod: PodStory, released: Span) -> Iterator[tuple[Finding, str]]:
    present = _readings(history, pod, *released)
    cached = _readings(history, pod, released.earliest - history.tag_seconds, released.latest)
    faults = {needs: _misplacement(history, pod, released, needs) for needs in cached}
    if all(faults.values()):
        yield Finding.MISPLACED, str(faults[present[-1]])
    elif not (sound := [needs for needs in present if not faults[needs]]):
        yield Finding.OLD_TAG, str(faults[present[-1]])
    elif all(
        nodes := [_unfit_admitted(history, pod, Span(released.latest, released.latest), 0, n) for n in sound]
    ):
        yield Finding.RACED, f"toward {nodes[0]}"
    elif pod.bound and not any(_ever_met(history, pod.node, *pod.bound, needs) for needs in cached):
        yield Finding.OVERTAKEN, f"bound to {pod.node}"


def _misplacement(history: History, pod: PodStory, released: Span, needs: Needs) -> str | None:
    if node := _unfit_admitted(history, pod, released, RACE_SECONDS, needs):
        age = released.earliest - history.hardware[node].changed_before(released.earliest)
        return f"released toward {node}, {age:.1f} s or more after that last changed"
    # A scheduler whose own cache is stale may bind a pod to a node that its constraints do not admit.
    if (
        pod.bound
        and not _ever_met(history, pod.node, released.earliest - RACE_SECONDS, pod.bound.latest, needs)
        and _admitted(history, pod, pod.node, pod.bound)
    ):
        return f"bound to {pod.node}"
    return None


def _unfit_admitted(
    history: History, pod: PodStory, when: Span, for_seconds: float, needs: Needs
) -> str | None:
    """A node that the pod's constraints admitted then, and that had been failing for so long."""
    for name, hardware in history.hardware.items():
        machines = hardware.between(when.earliest - for_seconds, when.latest)
        failing = all(flags is not None and not _meets(flags, needs) for flags in machines)
        if failing and _admitted(history, pod, name, when):
            return name
    return None


def _admitted(history: History, pod: PodStory, node: str, when: Span) -> bool:
    states = history.labels[node].between(*when)
    return all(labels is not None and admits(pod.given, node, labels) for labels in states)


def _ever_met(history: History, node: str, start: float, end: float, needs: Needs) -> bool:
    machines = [flags for flags in history.hardware[node].between(start, end) if flags is not None]
    # The scheduler may bind to a node that has just left.
    return not machines or any(_meets(flags, needs) for flags in machines)


def _silence(history: History, pod: PodStory) -> str | None:
    gone = pod.deleted.earliest if pod.deleted else history.ended
    told = min((at for at, reason in pod.events if reason != _FOUND), default=history.ended)
    waited = uptime(
        history.outages, pod.created.latest, min(told, pod.released.earliest if pod.released else gone)
    )
    if waited > PATIENCE_SECONDS:
        return f"held for {waited:.0f} s with no event"
    if not pod.released and not pod.deleted and not pod.events:
        return "still held, with no event"
    if pod.released and pod.gated and not any(reason == _FOUND for _, reason in pod.events):
        readings = _readings(history, pod, pod.released.earliest - history.tag_seconds, pod.released.latest)
        had_time = not pod.deleted or uptime(history.outages, pod.released.latest, gone) > PATIENCE_SECONDS
        if had_time and not any(_meets(frozenset(), needs) for needs in readings):
            return f"released with no {_FOUND} event"
    return None


def _readings(history: History, pod: PodStory, start: float, end: float) -> list[Needs]:
    """What the pod's images may have needed between the two times, the newest last."""
    each = (history.images[container["image"]].between(start, end) for container in pod.asked["containers"])
    return list(itertools.product(*each))


def _meets(flags: Flags, needs: Needs) -> bool:
    return all(any(wanted <= flags for wanted in need) for need in needs)
