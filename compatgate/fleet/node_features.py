"""NodeFeature objects, and how those of one node add up."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from sys import intern
from typing import TYPE_CHECKING

from compatgate.matching.features import Features, FeatureStore, merge_features
from compatgate.names import NFD_NODE_LABEL
from compatgate.objects import Json, Key, key_of, labels_of

if TYPE_CHECKING:
    # Offline `check` must start without pydantic.
    from compatgate.config.model import NodeFeatures

# An object is up to 250 KB, and a page is held whole while it is read.
PAGE_SIZE = 25
_WORKER_DOMAINS = ("cpu", "kernel", "local", "memory", "network", "pci", "storage", "system", "usb")


@dataclass(frozen=True, slots=True)
class FeatureReport:
    """One NodeFeature."""

    node: str
    rank: tuple[bool, str, str]
    features: Features

    @property
    def from_worker(self) -> bool:
        """nfd-worker names its object after the node."""
        return self.rank[1] == self.node


def read_report(obj: Json, settings: "NodeFeatures", store: FeatureStore) -> FeatureReport | None:
    namespace, name = key_of(obj)
    node = labels_of(obj).get(NFD_NODE_LABEL)
    own = namespace == settings.namespace
    if not node or not (own or not settings.allowed_namespaces or namespace in settings.allowed_namespaces):
        return None
    features = store.read((obj.get("spec") or {}).get("features"))
    return FeatureReport(intern(node), rank_of(Key(namespace, name), settings.namespace), features)


def rank_of(key: Key, nfd_namespace: str) -> tuple[bool, str, str]:
    """NFD's order of merging: its own namespace first, then by name, then by namespace."""
    return key.namespace != nfd_namespace, intern(key.name), intern(key.namespace)


def merge_reports(parts: Iterable[FeatureReport]) -> Features:
    return merge_features(part.features for part in sorted(parts, key=lambda part: part.rank))


class Description:
    """What is known of one node's features.

    nfd-worker's object vanishes whenever its pod restarts, so it is kept while the same Node lives, as is
    a node's only object. Deleting any other object withdraws its features.
    """

    __slots__ = ("_kept", "_live", "_node_uids", "_withdrawn")

    def __init__(self) -> None:
        self._live: dict[Key, FeatureReport] = {}
        self._node_uids: dict[Key, str | None] = {}
        self._kept: FeatureReport | None = None
        self._withdrawn: dict[Key, frozenset[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._live) or self._kept is not None

    def put(self, key: Key, part: FeatureReport, node_uid: str | None) -> None:
        self._live[key], self._node_uids[key] = part, node_uid
        self._withdrawn.pop(key, None)
        if self._kept and (part.from_worker or not self._kept.from_worker):
            self._kept = None

    def remove(self, key: Key, node_uid: str | None) -> None:
        part, described = self._live.pop(key), self._node_uids.pop(key)
        if node_uid is None or described != node_uid:
            return
        replaced = any(other.from_worker for other in self._live.values())
        if (part.from_worker and not replaced) or not self:
            self._kept = part
        elif not part.from_worker:
            self._withdrawn[key] = frozenset(part.features)

    def node_joined(self, uid: str) -> None:
        self._node_uids = {key: described or uid for key, described in self._node_uids.items()}

    def node_left(self) -> None:
        self._kept = None
        self._withdrawn.clear()

    def merged(self) -> Features | None:
        parts = self._parts()
        if len(parts) > 1:
            return merge_reports(parts)
        return parts[0].features if parts else None

    def may_be_missing(self, features: Set[str]) -> bool:
        """Whether a NodeFeature that is not there could be the one to supply any of these."""
        parts = self._parts()
        if any(not withdrawn.isdisjoint(features) for withdrawn in self._withdrawn.values()):
            return True
        unpublished = (name for name in features if not any(name in part.features for part in parts))
        worker = any(part.from_worker for part in parts)
        return any(not (worker and name.partition(".")[0] in _WORKER_DOMAINS) for name in unpublished)

    def _parts(self) -> list[FeatureReport]:
        return [*self._live.values(), *filter(None, [self._kept])]
