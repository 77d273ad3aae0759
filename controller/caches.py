"""Everything that the controller watches. Every replica keeps these warm, leader or not."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from compatgate.cluster.autoscalers import AutoscalerWatch
from compatgate.cluster.daemonsets import read_daemon_set
from compatgate.cluster.device_claims import DEVICE_CLASSES
from compatgate.cluster.gpu_slices import GPU_SLICES
from compatgate.cluster.image_records import IMAGE_RECORDS
from compatgate.cluster.platforms import NodePlatforms, kind_of
from compatgate.cluster.policies import Policies
from compatgate.cluster.pool_records import pool_records
from compatgate.cluster.profiles import Profiles
from compatgate.cluster.requirement_records import REQUIREMENT_RECORDS
from compatgate.cluster.scan_records import SCAN_RECORDS
from compatgate.cluster.stakes_record import STAKES_RECORD
from compatgate.config.model import Configuration
from compatgate.decision.cluster import ClusterView
from compatgate.fleet import node_features
from compatgate.fleet.device_classes import extended_resources, read_device_class
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.gpu_slices import read_slice
from compatgate.fleet.groups import read_members
from compatgate.kube.batching import WatchBatching
from compatgate.kube.client import Client
from compatgate.kube.informer import BRIEF_WATCH, Informer, Selection
from compatgate.kube.resources import (
    DAEMON_SETS,
    NODE_FEATURE_GROUPS,
    NODE_FEATURES,
    NODES,
    OPENSHIFT_NODE_FEATURES,
    PODS,
    Resource,
)
from compatgate.matching.features import FeatureStore
from compatgate.names import STATE_LABEL, State
from compatgate.objects import Json, Key
from compatgate.placement.nodes import read_node
from compatgate.placement.pods import is_gated, is_terminating
from controller.audit.pods import AuditedPods
from controller.placed.pods import PLACED_PODS, PlacedReader

# A gate can come from anywhere, with or without our label; but a gated pod has no node.
_UNBOUND_PODS = Selection(PODS, fields="spec.nodeName=", batching=WatchBatching(busy=0.05))
_MARKED_GATED = Selection(
    PODS,
    labels=f"{STATE_LABEL}={State.GATED}",
    page_size=250,
    name="marked-gated-pods",
    batching=WatchBatching(quiet=0.15, busy=0.15),
)


class Caches:
    """The controller's informers, and the fleet that those about nodes feed."""

    def __init__(self, client: Client, config: Configuration, namespace: str) -> None:
        self.namespace = namespace
        self._nfd_namespace = config.node_features.namespace
        feature_store = FeatureStore()

        self.profiles = Profiles(client, config, namespace)
        self.policies = Policies(client)
        self.gated = Informer(client, _UNBOUND_PODS, _if_gated)
        self.stripped = Informer(client, _MARKED_GATED, _uid_if_stripped)
        self.placed = Informer(client, PLACED_PODS, PlacedReader())
        self.audited = AuditedPods(partial(Informer, client), self.profiles)
        self.daemon_sets = Informer(client, Selection(DAEMON_SETS, page_size=100), read_daemon_set)

        self.nodes = Informer(client, Selection(NODES, page_size=250, watch_seconds=BRIEF_WATCH), read_node)
        self.platforms = NodePlatforms(self.nodes, kind_of, config)
        self.autoscalers = AutoscalerWatch(client, config.autoscaler, self.platforms)
        read_report = partial(node_features.read_report, settings=config.node_features, store=feature_store)
        self.features = Informer(client, _node_features(NODE_FEATURES), read_report)
        self.openshift_features = Informer(
            client, _node_features(OPENSHIFT_NODE_FEATURES, "openshift-nodefeatures"), read_report
        )
        self.gpu_slices = Informer(client, GPU_SLICES, read_slice)
        self.device_classes = Informer(client, DEVICE_CLASSES, read_device_class)
        self.groups = Informer(
            client,
            Selection(NODE_FEATURE_GROUPS, self._nfd_namespace, optional=True, watch_seconds=BRIEF_WATCH),
            read_members,
        )

        self.pool_records = pool_records(feature_store)
        self.pools = self.pool_records.informer(client, namespace)
        self.requirements = REQUIREMENT_RECORDS.informer(client, namespace)
        self.images = IMAGE_RECORDS.informer(client, namespace)
        self.scans = SCAN_RECORDS.informer(client, namespace)
        self.stakes = STAKES_RECORD.informer(client, namespace)

        self.fleet = Fleet(
            config.pool_labels, config.controller.pool_ttl, shared=True, most_labels=config.label_capacity
        )
        with self.fleet.view() as fleet:
            fleet.expects_nfd = lambda: self.autoscalers.found() is not None and not self._without_nfd()
        self.nodes.on_change(self.fleet.set_node)
        self.features.on_change(self.fleet.set_report)
        self.openshift_features.on_change(self.fleet.set_report)
        self.gpu_slices.on_change(self.fleet.set_slice)

        self.about_nodes: list[Informer[Any]] = [
            self.nodes,
            self.features,
            self.openshift_features,
            self.gpu_slices,
            self.device_classes,
            self.requirements,
            self.pools,
            *self.autoscalers.informers,
        ]
        """The informers that a decision about nodes depends on."""
        if any(profile.node_feature_groups for profile in config.profiles):
            self.about_nodes.append(self.groups)
        self.all: list[Informer[Any]] = [
            self.profiles.informer,
            self.gated,
            self.placed,
            *self.about_nodes,
            *self.policies.informers,
            self.scans,
            self.stakes,
            self.images,
        ]
        """The informers that readiness and the reconcilers wait for."""
        if config.label_capacity:
            self.all.append(self.daemon_sets)
        self.running: list[Informer[Any]] = [*self.all, self.audited.informer, self.stripped]
        """The informers to start, which include two that nothing waits for."""

    def nodes_known(self) -> bool:
        """Whether everything about nodes has been listed. Nothing is decided about nodes before that."""
        return all(informer.synced.is_set() for informer in self.about_nodes)

    def whole(self) -> bool:
        """Whether every cache has been listed once."""
        return all(informer.synced.is_set() for informer in self.all)

    def current(self) -> bool:
        """Whether every cache's watch is keeping up."""
        return all(informer.current() for informer in self.all)

    def nodes_current(self) -> bool:
        """Whether the caches that a node is judged by are keeping up."""
        return all(informer.current() for informer in self.about_nodes)

    def view(self) -> ClusterView:
        return ClusterView(
            self.fleet,
            lambda name: self.groups.get(Key(self._nfd_namespace, name)),
            nodes_unknown=partial(_awaited, [self.nodes]),
            features_unknown=partial(_awaited, self.about_nodes),
            without_nfd=self._without_nfd(),
            autoscaler=self.autoscalers.found(),
            dra_resources=self._dra_resources,
        )

    def on_listed(self, handler: Callable[[], None]) -> None:
        """Call `handler` after each cache's first list, and once when the broken ones have been listed again.

        A restart of the API server breaks every cache, and a handler may go through every pod.
        """
        listed_before: set[Informer[Any]] = set()

        def listed(informer: Informer[Any]) -> None:
            if informer not in listed_before or not any(other.awaits_list() for other in self.all):
                handler()
            listed_before.add(informer)

        for informer in self.all:
            informer.on_listed(partial(listed, informer))

    def _dra_resources(self) -> dict[str, str]:
        return extended_resources(self.device_classes.snapshot().values())

    def _without_nfd(self) -> bool:
        return self.features.absent and self.openshift_features.absent


def _node_features(resource: Resource, name: str = "") -> Selection:
    return Selection(
        resource, page_size=node_features.PAGE_SIZE, optional=True, name=name, watch_seconds=BRIEF_WATCH
    )


def _awaited(informers: Iterable[Informer[Any]]) -> str:
    """Return the end of "Waiting for ..." for the first cache that is not current, or "" if all are."""
    for informer in informers:
        if informer.current():
            continue
        if not informer.synced.is_set():
            return "compatgate to read the cluster's nodes"
        return (
            f"compatgate's cache of {informer.name} to be current again. "
            "`compatgate status` says why it is not"
        )
    return ""


def _uid_if_stripped(pod: Json) -> str | None:
    return None if is_gated(pod) or is_terminating(pod) else str(pod["metadata"]["uid"])


def _if_gated(pod: Json) -> Json | None:
    return pod if is_gated(pod) and not is_terminating(pod) else None
