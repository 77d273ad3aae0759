"""Stores what pools are like, so that an empty one is still known after a restart."""

import time

from compatgate.cluster.pool_records import PoolKey, PoolRecord
from compatgate.config.model import Configuration
from compatgate.fleet.fleet import NodeChange
from compatgate.kube.client import Client
from compatgate.kube.errors import Refused
from compatgate.kube.loop import Again, Done, GiveUp, Loop, Outcome
from compatgate.kube.resources import CONFIG_MAPS
from compatgate.objects import Key
from controller.caches import Caches
from controller.pools.book import SCALE_DOWN_SECONDS, PoolBook
from controller.requirements import put_record

# Describing a pool reads all its nodes, so changes are gathered first, for longer in a larger pool.
_GATHER_SECONDS, _GATHER_PER_NODE = 0.5, 0.005


class PoolKeeper:
    def __init__(self, client: Client, config: Configuration, namespace: str, caches: Caches) -> None:
        labels = {p.pool_label for p in config.profiles if p.placement == "Pools" and p.pool_label}
        self.loop: Loop[PoolKey] = Loop("pools", self._store)
        self.book = PoolBook(caches.fleet, labels, config.controller.pool_ttl)
        self._client = client
        self._namespace = namespace
        self._caches = caches
        self._refresh = min(config.controller.pool_ttl / 10, 3600.0)
        if labels:
            caches.fleet.on_change(self._node_changed)
            caches.pools.on_change(self._record_changed)
            for informer in caches.about_nodes:
                informer.on_listed(self.resume)

    def resume(self) -> None:
        with self._caches.fleet.lock:
            for key in self.book.known():
                self.loop.queue.add(key)

    def _node_changed(self, change: NodeChange) -> None:
        for key in self.book.node_changed(change, time.time()):
            self.loop.queue.add(key, _GATHER_SECONDS + _GATHER_PER_NODE * self.book.size(key))

    def _record_changed(self, _key: Key, old: PoolRecord | None, new: PoolRecord | None) -> None:
        with self._caches.fleet.lock:
            if new:
                self.book.learn(new)
            elif old:
                # Deleting its record is how an operator says that a pool has changed.
                self.book.drop(old.pool)
                self.loop.queue.add(old.pool)

    def _store(self, key: PoolKey) -> Outcome:
        if not self._caches.nodes_known():
            return Done()
        with self._caches.fleet.lock:
            wanted = self.book.record(key, time.time())
            if wanted is None:
                self.book.drop(key)
        stored = self._caches.pools.get(Key(self._namespace, key.record_name))
        if wanted is None:
            if stored:
                self._client.delete(CONFIG_MAPS, key.record_name, self._namespace)
            return Done()
        if (
            not stored
            or stored.samples != wanted.samples
            or wanted.last_seen - stored.last_seen > self._refresh
        ):
            try:
                put_record(self._client, self._namespace, wanted.body())
            except Refused as error:
                # Too varied to store. What was stored before is no longer true.
                self._client.delete(CONFIG_MAPS, key.record_name, self._namespace)
                return GiveUp(str(error))
        return Again(min(self._refresh, SCALE_DOWN_SECONDS))
