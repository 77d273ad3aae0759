"""The one picture of the cluster's nodes that every decision is made from."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import contextmanager

from compatgate.fleet.labels import LabelLedger
from compatgate.fleet.node_features import FeatureReport
from compatgate.fleet.pools import PoolBook
from compatgate.fleet.table import NodeChange, NodeTable
from compatgate.objects import Key
from compatgate.placement.nodes import Node


class FleetView(NodeTable):
    """The fleet, standing still, with what is derived from it. Not to be kept past `Fleet.view`."""

    def __init__(self, pool_labels: Set[str], pool_ttl: float) -> None:
        super().__init__()
        self.pools = PoolBook(self, pool_labels, pool_ttl)
        self.labels = LabelLedger(self)


class Fleet:
    """Thread-safe. Listeners run before any other thread sees the change, so they are never behind it."""

    def __init__(
        self, pool_labels: Set[str] = frozenset(), pool_ttl: float = 0, clock: Callable[[], float] = time.time
    ) -> None:
        self._lock = threading.RLock()
        self._view = FleetView(pool_labels, pool_ttl)
        self._clock = clock
        self._listeners: list[Callable[[FleetView, NodeChange], None]] = []

    def on_change(self, listener: Callable[[FleetView, NodeChange], None]) -> None:
        self._listeners.append(listener)

    @contextmanager
    def view(self) -> Iterator[FleetView]:
        """Every other reader and writer waits meanwhile, so do no I/O inside."""
        with self._lock:
            yield self._view

    def set_node(self, key: Key, _old: Node | None, new: Node | None) -> None:
        with self.view() as view:
            self._announce(view.set_node(key.name, new))

    def set_report(self, key: Key, old: FeatureReport | None, new: FeatureReport | None) -> None:
        with self.view() as view:
            self._announce(view.set_report(key, old, new))

    def _announce(self, changes: Iterable[NodeChange]) -> None:
        for change in changes:
            self._view.pools.node_changed(change, self._clock())
            self._view.labels.node_changed(change)
            for listener in self._listeners:
                listener(self._view, change)
