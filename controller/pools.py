"""Stores what pools are like, so that an empty one is still known after a restart."""

import time

from compatgate.cluster.pool_records import pool_record_body, pool_record_name
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.pools import SCALE_DOWN_SECONDS
from compatgate.fleet.samples import PoolKey, PoolRecord
from compatgate.fleet.table import NodeChange
from compatgate.kube.errors import Refused
from compatgate.kube.loop import Again, Done, GiveUp, Outcome
from compatgate.objects import Key
from controller.reconciler import Context, Reconciler

# Describing a pool reads all its nodes, so changes are gathered first, for longer in a larger pool.
_GATHER_SECONDS, _GATHER_PER_NODE = 0.5, 0.005


class PoolKeeper(Reconciler[PoolKey]):
    def __init__(self, context: Context) -> None:
        super().__init__(context, "pools")
        self._refresh = min(self.settings.pool_ttl / 10, 3600.0)

    def watch(self) -> None:
        self.caches.fleet.on_change(self._node_changed)
        self.caches.pools.on_change(self._record_changed)
        super().watch()

    def reconcile(self, key: PoolKey) -> Outcome:
        if not self.caches.nodes_known():
            return Done()
        with self.caches.fleet.view() as fleet:
            wanted = fleet.pools.record(key, time.time())
            if wanted is None:
                fleet.pools.drop(key)
        stored = self.caches.pools.get(Key(self.caches.namespace, pool_record_name(key)))
        if wanted is None:
            if stored:
                self.api.delete_record(pool_record_name(key))
            return Done()
        if (
            not stored
            or stored.samples != wanted.samples
            or wanted.last_seen - stored.last_seen > self._refresh
        ):
            try:
                self.api.put_record(pool_record_body(wanted))
            except Refused as error:
                # Too varied to store. What was stored before is no longer true.
                self.api.delete_record(pool_record_name(key))
                return GiveUp(str(error))
        return Again(min(self._refresh, SCALE_DOWN_SECONDS))

    def resume(self) -> None:
        with self.caches.fleet.view() as fleet:
            for key in fleet.pools.known():
                self.loop.queue.add(key)

    def _node_changed(self, fleet: FleetView, change: NodeChange) -> None:
        for key in fleet.pools.keys_of(change.old) | fleet.pools.keys_of(change.new):
            self.loop.queue.add(key, _GATHER_SECONDS + _GATHER_PER_NODE * fleet.pools.size(key))

    def _record_changed(self, _key: Key, old: PoolRecord | None, new: PoolRecord | None) -> None:
        with self.caches.fleet.view() as fleet:
            if new:
                fleet.pools.learn(new)
            elif old:
                # Deleting its record is how an operator says that a pool has changed.
                fleet.pools.drop(old.pool)
                self.loop.queue.add(old.pool)
