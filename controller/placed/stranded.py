"""Pods that cannot be scheduled: has their labels written, and reports those that still miss a node."""

import time

from compatgate.config.model import Profile
from compatgate.decision import wording
from compatgate.decision.needs import Needs, recorded_needs
from compatgate.decision.outcomes import Hold
from compatgate.decision.replacement import missed_nodes
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.table import NodeChange
from compatgate.kube.events import Event
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.names import EventReason
from compatgate.objects import Key
from compatgate.placement.constraints import Constraints
from compatgate.placement.platforms import without_platforms
from compatgate.placement.view import PodView
from controller.labels import NodeLabeller
from controller.placed.eviction import EvictionAttempt, Evictor, retry_after
from controller.placed.pods import PlacedPod
from controller.placed.settling import SettlingPeriods
from controller.reconciler import Context, Reconciler

_GATHER_SECONDS = 1.0
_REMIND_SECONDS = 60.0
_MOST_NAMED = 10


class StrandedReconciler(Reconciler[Key]):
    def __init__(self, context: Context, evictor: Evictor, labeller: NodeLabeller) -> None:
        super().__init__(context, "stranded")
        self.evictor = evictor
        self.labeller = labeller
        self._unscheduled: set[Key] = set()
        self._settling = SettlingPeriods()

    def watch(self) -> None:
        self.caches.placed.on_change(self._pod_changed)
        self.caches.fleet.on_change(self._node_changed)
        self.caches.groups.on_change(lambda *_: self.resume())
        super().watch()

    def reconcile(self, key: Key) -> Outcome:
        pod = self.caches.placed.get(key)
        if pod is None or pod.unscheduled is None or pod.terminating or not self.caches.whole():
            self._settling.end(key)
            return Done()
        if pod.platforms:
            self._settling.end(key)
            return self._only_platforms(key, pod, pod.unscheduled)

        view, now = pod.unscheduled, time.time()
        profile = self.caches.profiles.for_placed_pod(key.namespace)
        needs = recorded_needs(pod.receipt, key.namespace, self.records.get)
        with self.caches.view() as cluster:
            if self._awaits_labels(pod, needs, cluster.fleet, now):
                return Again(_GATHER_SECONDS)
            missed = cluster.fleet.remember(
                ("missed", view, needs, profile, int(now), len(cluster.fleet.labels.tracked())),
                lambda: missed_nodes(view, needs, profile, cluster, now),
            )
        if isinstance(missed, Hold) and missed.reason is EventReason.NO_COMPATIBLE_NODES:
            # As when a queue has added a nodeSelector since. The scheduler cannot say what the images lack.
            self.recorder.report("gate", Event(key, pod.uid, *missed.notes[0]))
        if isinstance(missed, Hold) or not missed:
            self._settling.end(key)
            return Again(_REMIND_SECONDS)
        return self._stranded(key, pod, needs, profile, missed)

    def resume(self) -> None:
        for key in self._unscheduled.copy():
            self.loop.queue.add(key, _GATHER_SECONDS)

    def count(self) -> int:
        return len(self._unscheduled & self._settling.pods())

    def _awaits_labels(self, pod: PlacedPod, needs: Needs, fleet: FleetView, now: float) -> bool:
        """Ask for the node labels in the pod's affinity, and tell whether any has yet to be taken up."""
        relied_on = [requirement for requirement in needs.requirements if requirement.key in pod.labels]
        self.labeller.want(fleet, relied_on)
        untracked = {requirement.key for requirement in relied_on} - fleet.labels.tracked()
        return any(fleet.labels.coming(key, now) for key in untracked)

    def _stranded(
        self, key: Key, pod: PlacedPod, needs: Needs, profile: Profile, missed: list[str]
    ) -> Outcome:
        seconds = self._settling.seconds(key, pod.uid)
        attempt = EvictionAttempt("Recreate the pod")
        if profile.on_stranded == "Evict":
            attempt = self.evictor.evict(key, pod, needs, profile, seconds)
        if attempt.note:
            nodes = ", ".join(missed[:_MOST_NAMED])
            if len(missed) > _MOST_NAMED:
                nodes += f" and {len(missed) - _MOST_NAMED} more"
            note = (
                "The pod cannot be scheduled on the nodes that it was released to, and its affinity cannot "
                f"be changed. A new pod could also use {nodes}. {attempt.note}"
            )
            self.recorder.report("stranded", Event(key, pod.uid, EventReason.STRANDED, note))
        if attempt.retry:
            return Again(retry_after(self.loop.queue.waiting(), attempt.at_least))
        return Again(_REMIND_SECONDS)

    def _only_platforms(self, key: Key, pod: PlacedPod, view: PodView) -> Outcome:
        """Say so if no node has the pod's platform. The scheduler only blames an affinity that we wrote.

        If the pod's own constraints match no node either, they are the cause, and the scheduler is right.
        """
        # A released pod's receipt tells its own constraints. The webhook leaves only the list of platforms.
        authored = view.own if pod.receipt.images else without_platforms(view.own, pod.platforms.split(","))

        def is_to_blame() -> bool:
            nodes = fleet.nodes.values()
            if any(map(view.written.admits, nodes)):
                return False
            return authored == Constraints() or any(map(authored.admits, nodes))

        with self.caches.fleet.view() as fleet:
            to_blame = fleet.remember((view.written, authored), is_to_blame)
        if to_blame:
            note = wording.no_platform(pod.platforms)
            self.recorder.report("gate", Event(key, pod.uid, EventReason.NO_COMPATIBLE_NODES, note))
        return Again(_REMIND_SECONDS)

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
