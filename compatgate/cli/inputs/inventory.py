"""The cluster's nodes and compatgate's configuration, read once."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.devices import Devices
from compatgate.cli.options import Cluster
from compatgate.cli.render.output import progress, warn
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.cluster.autoscalers import detect_once
from compatgate.cluster.gpu_slices import list_gpu_slices
from compatgate.cluster.nfd import list_reports
from compatgate.cluster.policies import list_policies
from compatgate.cluster.pool_records import pool_records
from compatgate.cluster.profiles import NamespaceChoice, read_choice
from compatgate.cluster.requirement_records import REQUIREMENT_RECORDS
from compatgate.cluster.scan_records import SCAN_RECORDS
from compatgate.config.load import ConfigError, parse_config
from compatgate.config.model import Configuration
from compatgate.decision.cluster import ClusterView
from compatgate.fleet.fleet import Fleet, FleetView
from compatgate.fleet.groups import read_members
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.installation import CONFIG_MAP
from compatgate.kube.errors import Forbidden, NotFound
from compatgate.kube.resources import CONFIG_MAPS, NAMESPACES, NODE_FEATURE_GROUPS, NODES
from compatgate.matching.features import FeatureStore
from compatgate.matching.requirement import Requirement
from compatgate.names import SourceName
from compatgate.objects import Json, key_of
from compatgate.placement.nodes import read_node
from compatgate.policies.model import Policy


def installed_config(cluster: Cluster) -> Configuration:
    """The defaults if compatgate is not installed, since specs can be tried on a cluster before it is."""
    where = f"{cluster.install_namespace}/{CONFIG_MAP}"
    try:
        with progress("Reading compatgate's configuration"):
            found = cluster.client.get(CONFIG_MAPS, CONFIG_MAP, cluster.install_namespace)
        return parse_config((found.get("data") or {}).get("config.yaml", ""), where)
    except NotFound:
        warn(f"there is no ConfigMap {where}, so the default settings are assumed; see --install-namespace")
    except Forbidden:
        warn(f"you may not read the ConfigMap {where}, so the default settings are assumed")
    except ConfigError as error:
        raise CommandError(*str(error).splitlines(), "is this CLI older than the installation?") from None
    return Configuration()


def read_cluster(
    cluster: Cluster,
    config: Configuration,
    nodes: Iterable[Json] | None = None,
    on_forbidden: Callable[[str, str], None] | None = None,
) -> ClusterView:
    """As the controller would see it at this moment. Groups are read when a decision asks for them.

    `on_forbidden` is told each kind that may not be listed, and what follows. Without it, that is an error
    for NodeFeatures, and a warning for ResourceSlices.
    """
    client, settings, store = cluster.client, config.node_features, FeatureStore()
    fleet = Fleet(config.pool_labels, config.controller.pool_ttl, most_labels=config.label_capacity)
    with progress("Listing nodes and their features"):
        for node in client.items(NODES) if nodes is None else nodes:
            fleet.set_node(key_of(node), None, read_node(node))
        try:
            reports = list_reports(client, settings)
        except Forbidden:
            if on_forbidden is None:
                raise
            on_forbidden("nodefeatures", "only platforms and labels are judged")
            reports = []
        if reports is None:
            warn("the cluster has no NodeFeature resource; install Node Feature Discovery")
        for report in reports or ():
            fleet.set_report(report.key, None, report)
        try:
            for key, gpu_slice in list_gpu_slices(client).items():
                fleet.set_slice(key, None, gpu_slice)
        except Forbidden:
            (on_forbidden or warn_forbidden)("resourceslices", "a GPU that only they describe is not known")
    with fleet.view() as view:
        autoscaler = detect_once(client, config.autoscaler, view.nodes.values()).autoscaler
        view.expects_nfd = lambda: autoscaler is not None and reports is not None
    if config.pool_labels or autoscaler:
        with suppress(Forbidden), fleet.view() as view:
            for record in pool_records(store).items(client, cluster.install_namespace):
                view.pools.learn(record)

    @cache
    def group(name: str) -> frozenset[str] | None:
        found = client.find(NODE_FEATURE_GROUPS, name, settings.namespace)
        return read_members(found) if found else None

    return ClusterView(
        fleet,
        group,
        without_nfd=reports is None,
        autoscaler=autoscaler,
        dra_resources=Devices(client).dra_resources,
    )


def warn_forbidden(what: str, consequence: str) -> None:
    warn(f"you may not list {what}, so {consequence}")


def namespace_choice(cluster: Cluster, config: Configuration) -> NamespaceChoice | None:
    try:
        found = cluster.client.find(NAMESPACES, cluster.namespace)
    except Forbidden:
        warn(f"you may not read the namespace {cluster.namespace}, so the default profile is assumed")
        return None
    return read_choice(found, config, cluster.install_namespace) if found else None


def applied_policies(cluster: Cluster, sources: Sequence[SourceName]) -> list[Policy]:
    """List the policies that bear on the chosen namespace, if `sources` read any."""
    if SourceName.POLICY not in sources:
        return []
    return list_policies(
        cluster.client, cluster.namespace, lambda kind: warn_forbidden(kind, "none is assumed")
    )


def recorded_scans(cluster: Cluster) -> Callable[[ScanRequest], BinaryScan | None]:
    """Return a function that finds what the controller has recorded for a request."""
    records = cache(partial(_recorded_scans, cluster))
    return lambda request: request.answer(records().get)


def read_fleet(cluster: Cluster, config: Configuration) -> FleetView:
    """Nothing changes this fleet, so its view may be kept."""
    with read_cluster(cluster, config) as view:
        return view.fleet


def candidates_in(fleet: FleetView) -> list[DescribedNode]:
    return [
        DescribedNode(name, node.platform, fleet.features(name), node.labels, node.cordoned, node.gpu)
        for name, node in sorted(fleet.nodes.items())
    ]


def _recorded_scans(cluster: Cluster) -> dict[str, BinaryScan]:
    # A request has many keys, so one list is cheaper than a request for each.
    try:
        records = SCAN_RECORDS.items(cluster.client, cluster.install_namespace)
        return {record.key: record.scan for record in records}
    except Forbidden:
        return {}


def recorded_requirement(cluster: Cluster, key: str, namespace: str) -> Requirement | None:
    """Return the requirement with this key, if the controller has recorded it for the namespace."""
    with suppress(Forbidden):
        record = REQUIREMENT_RECORDS.find(cluster.client, cluster.install_namespace, key)
        if record and record.serves(namespace):
            return record.requirement
    return None
