"""What an audit lists in the cluster. A list that is refused is noted, and the rest goes on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Final

from compatgate.cli.audit.surroundings import AuditedNodes, Enforcement
from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.inventory import installed_config, read_cluster, warn_forbidden
from compatgate.cli.inputs.nodes import pointing_to_features
from compatgate.cli.inputs.settings_objects import with_labels_applied
from compatgate.cli.options import Cluster
from compatgate.cli.render.output import progress
from compatgate.cluster.policies import list_policies
from compatgate.cluster.profiles import NamespaceChoice, read_choice
from compatgate.config.model import Configuration
from compatgate.installation import DEPLOYMENTS, WEBHOOK_CONFIGURATION
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    JOBS,
    NAMESPACES,
    NODES,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    WEBHOOK_CONFIGURATIONS,
    Resource,
)
from compatgate.names import SourceName
from compatgate.objects import Json
from compatgate.operations.audit.workloads import WorkloadSorter
from compatgate.policies.model import Policy

_RUNTIME_CLASSES: Final = Resource("node.k8s.io/v1", "runtimeclasses")
# Owners before what they own.
_KINDS: Final = {
    "CronJob": CRON_JOBS,
    "Deployment": DEPLOYMENTS,
    "StatefulSet": STATEFUL_SETS,
    "DaemonSet": DAEMON_SETS,
    "Job": JOBS,
    "ReplicaSet": REPLICA_SETS,
    "Pod": PODS,
}


class Lister:
    """Lists what an audit needs in one namespace or, if that is None, in all."""

    def __init__(self, cluster: Cluster, namespace: str | None) -> None:
        self.refused: list[str] = []
        self._cluster = cluster
        self._client = cluster.client
        self._namespace = namespace

    def workloads(self, sorter: WorkloadSorter) -> None:
        """Add every workload and pod that the user may list to the sorter."""
        with suppress(Forbidden):
            if self._namespace and not self._client.find(NAMESPACES, self._namespace):
                raise CommandError(f"there is no namespace {self._namespace}")
        refused = []
        for kind, resource in _KINDS.items():
            try:
                with progress(f"Listing {kind}s"):
                    for obj in self._client.items(resource, self._namespace):
                        sorter.add(obj | {"kind": kind})
            except Forbidden:
                refused.append(kind)
        if len(refused) == len(_KINDS):
            where = f"namespace {self._namespace}" if self._namespace else "all namespaces; try -n"
            raise CommandError(f"you may not list pods or workloads in {where}")
        for kind in refused:
            lost = "none can be found misplaced" if kind == "Pod" else "they are known only by their pods"
            self._note_refusal(_KINDS[kind].plural, lost)

    def enforcement(
        self, chosen: Sequence[SourceName], namespaces: Sequence[str], written: dict[str, Json]
    ) -> Enforcement:
        """Read the policies, and how compatgate is set up for these namespaces once `written` is applied."""
        installed = True
        with suppress(Forbidden):
            installed = self._client.find(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION) is not None
        config = installed_config(self._cluster) if installed else Configuration()
        policies: list[Policy] = []
        if SourceName.POLICY in chosen:
            refused = partial(self._note_refusal, consequence="none is assumed")
            policies = list_policies(self._client, self._namespace, refused)
        return Enforcement(
            installed, config, self._choices(config, namespaces, written) if installed else {}, policies
        )

    def require_nodes(self) -> None:
        """Stop before any other list if the nodes may not be listed, since all else is then in vain."""
        with pointing_to_features("pass -n NAMESPACE --features nodes.yaml"):
            next(iter(self._client.items(NODES, page_size=1)), None)

    def runtime_classes(self) -> dict[str, Json]:
        with self._unless_refused("runtimeclasses", "their node selectors and tolerations are not counted"):
            return {obj["metadata"]["name"]: obj for obj in self._client.items(_RUNTIME_CLASSES)}
        return {}

    def nodes(self, config: Configuration) -> AuditedNodes:
        view = read_cluster(self._cluster, config, on_forbidden=self._note_refusal)
        return AuditedNodes(view, frozenset(view.fleet.with_gpu_slices))

    def _choices(
        self, config: Configuration, names: Sequence[str], written: dict[str, Json]
    ) -> dict[str, NamespaceChoice]:
        # A namespace that does not exist yet, as a chart's may not, would start with no label.
        namespaces: dict[str, Json] = {name: {"metadata": {"name": name}} for name in names}
        with self._unless_refused("namespaces", "none is assumed to have a label of compatgate's"):
            if len(names) == 1:
                namespaces[names[0]] = self._client.find(NAMESPACES, names[0]) or namespaces[names[0]]
            else:
                namespaces |= {obj["metadata"]["name"]: obj for obj in self._client.items(NAMESPACES)}
        namespaces = with_labels_applied(namespaces, written)
        return {
            name: read_choice(namespaces[name], config, self._cluster.install_namespace) for name in names
        }

    @contextmanager
    def _unless_refused(self, what: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except Forbidden:
            self._note_refusal(what, consequence)

    def _note_refusal(self, what: str, consequence: str) -> None:
        self.refused.append(what)
        warn_forbidden(what, consequence)
