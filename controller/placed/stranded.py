"""Pods that cannot be scheduled on the nodes named for them, though another node would do."""

import time

from compatgate.decision.decide import afresh
from compatgate.decision.needs import recorded_needs
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.table import NodeChange
from compatgate.kube.events import Event
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.names import EventReason
from compatgate.objects import Key
from controller.placed.eviction import EvictionAttempt, Evictor, retry_after
from controller.placed.pods import PlacedPod
from controller.reconciler import Context, Reconciler

_GATHER_SECONDS = 1.0
_REMIND_SECONDS = 60.0
_MOST_NAMED = 10


class StrandedReconciler(Reconciler[Key]):
    def __init__(self, context: Context, evictor: Evictor) -> None:
        super().__init__(context, "stranded")
        self.evictor = evictor
        self._unscheduled: set[Key] = set()
        self._stranded: set[Key] = set()

    def watch(self) -> None:
        self.caches.placed.on_change(self._pod_changed)
        self.caches.fleet.on_change(self._node_changed)
        self.caches.groups.on_change(lambda *_: self.resume())
        super().watch()

    def reconcile(self, key: Key) -> Outcome:
        pod = self.caches.placed.get(key)
        if pod is None or (view := pod.unscheduled) is None or pod.terminating or not self.caches.whole():
            self._stranded.discard(key)
            return Done()
        profile = self.caches.profiles.for_placed_pod(key.namespace)
        needs, now = recorded_needs(pod.receipt, self.records.get), time.time()
        with self.caches.view() as cluster:
            names = cluster.fleet.remember(
                (view, needs, profile, int(now)),
                lambda: sorted(
                    n.name for n in afresh(view, needs, profile, cluster, now) if not view.written.admits(n)
                ),
            )
        if not names:
            self._stranded.discard(key)
            return Again(_REMIND_SECONDS)
        self._stranded.add(key)
        evicts = profile.on_stranded == "Evict"
        attempt = (
            self.evictor.evict(key, pod, needs, profile) if evicts else EvictionAttempt("Recreate the pod")
        )
        if attempt.note:
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            note = (
                "The pod cannot be scheduled on the nodes that it was released to, and its affinity cannot "
                f"be changed. A new pod could also use {', '.join(names[:_MOST_NAMED])}{more}. {attempt.note}"
            )
            self.recorder.report("stranded", Event(key, pod.uid, EventReason.STRANDED, note))
        return Again(retry_after(self.loop.queue.waiting()) if attempt.retry else _REMIND_SECONDS)

    def resume(self) -> None:
        for key in self._unscheduled.copy():
            self.loop.queue.add(key, _GATHER_SECONDS)

    def count(self) -> int:
        return len(self._stranded & self._unscheduled)

    def _pod_changed(self, key: Key, _old: PlacedPod | None, new: PlacedPod | None) -> None:
        if new and new.unscheduled:
            self._unscheduled.add(key)
            self.loop.queue.add(key)
        elif key in self._unscheduled:
            self._unscheduled.remove(key)
            self.loop.queue.add(key)

    def _node_changed(self, _fleet: FleetView, change: NodeChange) -> None:
        if change.requirements or change.old != change.new:
            self.resume()
