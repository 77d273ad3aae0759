"""The kinds of API object that we use, and their paths."""

from dataclasses import dataclass
from typing import Final
from urllib.parse import quote


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    plural: str

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", _segment(namespace)]
        parts.append(self.plural)
        if name is not None:
            parts.append(_segment(name))
        if subresource:
            parts.append(subresource)
        return "/".join(parts)


def _segment(name: str) -> str:
    # Quoting leaves these alone, and each would address another object than the one named.
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not a valid name")
    return quote(name, safe="")


CORE_EVENTS: Final = Resource("v1", "events")
CONFIG_MAPS: Final = Resource("v1", "configmaps")
NAMESPACES: Final = Resource("v1", "namespaces")
NODES: Final = Resource("v1", "nodes")
PODS: Final = Resource("v1", "pods")
SECRETS: Final = Resource("v1", "secrets")
SERVICE_ACCOUNTS: Final = Resource("v1", "serviceaccounts")
DAEMON_SETS: Final = Resource("apps/v1", "daemonsets")
REPLICA_SETS: Final = Resource("apps/v1", "replicasets")
STATEFUL_SETS: Final = Resource("apps/v1", "statefulsets")
CRON_JOBS: Final = Resource("batch/v1", "cronjobs")
JOBS: Final = Resource("batch/v1", "jobs")
EVENTS: Final = Resource("events.k8s.io/v1", "events")
LEASES: Final = Resource("coordination.k8s.io/v1", "leases")
WEBHOOK_CONFIGURATIONS: Final = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
VALIDATING_CONFIGURATIONS: Final = Resource(
    "admissionregistration.k8s.io/v1", "validatingwebhookconfigurations"
)
REGISTRATIONS: Final = (WEBHOOK_CONFIGURATIONS, VALIDATING_CONFIGURATIONS)
NODE_FEATURES: Final = Resource("nfd.k8s-sigs.io/v1alpha1", "nodefeatures")
OPENSHIFT_NODE_FEATURES: Final = Resource("nfd.openshift.io/v1alpha1", "nodefeatures")
NODE_FEATURE_GROUPS: Final = Resource("nfd.k8s-sigs.io/v1alpha1", "nodefeaturegroups")
DRA_VERSIONS: Final = ("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
RESOURCE_SLICES: Final = Resource(DRA_VERSIONS[0], "resourceslices")
BETA_RESOURCE_SLICES: Final = tuple(Resource(version, "resourceslices") for version in DRA_VERSIONS[1:])
NODE_POOLS: Final = Resource("karpenter.sh/v1", "nodepools")
CLUSTER_POLICIES: Final = Resource("compatgate.io/v1alpha1", "clustercompatibilitypolicies")
POLICIES: Final = Resource("compatgate.io/v1alpha1", "compatibilitypolicies")
