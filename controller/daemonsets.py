"""Labels the nodes that a DaemonSet's images cannot run on, if its template asks to be kept off them."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from compatgate.cluster.daemonsets import DaemonSet
from compatgate.decision.node_fit import Fits, node_fit, refusal_of
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.table import NodeChange
from compatgate.kube.errors import Conflict, NotFound, Refused
from compatgate.kube.loop import Again, Done, Outcome
from compatgate.names import NUDGED_ANNOTATION, UNFIT_LABEL_DOMAIN
from compatgate.objects import Json, Key, annotations_of, created_at, format_time
from compatgate.placement.constraints import constraints_of
from compatgate.placement.edits import with_annotations
from compatgate.placement.nodes import Node
from compatgate.placement.patch import guarded_patch
from compatgate.placement.pods import daemon_set_of, unfit_label
from controller.dependencies import DependencyIndex
from controller.labels import NodeLabeller
from controller.needs import NeedsReader
from controller.reconciler import Context, Reconciler

_GATHER_SECONDS = 0.5
_NUDGE_SECONDS = 3.0
_REFRESH_SECONDS = 20.0


class DaemonSetReconciler(Reconciler[str]):
    """Keeps each DaemonSet's label on its unfit nodes. The queue's keys are the labels.

    A label is put only on a node whose pod is held, since the DaemonSet controller deletes a running one.
    """

    def __init__(self, context: Context, labeller: NodeLabeller, needs: NeedsReader) -> None:
        super().__init__(context, "daemonsets")
        self._labeller = labeller
        self._needs = needs
        self._owners: dict[str, Key] = {}
        self._held: DependencyIndex[str] = DependencyIndex()
        self._carriers: DependencyIndex[str] = DependencyIndex()
        self._by_lookup = needs.follower(lambda keys: self._wake(map(unfit_label, keys)))

    def watch(self) -> None:
        if self.settings.node_labels.enabled:
            self.caches.daemon_sets.on_change(self._daemon_set_changed)
            self.caches.gated.on_change(self._pod_changed)
            self.caches.fleet.on_change(self._node_changed)
            self.caches.profiles.informer.on_change(lambda *_: self.resume())
            self.caches.policies.on_change(self._policies_changed)
            super().watch()

    def reconcile(self, label: str) -> Outcome:
        held = self._held_by_node(label)
        carriers = {key.name for key in self._carriers.followers(label)}
        if not held and not carriers:
            if key := self._owners.get(label):
                self._by_lookup.follow(key, ())
            return Done()
        if not self.caches.whole():
            return Again(_NUDGE_SECONDS)
        unfit = self._unfit(label, held, carriers)
        with self.caches.fleet.view() as fleet:
            changes = [fleet.nodes[name] for name in (unfit ^ carriers) & fleet.nodes.keys()]
        for node in changes:
            self._labeller.pace()
            self.api.label_node(node, {label: "true" if node.name in unfit else None})
        stuck = [held[name] for name in held.keys() & unfit & carriers]
        for pod in stuck:
            self._nudge(pod)
        return Again(_NUDGE_SECONDS if stuck else _REFRESH_SECONDS)

    def resume(self) -> None:
        self._wake({*self._held.followed(), *self._carriers.followed()})

    def _unfit(self, label: str, held: dict[str, Json], carriers: set[str]) -> set[str]:
        """Return the nodes that should have the label, among those that have it or have a held pod."""
        key = self._owners.get(label)
        if key is None or not self.caches.profiles.opted_in(key.namespace):
            return set()
        owner = self.caches.daemon_sets.get(key)
        if owner is None:
            return set()
        # As at admission, a pod with no pull secrets of its own gets its ServiceAccount's.
        secrets = owner.template.pull_secrets or self.api.pull_secrets(Key(key.namespace, owner.account))
        profile = self.caches.profiles.for_placed_pod(key.namespace)
        template, nodes = replace(owner.template, pull_secrets=secrets), carriers.union(held)
        needs = self._needs.read(key, template, profile, self._by_lookup, nodes=nodes)
        unfit = set()
        with self.caches.view() as cluster:
            for name in nodes:
                fit = node_fit(needs, name, cluster)
                if refusal_of(fit) and all(map(cluster.fleet.current, needs.requirements)):
                    unfit.add(name)
                elif not isinstance(fit, Fits) and name in carriers:
                    unfit.add(name)  # In doubt, a node keeps what it has.
        return unfit

    def _held_by_node(self, label: str) -> dict[str, Json]:
        pods = filter(None, map(self.caches.gated.get, self._held.followers(label)))
        return {name: pod for pod in pods for name in constraints_of(pod).pinned or ()}

    def _nudge(self, pod: Json) -> None:
        """Touch a held pod, ever more rarely. A node's label alone does not wake the DaemonSet controller."""
        now = time.time()
        pause = max(_NUDGE_SECONDS - 1, (now - created_at(pod)) / 4)
        last = annotations_of(pod).get(NUDGED_ANNOTATION, "")
        if format_time(now - pause) < last <= format_time(now):
            return
        nudged = with_annotations(pod, {NUDGED_ANNOTATION: format_time(now)})
        with suppress(Conflict, NotFound, Refused):
            self.api.patch_pod(pod, guarded_patch(pod, nudged))

    def _wake(self, labels: Iterable[str]) -> None:
        for label in labels:
            self.loop.queue.add(label, _GATHER_SECONDS)

    def _policies_changed(self, namespace: str | None) -> None:
        for label in {*self._held.followed(), *self._carriers.followed()}:
            owner = self._owners.get(label)
            if owner and namespace in (None, owner.namespace):
                self._wake([label])

    def _daemon_set_changed(self, key: Key, _old: DaemonSet | None, new: DaemonSet | None) -> None:
        if new:
            self._owners[unfit_label(key)] = key
        else:
            self._owners.pop(unfit_label(key), None)
            self._by_lookup.follow(key, ())
        self._wake([unfit_label(key)])

    def _pod_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        pod = new or old
        if pod and (owner := daemon_set_of(pod)):
            self._held.follow(key, [unfit_label(owner)] if new else [])
            if new and unfit_label(owner) in self._owners:
                self._wake([unfit_label(owner)])

    def _node_changed(self, _fleet: FleetView, change: NodeChange) -> None:
        labels = _unfit_labels(change.new)
        if labels or _unfit_labels(change.old):
            self._carriers.follow(Key("", change.name), labels)
            self._wake(labels)


def _unfit_labels(node: Node | None) -> list[str]:
    return [label for label in node.labels if UNFIT_LABEL_DOMAIN in label] if node else []
