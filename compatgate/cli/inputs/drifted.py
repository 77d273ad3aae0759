"""The pods that the controller has labelled as drifted, each with what its node lacks now."""

from dataclasses import dataclass
from functools import cache

from compatgate.cli.inputs.inventory import installed_config, read_fleet, recorded_requirement
from compatgate.cli.options import Cluster
from compatgate.cli.render.output import progress
from compatgate.cluster.drift import describe_drift
from compatgate.cluster.references import LIVE_PODS
from compatgate.kube.resources import PODS
from compatgate.names import DRIFT_LABEL
from compatgate.objects import Json, key_of
from compatgate.placement.receipt import Receipt, receipt_of


@dataclass(frozen=True, slots=True)
class Drifted:
    namespace: str
    name: str
    node: str
    why: str


def read_drifted(cluster: Cluster, namespace: str | None) -> list[Drifted]:
    """The reason is worked out again, because the event that gave it expires."""
    with progress("Listing pods"):
        pods = list(cluster.client.items(PODS, namespace, labels=f"{DRIFT_LABEL}=true", fields=LIVE_PODS))
    if not pods:
        return []
    fleet = read_fleet(cluster, installed_config(cluster))
    recorded = cache(lambda key: recorded_requirement(cluster, key))

    def why(pod: Json, node: str) -> str:
        checked = (receipt_of(pod) or Receipt()).images
        images = {i.image: found for i in checked if i.requirement and (found := recorded(i.requirement))}
        if node not in fleet.nodes:
            return "Its node no longer exists"
        if not images:
            return "Its recorded requirements cannot be read; see its events"
        return describe_drift(fleet, node, images) or "Its node fits again, or its features are missing"

    bound = ((pod, pod["spec"].get("nodeName", "")) for pod in pods)
    return [Drifted(*key_of(pod), node, why(pod, node)) for pod, node in bound]
