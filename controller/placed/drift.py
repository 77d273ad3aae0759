"""Pods whose node no longer meets what was recorded for them."""

from collections.abc import Mapping

from compatgate.cluster.drift import describe_drift
from compatgate.cluster.profiles import NamespaceChoice
from compatgate.config.model import Profile
from compatgate.fleet.fleet import NodeChange
from compatgate.kube.client import Client
from compatgate.kube.errors import NotFound
from compatgate.kube.events import Event, Recorder
from compatgate.kube.loop import Again, Done, Loop, Outcome
from compatgate.kube.resources import PODS
from compatgate.matching.requirement import Requirement
from compatgate.names import DRIFT_LABEL, EventReason
from compatgate.objects import Key
from controller.caches import Caches
from controller.placed.eviction import Evictor, retry_after
from controller.placed.pods import PlacedPod
from controller.requirements import Requirements
from controller.topics import Topics

_REMIND_SECONDS = 300.0


class DriftReconciler:
    def __init__(
        self, client: Client, caches: Caches, records: Requirements, recorder: Recorder, evictor: Evictor
    ) -> None:
        self.loop: Loop[Key] = Loop("drift", self.reconcile)
        self._client = client
        self._caches = caches
        self._records = records
        self._recorder = recorder
        self._evictor = evictor
        self._by_node: Topics[str] = Topics()
        caches.placed.on_change(self._pod_changed)
        caches.fleet.on_change(self._node_changed)
        caches.profiles.informer.on_change(self._namespace_changed)
        for informer in caches.all:
            informer.on_listed(self.resume)

    def reconcile(self, key: Key) -> Outcome:
        pod = self._caches.placed.get(key)
        if pod is None or not pod.node or pod.terminating or not self._caches.whole():
            return Done()
        recorded = {image: found for image, name in pod.images if (found := self._records.get(name))}
        fleet = self._caches.fleet
        with fleet.lock:
            note = describe_drift(fleet, pod.node, recorded)
            recovered = note is None and self._fits(pod)
        if note is not None:
            return self._drifted(key, pod, recorded, note)
        if recovered and pod.drifted:
            self._label(key, pod, None)
        return Done()

    def resume(self) -> None:
        if self._caches.whole():
            for key, pod in self._caches.placed.snapshot().items():
                self._consider(key, pod)

    def count(self) -> int:
        return sum(pod.drifted for pod in self._caches.placed.snapshot().values())

    def _drifted(self, key: Key, pod: PlacedPod, recorded: Mapping[str, Requirement], note: str) -> Outcome:
        try:
            if not pod.drifted:
                self._label(key, pod, "true")
        finally:
            self._recorder.report("drift", Event(key, pod.uid, EventReason.DRIFT, note))
        profile = self._caches.profiles.for_placed_pod(key.namespace)
        if not isinstance(profile, Profile) or profile.on_drift != "Evict" or len(recorded) < len(pod.images):
            return Again(_REMIND_SECONDS)
        attempt = self._evictor.evict(key, pod, tuple(dict.fromkeys(recorded.values())), profile)
        if attempt.note:
            self._recorder.report(
                "eviction", Event(key, pod.uid, EventReason.DRIFT, f"{attempt.note}. {note}")
            )
        return Again(retry_after(self.loop.queue.waiting()) if attempt.retry else _REMIND_SECONDS)

    def _label(self, key: Key, pod: PlacedPod, value: str | None) -> None:
        patch = {"metadata": {"uid": pod.uid, "labels": {DRIFT_LABEL: value}}}
        try:
            self._client.patch(PODS, key.name, patch, key.namespace)
        except NotFound:
            return

    def _fits(self, pod: PlacedPod) -> bool:
        recorded = (self._records.get(name) for _, name in pod.images)
        with self._caches.fleet.lock:
            return all(r is not None and self._caches.fleet.score(r, pod.node) is not None for r in recorded)

    def _consider(self, key: Key, pod: PlacedPod) -> None:
        """Nearly every pod fits its node, and is not worth a trip through the queue."""
        if pod.node and pod.images and (pod.drifted or not self._fits(pod)):
            self.loop.queue.add(key)

    def _pod_changed(self, key: Key, _old: PlacedPod | None, new: PlacedPod | None) -> None:
        self._by_node.follow(key, [new.node] if new and new.node and new.images else [])
        if new and self._caches.nodes_known():
            self._consider(key, new)

    def _node_changed(self, change: NodeChange) -> None:
        if change.requirements or change.features != change.old_features:
            for key in self._by_node.followers(change.name):
                self.loop.queue.add(key)

    def _namespace_changed(
        self, namespace: Key, old: NamespaceChoice | None, new: NamespaceChoice | None
    ) -> None:
        for key, pod in self._caches.placed.snapshot().items() if old and new else ():
            if pod.drifted and key.namespace == namespace.name:
                self.loop.queue.add(key)
