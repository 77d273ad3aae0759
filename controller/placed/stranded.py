"""Pods that cannot be scheduled on the nodes named for them, though another node would do."""

from compatgate.config.model import Profile
from compatgate.decision.candidates import Candidates, candidates_for
from compatgate.fleet.fleet import Fleet, NodeChange
from compatgate.kube.events import Event, Recorder
from compatgate.kube.loop import Again, Done, Loop, Outcome
from compatgate.names import EventReason
from compatgate.objects import Key
from controller.caches import Caches
from controller.placed.eviction import Evictor, retry_after
from controller.placed.pods import PlacedPod, Unscheduled
from controller.requirements import Requirements

_GATHER_SECONDS = 1.0
_REMIND_SECONDS = 60.0
_MOST_NAMED = 10


def left_out(fleet: Fleet, candidates: Candidates, pod: Unscheduled) -> list[str]:
    """The nodes that a replacement could go to and this pod cannot."""
    nodes = [fleet.nodes[name] for name in candidates.eligible]
    others = [node for node in nodes if node.accepts(pod.tolerations) and not pod.written.admits(node)]
    if not others:
        return []
    # Some nodes cannot be written into a pod that has terms; evicting for them would never end.
    afresh = candidates.by_names.narrow(pod.own)
    return sorted(node.name for node in others if afresh.admits(node))


class StrandedReconciler:
    def __init__(self, caches: Caches, records: Requirements, recorder: Recorder, evictor: Evictor) -> None:
        self.loop: Loop[Key] = Loop("stranded", self.reconcile)
        self._caches = caches
        self._records = records
        self._recorder = recorder
        self._evictor = evictor
        self._unscheduled: dict[Key, bool] = {}
        caches.placed.on_change(self._pod_changed)
        caches.fleet.on_change(self._node_changed)
        caches.groups.on_change(lambda *_: self.resume())
        for informer in caches.all:
            informer.on_listed(self.resume)

    def reconcile(self, key: Key) -> Outcome:
        pod = self._caches.placed.get(key)
        if (
            pod is None
            or (unscheduled := pod.unscheduled) is None
            or pod.terminating
            or not self._caches.whole()
        ):
            return Done()
        profile = self._caches.profiles.for_placed_pod(key.namespace)
        recorded = [self._records.get(name) for _, name in pod.images]
        if not isinstance(profile, Profile) or not recorded or None in recorded:
            return Again(_REMIND_SECONDS)
        requirements, fleet = tuple(dict.fromkeys(filter(None, recorded))), self._caches.fleet
        with fleet.lock:
            candidates = candidates_for(
                fleet, requirements, unscheduled.own, self._caches.confinement(profile)
            )
            names = fleet.remember(
                (candidates, unscheduled), lambda: left_out(fleet, candidates, unscheduled)
            )
            if key in self._unscheduled:
                self._unscheduled[key] = bool(names)
        if not names:
            return Again(_REMIND_SECONDS)
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        note = (
            "The pod cannot be scheduled on the nodes that it was released to, and its affinity cannot be "
            f"changed. A new pod could also use {', '.join(names[:_MOST_NAMED])}{more}"
        )
        if profile.on_stranded != "Evict":
            self._report(key, pod, f"{note}. Recreate the pod")
            return Again(_REMIND_SECONDS)
        attempt = self._evictor.evict(key, pod, requirements, profile)
        if attempt.note:
            self._report(key, pod, f"{note}. {attempt.note}")
        return Again(retry_after(self.loop.queue.waiting()) if attempt.retry else _REMIND_SECONDS)

    def resume(self) -> None:
        for key in self._unscheduled.copy():
            self.loop.queue.add(key, _GATHER_SECONDS)

    def count(self) -> int:
        return sum(self._unscheduled.copy().values())

    def _report(self, key: Key, pod: PlacedPod, note: str) -> None:
        self._recorder.report("stranded", Event(key, pod.uid, EventReason.STRANDED, note))

    def _pod_changed(self, key: Key, old: PlacedPod | None, new: PlacedPod | None) -> None:
        if new and new.unscheduled:
            with self._caches.fleet.lock:
                self._unscheduled.setdefault(key, False)
            self.loop.queue.add(key)
        elif old and old.unscheduled:
            with self._caches.fleet.lock:
                self._unscheduled.pop(key, None)

    def _node_changed(self, change: NodeChange) -> None:
        if change.requirements or change.old != change.new:
            self.resume()
