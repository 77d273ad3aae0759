"""NodeFeature objects, and how those of one node add up."""

from collections.abc import Hashable, Iterable, Set
from dataclasses import dataclass, field
from sys import intern
from typing import TYPE_CHECKING, Final, Self

from compatgate.matching.features import LOCAL_LABEL, Features, FeatureStore, merge_features
from compatgate.names import NFD_NODE_LABEL
from compatgate.objects import Json, Key, created_at, key_of, labels_of, parse_time
from compatgate.placement.nodes import Node

if TYPE_CHECKING:
    # Offline `check` must start without pydantic.
    from compatgate.config.model import NodeFeatures

# An object is up to 250 KB, and a page is held whole while it is read.
PAGE_SIZE: Final = 25
_WORKER_DOMAINS: Final = ("cpu.", "kernel.", "memory.", "network.", "pci.", "storage.", "system.", "usb.")
# A worker that is not a pod can start before its kubelet has registered the Node.
_HEAD_START_SECONDS: Final = 600.0


@dataclass(frozen=True, slots=True)
class Provenance:
    """What a NodeFeature's metadata tells of the machine that it is about."""

    created: float = 0.0
    written: float | None = None
    node_uid: str = ""
    """The uid of the Node that owns it, if one does."""
    by_pod: bool = False
    revision: Hashable = None
    """Changes when its publisher writes it, even with the same features."""


@dataclass(frozen=True, slots=True)
class FeatureReport:
    """One NodeFeature."""

    node: str
    rank: tuple[bool, str, str]
    """NFD's order of merging: its own namespace first, then by name, then by namespace."""
    features: Features
    from_worker: bool
    api_version: str = ""
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def standing_for(cls, node: str, features: Features) -> Self:
        """Return one report for all that is known of a node, as from a file or in a what-if."""
        return cls(node, (False, node, ""), features, from_worker=True)

    @property
    def in_nfd_namespace(self) -> bool:
        elsewhere, _, _ = self.rank
        return not elsewhere

    @property
    def namespace(self) -> str:
        return self.key.namespace

    @property
    def key(self) -> Key:
        _, name, namespace = self.rank
        return Key(namespace, name)

    def describes(self, node: Node, written_for: str | None = None) -> bool:
        """Whether it is about this very Node, and not left over from another machine of that name.

        `written_for` is the uid of the Node that had the name when this report arrived, if one had.
        """
        provenance = self.provenance
        if provenance.node_uid:
            return provenance.node_uid == node.uid
        if provenance.written is not None:
            head_start = node.created - provenance.written
            if head_start < 0:
                return True
            if provenance.by_pod and head_start > 0:
                return False
            if self.from_worker and head_start > _HEAD_START_SECONDS:
                return False
        return written_for in (None, node.uid)


def read_report(obj: Json, settings: "NodeFeatures", store: FeatureStore) -> FeatureReport | None:
    key = key_of(obj)
    node = labels_of(obj).get(NFD_NODE_LABEL)
    if not node or not settings.allows(key.namespace):
        return None
    features, from_worker = read_published(obj.get("spec") or {}, key.name == node, store)
    rank = rank_of(key, settings.namespace)
    api_version = intern(obj.get("apiVersion", ""))
    return FeatureReport(intern(node), rank, features, from_worker, api_version, _provenance(obj))


def read_published(spec: Json, named_after_node: bool, store: FeatureStore) -> tuple[Features, bool]:
    """Return a NodeFeature's features, and whether nfd-worker published it.

    Labels count as features too, except nfd-worker's, which only repeat its features.
    """
    features = store.read(spec.get("features"))
    if named_after_node and any(name.startswith(_WORKER_DOMAINS) for name in features):
        return features, True
    if labels := spec.get("labels"):
        features = merge_features([store.read({"attributes": {LOCAL_LABEL: {"elements": labels}}}), features])
    return features, False


def _provenance(obj: Json) -> Provenance:
    metadata = obj["metadata"]
    owners = {owner["kind"]: owner["uid"] for owner in metadata.get("ownerReferences") or ()}
    return Provenance(
        created=created_at(obj) if "creationTimestamp" in metadata else 0.0,
        written=_spec_written_at(metadata),
        node_uid=owners.get("Node", ""),
        by_pod="Pod" in owners,
        revision=hash((metadata.get("uid"), metadata.get("generation"), *owners.values())),
    )


