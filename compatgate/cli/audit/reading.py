"""Reads the workloads, the nodes and the settings of an audit, from files or from the cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compatgate.cli.audit.listing import Lister
from compatgate.cli.audit.request import AuditRequest
from compatgate.cli.audit.surroundings import AuditedNodes, Enforcement, saved_enforcement, saved_nodes
from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.devices import Devices
from compatgate.cli.inputs.feature_files import read_saved_cluster
from compatgate.cli.inputs.manifests import Manifests, read_manifests
from compatgate.cli.inputs.settings_objects import SettingsObjects
from compatgate.cli.options import Cluster
from compatgate.cli.render.output import counted, warn
from compatgate.objects import Json
from compatgate.operations.audit.admission import apply_runtime_classes, read_runtime_class
from compatgate.operations.audit.crashes import CrashLog
from compatgate.operations.audit.workloads import Workload, WorkloadSorter


@dataclass(frozen=True, slots=True)
class AuditInputs:
    crashes: CrashLog
    workloads: list[Workload]
    manifests: Manifests
    nodes: AuditedNodes
    enforcement: Enforcement
    devices: Devices
    refused: list[str]


def read_inputs(request: AuditRequest, cluster: Cluster, namespace: str) -> AuditInputs:
    """Read all that needs no registry. `namespace` is for the manifests that name none."""
    sorter = WorkloadSorter()
    manifests = _manifests(request, namespace)
    for pod in manifests.pods:
        sorter.add_written(pod.key, pod.template, pod.origin)
    saved = read_saved_cluster(request.node_files) if request.node_files else None
    settings = manifests.settings.laid_over(saved.settings) if saved else manifests.settings
    devices = Devices(None if request.offline else cluster.client, settings)
    if saved and request.offline:
        workloads = _as_admitted(sorter, settings, dict)
        enforcement = saved_enforcement(settings.of_kind("Namespace"), cluster.install_namespace)
        nodes = saved_nodes(saved, enforcement.config, devices)
        return AuditInputs(sorter.crashes, workloads, manifests, nodes, enforcement, devices, refused=[])

    lister = Lister(cluster, _scope(request, manifests))
    if not saved:
        lister.require_nodes()
    if not request.files:
        lister.workloads(sorter)
    workloads = _as_admitted(sorter, settings, lister.runtime_classes)
    namespaces = sorted({workload.key.namespace for workload in workloads})
    enforcement = lister.enforcement(request.sources, namespaces, manifests.settings.of_kind("Namespace"))
    if saved:
        nodes = saved_nodes(saved, enforcement.config, devices)
        _warn_of_other_nodes(workloads, nodes)
    else:
        nodes = lister.nodes(enforcement.config)
    return AuditInputs(sorter.crashes, workloads, manifests, nodes, enforcement, devices, lister.refused)


def _as_admitted(
    sorter: WorkloadSorter, settings: SettingsObjects, list_runtime_classes: Callable[[], dict[str, Json]]
) -> list[Workload]:
    """Return the workloads, with what their RuntimeClasses add. Those are listed only if one is used."""
    workloads = sorter.workloads()
    using = [
        workload for workload in workloads if any(each.view.runtime_class for each in workload.templates)
    ]
    if using:
        objects = list_runtime_classes() | settings.of_kind("RuntimeClass")
        classes = {name: read_runtime_class(obj) for name, obj in objects.items()}
        for workload in using:
            apply_runtime_classes(workload, classes)
    return workloads


def _manifests(request: AuditRequest, namespace: str) -> Manifests:
    manifests = read_manifests(request.files, namespace, skipped=request.node_files)
    if manifests.others["Node"] or manifests.others["NodeFeature"]:
        warn("the Nodes and NodeFeatures among the manifests are not used; give each such file to --features")
    if request.files and not (manifests.pods or manifests.not_judged or request.allow_empty):
        raise CommandError(
            f"{', '.join(request.files)}: no pod or workload; expected what `helm template` prints",
            "if that is no mistake, pass --allow-empty",
        )
    return manifests


def _scope(request: AuditRequest, manifests: Manifests) -> str | None:
    """Return the one namespace that the audit is about, or None for all."""
    if not manifests.pods:
        return request.namespace
    named = {pod.key.namespace for pod in manifests.pods}
    return named.pop() if len(named) == 1 else None


def _warn_of_other_nodes(workloads: Sequence[Workload], nodes: AuditedNodes) -> None:
    known = nodes.view.fleet.nodes
    if count := sum(pod.node not in known for workload in workloads for pod in workload.pods):
        warn(f"--features lacks the node of {counted(count, 'pod')}, so only their next pods are judged")
