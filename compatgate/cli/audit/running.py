"""The steps of an audit: read, imagine the change, look up, judge."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from compatgate.cli.audit.changes import checked_change, policies_to_try
from compatgate.cli.audit.reading import read_inputs
from compatgate.cli.audit.request import AuditRequest
from compatgate.cli.inputs.bulk import BulkFinder
from compatgate.cli.inputs.facts import DirectFacts
from compatgate.cli.inputs.inventory import recorded_scans
from compatgate.cli.inputs.manifest_objects import NotJudged
from compatgate.cli.inputs.manifests import Manifests
from compatgate.cli.inputs.registries import Finder
from compatgate.cli.options import Cluster, RegistryFlags
from compatgate.cli.render.output import progress
from compatgate.decision.cluster import ClusterView
from compatgate.decision.resolver import FactProvider
from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.report import AuditReport, audit, fetch_ahead
from compatgate.operations.audit.whatif import Alteration, Altered
from compatgate.operations.audit.workloads import WorkloadKey
from compatgate.policies.model import Policy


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


def run_audit(request: AuditRequest, cluster: Cluster, flags: RegistryFlags) -> AuditResult:
    # 1. Read the policies to try, the workloads and the nodes, and imagine the change.
    namespace = (cluster.given_namespace or "default") if request.offline else cluster.namespace
    tried = policies_to_try(request.choice, namespace, cluster.given_namespace is not None)
    inputs = read_inputs(request, cluster, namespace)
    view, enforcement, workloads = inputs.nodes.view, inputs.enforcement, inputs.workloads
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
        if request.offline:
            direct = DirectFacts(finder, bulk=bulk)
        else:
            direct = DirectFacts(finder, recorded_scans(cluster), bulk)

        def facts_in(view: ClusterView, *more_policies: Policy) -> FactProvider:
            policies = [*enforcement.policies, *inputs.manifests.policies, *more_policies]
            provider = direct.provider(policies, request.choice.stakes(view.stakes()), view.pullers())
            return replace(provider, read_claim=inputs.devices.read_claim)

        present = AuditContext(
            view,
            inputs.nodes.devices(),
            facts_in(view),
            request.sources,
            enforcement.config,
            enforcement.namespaces,
            enforcement.installed,
            features_hidden="nodefeatures" in inputs.refused,
        )
        changed = None
        if altered:
            facts = facts_in(altered.cluster, *tried)
            changed = replace(present, cluster=altered.cluster, facts=facts, replaced=altered.replaced)
        fetch_ahead(workloads, [present, changed] if changed else [present], direct.scan_ahead)

        # 3. Judge.
        with progress("Judging the workloads"):
            report = audit(workloads, inputs.crashes, present, changed, bool(request.files))
    return AuditResult(report, changed or present, request, altered, inputs.refused, inputs.manifests)