def _spec_written_at(metadata: Json) -> float | None:
    times = []
    for entry in metadata.get("managedFields") or ():
        if "f:spec" in (entry.get("fieldsV1") or ()) and entry.get("time"):
            times.append(parse_time(entry["time"]))
    return max(times, default=None)


def rank_of(key: Key, nfd_namespace: str) -> tuple[bool, str, str]:
    return key.namespace != nfd_namespace, intern(key.name), intern(key.namespace)


def merge_reports(reports: Iterable[FeatureReport]) -> Features | None:
    """Merge one node's reports in NFD's order, or return None if it has none.

    Two installs of NFD describe one machine twice, and merging would count each device twice.
    So one worker's report counts: that in NFD's configured namespace, or else the newest.
    """
    counted: dict[Hashable, FeatureReport] = {}
    for report in sorted(reports, key=_precedence):
        publisher = "nfd-worker" if report.from_worker else report.rank
        counted[publisher] = report
    parts = [report.features for report in sorted(counted.values(), key=lambda report: report.rank)]
    if not parts:
        return None
    return parts[0] if len(parts) == 1 else merge_features(parts)


def _precedence(report: FeatureReport) -> tuple[bool, float, tuple[bool, str, str], str]:
    return report.in_nfd_namespace, report.provenance.created, report.rank, report.api_version


class NodeReports:
    """The NodeFeatures of one node.

    nfd-worker's object vanishes whenever its pod restarts, so it is kept while the same Node lives, as is
    a node's only object. Deleting any other object withdraws its features.
    """

    __slots__ = ("_kept", "_left_at", "_live", "_withdrawn")

    def __init__(self) -> None:
        self._live: dict[Hashable, tuple[FeatureReport, str | None]] = {}
        """The reports that exist, each with the uid of the Node that it was written for."""
        self._kept: FeatureReport | None = None
        self._left_at = 0.0
        """When the last Node of this name was seen to go."""
        self._withdrawn: dict[Hashable, frozenset[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._live) or self._kept is not None

    def put(self, report: FeatureReport, node: Node | None) -> None:
        self._live[_identity(report)] = report, node.uid if node else None
        self._withdrawn.pop(_identity(report), None)
        if self._kept and (_replaces(report, self._kept) or not self._kept.from_worker):
            self._kept = None

    def remove(self, report: FeatureReport, node: Node | None) -> None:
        _, written_for = self._live.pop(_identity(report), (None, ""))
        if node is None or not self._is_about(report, node, written_for):
            return
        others = self.reports(node)
        replaced = any(_replaces(other, report) for other in others)
        if not others or (report.from_worker and not replaced):
            self._kept = report
        elif not report.from_worker:
            self._withdrawn[_identity(report)] = frozenset(report.features)

    def node_joined(self, uid: str) -> None:
        self._live = {key: (report, written_for or uid) for key, (report, written_for) in self._live.items()}

    def node_left(self, now: float) -> None:
        self._left_at = now
        self._kept = None
        self._withdrawn.clear()

    def reports(self, node: Node) -> list[FeatureReport]:
        """Return the reports that are about this very Node."""
        live = [
            report for report, written_for in self._live.values() if self._is_about(report, node, written_for)
        ]
        return [*live, self._kept] if self._kept else live

    def withdrew(self, features: Set[str]) -> bool:
        """Whether a NodeFeature that is gone had a part in any of these."""
        return any(not withdrawn.isdisjoint(features) for withdrawn in self._withdrawn.values())

    def _is_about(self, report: FeatureReport, node: Node, written_for: str | None) -> bool:
        """Whether a report describes this Node. The last write for the one before may be heard of late."""
        written = report.provenance.written
        if written is not None and written < min(self._left_at, node.created):
            return False
        return report.describes(node, written_for)


def _identity(report: FeatureReport) -> Hashable:
    return report.api_version, report.rank


def _replaces(report: FeatureReport, worker: FeatureReport) -> bool:
    """Whether `report` takes the place of a worker's report that has vanished.

    A second install of NFD does not speak for the configured one while that one's worker restarts.
    """
    return report.from_worker and (report.in_nfd_namespace or not worker.in_nfd_namespace)
