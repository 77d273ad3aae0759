"""Writes the events that releases lack, because a leader died or the answer to its patch was lost."""

import time
from collections.abc import Iterator
from contextlib import suppress

from compatgate.decision import wording
from compatgate.kube.events import Event
from compatgate.kube.lease import Election
from compatgate.kube.loop import Again, Outcome
from compatgate.kube.queue import Priority
from compatgate.names import EVENTS_UNTIL_ANNOTATION, EventReason
from compatgate.objects import Key, format_time, parse_time
from controller.placed.pods import PlacedPod
from controller.reconciler import Context, Reconciler

_SWEEP_SECONDS = 2.0
# Longer than a patch can take to be answered, and to come back through the watch.
_MARGIN_SECONDS = 30.0
# Nearly every patch takes less than this.
_USUAL_MARGIN_SECONDS = 5.0
# The event of an older release may simply have expired.
_EVENT_LIFETIME = 3600.0
_MOST_IMAGES = 16


class MissingEvents(Reconciler[str]):
    """Checks that each newly released pod has its events, and writes those that are missing.

    With each renewal, the Lease gets a time before which every release has its events. The next leader
    then has only a few pods to check, and no pod needs a write to say that its events exist.
    """

    def __init__(self, context: Context, election: Election) -> None:
        super().__init__(context, "missing-events")
        self.loop.ready = self.caches.placed.current
        self._election = election
        self._term = 0
        self._complete_until = 0.0
        self._unchecked: set[Key] = set()

    def watch(self) -> None:
        self.caches.placed.on_change(self._pod_changed)

    def resume(self) -> None:
        self.loop.queue.add("sweep")

    def reconcile(self, _key: str) -> Outcome:
        now = time.time()
        term = self._election.term
        if term != self._term:
            self._begin_term(term, now)
        for key in self._unchecked.copy():
            self._check(key, now)
        unwritten = min(now, self.recorder.oldest_unwritten() or now)
        self._complete_until = max(self._complete_until, unwritten - _MARGIN_SECONDS)
        return Again(_SWEEP_SECONDS)

    def lease_note(self) -> dict[str, str]:
        """Return the Lease's annotation, or none until this term has read what the last leader left."""
        if not self._term or self._term != self._election.term:
            return {}
        return {EVENTS_UNTIL_ANNOTATION: format_time(self._complete_until)}

    def _begin_term(self, term: int, now: float) -> None:
        self._complete_until = now - _EVENT_LIFETIME
        with suppress(KeyError, ValueError):
            inherited = parse_time(self._election.inherited[EVENTS_UNTIL_ANNOTATION])
            self._complete_until = min(max(self._complete_until, inherited), now)
        self._unchecked.update(self.caches.placed.snapshot())
        self._term = term

    def _check(self, key: Key, now: float) -> None:
        self._unchecked.discard(key)
        pod = self.caches.placed.get(key)
        if pod is None or pod.released < self._complete_until or self.recorder.has_recorded(pod.uid):
            return
        if abs(now - pod.released) < _SWEEP_SECONDS:
            # The watch may have been quicker than the answer to the patch.
            self._unchecked.add(key)
        else:
            # Most releases in the margin have their events, and checking those must not delay the rest.
            likely_told = pod.released < self._complete_until + _MARGIN_SECONDS - _USUAL_MARGIN_SECONDS
            priority = Priority.BACKLOG if likely_told else Priority.URGENT
            self.recorder.make_up(*_events_of(key, pod), priority=priority)

    def _pod_changed(self, key: Key, old: PlacedPod | None, new: PlacedPod | None) -> None:
        if new is None:
            self._unchecked.discard(key)
        elif (old is None or old.uid != new.uid) and self._election.leading():
            self._unchecked.add(key)


def _events_of(key: Key, pod: PlacedPod) -> Iterator[Event]:
    if pod.receipt.requirements:
        yield Event(key, pod.uid, *wording.released_then(pod.receipt), pod.released)
    unverified = [image for image in pod.receipt.images if image.unverified]
    for image in unverified[:_MOST_IMAGES]:
        reason = EventReason.BINARIES_NOT_READ if image.unscanned else EventReason.RELEASED_UNVERIFIED
        yield Event(key, pod.uid, reason, wording.given_up_then(image), pod.released)
