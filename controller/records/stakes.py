"""Follows whether binaries are worth reading, and records that for the webhook."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Final

from compatgate.cluster.stakes_record import STAKES_KEY
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.stakes import MachineKind, ScanStakes, remembered_kinds
from compatgate.fleet.table import NodeChange
from compatgate.kube.informer import Informer
from compatgate.kube.loop import Again, Outcome
from controller.reconciler import Context, Reconciler
from controller.records.store import RecordStore

# No change announces that a remembered pool has expired.
_REFRESH_SECONDS: Final = 300.0


class StakesReconciler(Reconciler[str]):
    """Its counts change under the fleet's lock, so no decision sees a node before the stakes have it."""

    def __init__(self, context: Context, store: RecordStore[ScanStakes]) -> None:
        super().__init__(context, "stakes")
        self._store = store
        self._kinds: dict[str, MachineKind] = {}
        self._counts: Counter[MachineKind] = Counter()
        self._autoscaled = False
        self._stakes = ScanStakes.among(())
        self._handlers: list[Callable[[], None]] = []

    def current(self) -> ScanStakes | None:
        """Return the stakes. Until the nodes have been read, those that were recorded, if any were."""
        return self._stakes if self.caches.nodes_known() else self._store.desired(STAKES_KEY)

    def on_change(self, handler: Callable[[], None]) -> None:
        self._handlers.append(handler)

    def watch(self) -> None:
        self.caches.fleet.on_change(self._node_changed)
        informers: list[Informer[Any]] = [
            self.caches.stakes,
            self.caches.pools,
            *self.caches.autoscalers.informers,
        ]
        for informer in informers:
            informer.on_change(lambda *_: self.resume())
        super().watch()

    def reconcile(self, _key: str) -> Outcome:
        with self.caches.fleet.view() as fleet:
            self._recount(fleet)
            stakes = self._stakes
        if stakes != self._store.desired(STAKES_KEY):
            self._store.put(stakes)
            for handler in self._handlers:
                handler()
        return Again(_REFRESH_SECONDS)

    def resume(self) -> None:
        self.loop.queue.add(STAKES_KEY)

    def _node_changed(self, fleet: FleetView, change: NodeChange) -> None:
        if change.rescored:
            return
        kinds_before = set(self._counts)
        if change.name in self._kinds:
            self._counts -= Counter([self._kinds.pop(change.name)])
        if change.name in fleet.nodes:
            kind = self._kinds[change.name] = MachineKind.of(fleet.facts(change.name))
            self._counts[kind] += 1
        # A node's label can be the only sign of an autoscaler.
        if set(self._counts) != kinds_before or self._has_autoscaler() != self._autoscaled:
            self._recount(fleet)
            self.resume()

    def _recount(self, fleet: FleetView) -> None:
        self._autoscaled = self._has_autoscaler()
        kinds = [*self._counts, *remembered_kinds(fleet, self._autoscaled)]
        self._stakes = ScanStakes.among(kinds, self._autoscaled)

    def _has_autoscaler(self) -> bool:
        return self.caches.autoscalers.found() is not None
