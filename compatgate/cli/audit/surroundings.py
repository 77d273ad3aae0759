"""The nodes and the settings that workloads are judged against: a cluster's, or those that files give."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from compatgate.cli.inputs.devices import Devices
from compatgate.cli.inputs.feature_files import SavedCluster
from compatgate.cli.render.output import counted, warn
from compatgate.cluster.profiles import NamespaceChoice, read_choice
from compatgate.config.model import Configuration
from compatgate.decision.cluster import ClusterView
from compatgate.fleet.autoscaling import NODE_POOL_LABEL, detect
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.fleet.room import offered_through_dra
from compatgate.names import ENABLED_LABEL
from compatgate.objects import Json, Key, labels_of
from compatgate.placement.gpus import GPU_CLASS
from compatgate.policies.model import Policy
from compatgate.text import some


@dataclass(frozen=True, slots=True)
class Enforcement:
    """How compatgate is set up, if it is."""

    installed: bool
    config: Configuration
    namespaces: Mapping[str, NamespaceChoice]
    policies: Sequence[Policy]


@dataclass(frozen=True, slots=True)
class AuditedNodes:
    view: ClusterView
    with_gpu_slices: Set[str]

    def devices(self) -> dict[str, set[str]]:
        """Return the nodes that offer each extended resource."""
        offering: defaultdict[str, set[str]] = defaultdict(set)
        dra_resources = self.view.dra_resources()
        for node in self.view.fleet.nodes.values():
            for resource in (*dict(node.allocatable), *offered_through_dra(node, dra_resources)):
                if "/" in resource:
                    offering[resource].add(node.name)
        if self.with_gpu_slices:
            offering[GPU_CLASS] = set(self.with_gpu_slices)
        return dict(offering)


def saved_nodes(saved: SavedCluster, config: Configuration, devices: Devices) -> AuditedNodes:
    fleet = Fleet(config.pool_labels, config.controller.pool_ttl, most_labels=config.label_capacity)
    for node in saved.nodes:
        fleet.set_node(Key("", node.name), None, node)
        if (features := saved.features.get(node.name)) is not None:
            report = FeatureReport.standing_for(node.name, features)
            fleet.set_report(report.key, None, report)
    if strays := sorted(saved.features.keys() - {node.name for node in saved.nodes}):
        warn(f"--features has no Node for the features of {counted(len(strays), 'node')}: {some(strays)}")
    provisioned = any(NODE_POOL_LABEL in node.labels for node in saved.nodes)
    autoscaler = detect(config.autoscaler, False, provisioned, False).autoscaler
    view = ClusterView(
        fleet, without_nfd=not saved.features, autoscaler=autoscaler, dra_resources=devices.dra_resources
    )
    return AuditedNodes(view, saved.with_gpu_slices)


def saved_enforcement(namespaces: Mapping[str, Json], own_namespace: str) -> Enforcement:
    """Return what the files' Namespaces show. An installation is taken to have the default settings."""
    config = Configuration()
    installed = any(ENABLED_LABEL in labels_of(namespace) for namespace in namespaces.values())
    choices = {name: read_choice(obj, config, own_namespace) for name, obj in namespaces.items()}
    return Enforcement(installed, config, choices, policies=())
