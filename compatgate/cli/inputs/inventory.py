"""The cluster's nodes and compatgate's configuration, read once."""

from contextlib import suppress

from compatgate.cli.errors import CommandError
from compatgate.cli.options import Cluster
from compatgate.cli.render.output import progress, warn
from compatgate.cli.render.verdicts import DescribedNode
from compatgate.cluster.records import DAMAGED, read_requirement_record, requirement_record_name
from compatgate.config.load import ConfigError, parse_config
from compatgate.config.model import Configuration
from compatgate.fleet.fleet import Fleet, load_fleet
from compatgate.installation import CONFIG_MAP
from compatgate.kube.errors import Forbidden, NotFound
from compatgate.kube.resources import CONFIG_MAPS, NODES
from compatgate.matching.requirement import Requirement
from compatgate.objects import key_of
from compatgate.placement.nodes import read_node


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


def read_fleet(cluster: Cluster, config: Configuration) -> Fleet:
    with progress("Listing nodes and their features"):
        try:
            return load_fleet(cluster.client, config.node_features)
        except NotFound:
            warn("the cluster has no NodeFeature resource; install Node Feature Discovery")
        fleet = Fleet()
        for node in cluster.client.items(NODES):
            fleet.set_node(key_of(node), None, read_node(node))
        return fleet


def candidates_in(fleet: Fleet) -> list[DescribedNode]:
    return [
        DescribedNode(name, fleet.nodes[name].platform, fleet.features(name)) for name in sorted(fleet.nodes)
    ]


def recorded_requirement(cluster: Cluster, key: str) -> Requirement | None:
    with suppress(Forbidden, NotFound, *DAMAGED):
        record = cluster.client.get(CONFIG_MAPS, requirement_record_name(key), cluster.install_namespace)
        return read_requirement_record(record).requirement
    return None
