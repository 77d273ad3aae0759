"""Collects node labels and records that no pod has needed for a while."""

import time
from collections.abc import Set

from compatgate.fleet.fleet import FleetView
from compatgate.kube.loop import Again, Outcome
from controller.labels import NodeLabeller
from controller.reconciler import Context, Reconciler

_SWEEP = "sweep"
_LONGEST_PAUSE = 60.0


class IdleClock:
    """How long each key has gone unused. It starts afresh with each leader, which errs toward keeping."""

    def __init__(self) -> None:
        self._since: dict[str, float] = {}

    def expired(self, unused: Set[str], now: float, ttl: float) -> set[str]:
        self._since = {key: self._since.get(key, now) for key in unused}
        return {key for key, since in self._since.items() if now - since >= ttl}

    def restart(self, keys: Set[str]) -> None:
        self._since = {key: since for key, since in self._since.items() if key not in keys}


class Sweeper(Reconciler[str]):
    """Goes by what pods refer to and by the clock. Look-ups, and so their failures, play no part."""

    def __init__(self, context: Context, labeller: NodeLabeller) -> None:
        super().__init__(context, "collector")
        self.labeller, self.ttl = labeller, self.settings.requirement_ttl
        self._labels, self._stored = IdleClock(), IdleClock()

    def resume(self) -> None:
        self._labels, self._stored = IdleClock(), IdleClock()
        self.loop.queue.add(_SWEEP)

    def reconcile(self, _key: str) -> Outcome:
        if self.caches.whole():
            now, pods = time.time(), self.caches.placed.snapshot().values()
            self._collect_labels({key for pod in pods for key in pod.labels}, now)
            unlabelled = {key for key, record in self.records.all().items() if not record.labelled}
            unused = unlabelled - {key for each in {pod.receipt for pod in pods} for key in each.requirements}
            for key in self._stored.expired(unused, now, self.ttl):
                self.records.delete_unless_used(key, since=now - self.ttl)
        return Again(min(self.ttl / 4, _LONGEST_PAUSE))

    def _collect_labels(self, used: Set[str], now: float) -> None:
        with self.caches.fleet.view() as fleet:
            # A label in use must be kept up, even if a race or a change of settings has left it untracked.
            self.labeller.want(fleet, filter(None, map(self.records.get, used)))
            known = fleet.labels.on_nodes() | fleet.labels.tracked() | fleet.labels.last_wanted.keys()
            idle = self._labels.expired(known - used, now, self.ttl)
            expired = {key for key in idle if self._unwanted(fleet, key, now)}
        if not expired:
            return
        # Our cache has only the pods that still carry our state label, and a mistake here could end a pod.
        in_use = self.api.labels_in_use()
        self._labels.restart(expired)
        with self.caches.fleet.view() as fleet:
            for key in [key for key in expired - in_use if self._unwanted(fleet, key, now)]:
                fleet.labels.retire(key)
                if requirement := self.records.get(key):
                    self.records.unlabel(requirement)

    def _unwanted(self, fleet: FleetView, key: str, now: float) -> bool:
        """A pod may be on its way out of the gate with this label."""
        wanted = fleet.labels.last_wanted.get(key)
        return wanted is None or now - wanted >= self.ttl
