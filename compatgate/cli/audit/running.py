"""The steps of an audit: list, look up, imagine the change, judge."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from compatgate.cli.audit.changes import checked_change, policies_to_try
from compatgate.cli.audit.listing import Lister
from compatgate.cli.audit.surroundings import AuditedNodes, Enforcement, saved_enforcement, saved_nodes
from compatgate.cli.errors import CommandError
from compatgate.cli.inputs.bulk import BulkFinder
from compatgate.cli.inputs.devices import Devices
from compatgate.cli.inputs.facts import DirectFacts
from compatgate.cli.inputs.feature_files import read_saved_cluster
from compatgate.cli.inputs.inventory import recorded_scans
from compatgate.cli.inputs.manifest_objects import NotJudged
from compatgate.cli.inputs.manifests import Manifests, read_manifests
from compatgate.cli.inputs.registries import Finder
from compatgate.cli.inputs.settings_objects import SettingsObjects
from compatgate.cli.inputs.source_options import SourceChoice
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cli.render.output import counted, progress, warn
from compatgate.config.model import Profile
from compatgate.decision.cluster import ClusterView
from compatgate.decision.resolver import FactProvider
from compatgate.names import DEFAULT_PROFILE, SourceName
from compatgate.objects import Json
from compatgate.operations.audit.admission import apply_runtime_classes, read_runtime_class
from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.report import AuditReport, audit, fetch_ahead
from compatgate.operations.audit.whatif import Alteration, Altered
from compatgate.operations.audit.workloads import Workload, WorkloadKey, WorkloadSorter
from compatgate.policies.model import Policy


@dataclass(frozen=True, slots=True)
class AuditRequest:
    namespace: str | None
    """None for all."""
    files: Sequence[str]
    """The manifests to judge, in place of the cluster's workloads."""
    node_files: Sequence[str]
    """The files that describe the nodes, in place of the cluster's."""
    choice: SourceChoice
    alteration: Alteration
    pull_secrets: bool = False
    allow_empty: bool = False

    @property
    def offline(self) -> bool:
        """Whether files give everything, so that no kubeconfig is read."""
        return bool(self.files and self.node_files)

    @property
    def sources(self) -> tuple[SourceName, ...]:
        return self.choice.enabled(Profile(name=DEFAULT_PROFILE).sources)


@dataclass(frozen=True)
class AuditResult:
    report: AuditReport
    context: AuditContext
    """The one that the rows are of."""
    request: AuditRequest
    altered: Altered | None
    """Set if any change was tried, even one of policies alone."""
    refused: list[str]
    manifests: Manifests

    @cached_property
    def not_judged(self) -> dict[WorkloadKey, list[NotJudged]]:
        """The parts that could not be judged, by their object."""
        parts = defaultdict(list)
        for part in self.manifests.not_judged:
            parts[part.key].append(part)
        return dict(parts)


@dataclass(frozen=True, slots=True)
class _Subject:
    """All that is read before any registry is asked."""

    sorter: WorkloadSorter
    workloads: list[Workload]
    manifests: Manifests
    nodes: AuditedNodes
    enforcement: Enforcement
    devices: Devices
    refused: list[str]


def run_audit(request: AuditRequest, cluster: Cluster, flags: RegistryFlags) -> AuditResult:
    # 1. Read the policies to try, the workloads and the nodes, and imagine the change.
    namespace = (cluster.given_namespace or "default") if request.offline else cluster.namespace
    tried = policies_to_try(request.choice, namespace, cluster.given_namespace is not None)
    subject = _read(request, cluster, namespace)
    view, enforcement, workloads = subject.nodes.view, subject.enforcement, subject.workloads
    altered = None
    if tried or request.alteration != Alteration():
        altered = checked_change(view, request.alteration)

    with Finder(flags, enforcement.config.registries) as finder:
        # 2. Look up every image at once.
        views = [view, altered.cluster] if altered else [view]
        platforms = frozenset(node.platform for each in views for node in each.fleet.nodes.values()) - {""}
        bulk = BulkFinder(finder, platforms, cluster.client if request.pull_secrets else None)
        for workload in workloads:
            workload.templates = {
                bulk.as_admitted(template, workload.key.namespace): None for template in workload.templates
            }
        direct = (
            DirectFacts(finder, bulk=bulk)
            if request.offline
            else DirectFacts(finder, recorded_scans(cluster), bulk)
        )

        def facts_in(view: ClusterView, *more_policies: Policy) -> FactProvider:
            policies = [*enforcement.policies, *subject.manifests.policies, *more_policies]
            provider = direct.provider(policies, request.choice.stakes(view.stakes()), view.pullers())
            return replace(provider, read_claim=subject.devices.read_claim)

        present = AuditContext(
            view,
            subject.nodes.devices(),
            facts_in(view),
            request.sources,
            enforcement.config,
            enforcement.namespaces,
            enforcement.installed,
            features_hidden="nodefeatures" in subject.refused,
        )
        changed = None
        if altered:
            facts = facts_in(altered.cluster, *tried)
            changed = replace(present, cluster=altered.cluster, facts=facts, replaced=altered.replaced)
        fetch_ahead(workloads, [present, changed] if changed else [present], direct.scan_ahead)

        # 3. Judge.
        with progress("Judging the workloads"):
            report = audit(workloads, subject.sorter.crashes, present, changed, bool(request.files))
    return AuditResult(report, changed or present, request, altered, subject.refused, subject.manifests)


def _read(request: AuditRequest, cluster: Cluster, namespace: str) -> _Subject:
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
        return _Subject(sorter, workloads, manifests, nodes, enforcement, devices, refused=[])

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
    return _Subject(sorter, workloads, manifests, nodes, enforcement, devices, lister.refused)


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
