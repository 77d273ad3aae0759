"""Checks on the nodes, and on what describes them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compatgate.config.model import NodeFeatures, Profile
from compatgate.fleet.node_features import FeatureReport
from compatgate.fleet.stakes import ScanStakes
from compatgate.names import SourceName
from compatgate.operations.status.finding import Diagnosis, error, ok, some_of, warning
from compatgate.placement.nodes import Node


def check_coverage(
    nodes: Mapping[str, Node],
    reports: Sequence[FeatureReport] | None,
    settings: NodeFeatures,
    by_platform: bool,
) -> Diagnosis:
    """Check that every node has a NodeFeature that counts.

    `reports` are from every namespace. `by_platform` says that Platform, which needs no NFD, is a source.
    """
    nothing_covered = warning if by_platform else error
    if reports is None:
        return nothing_covered(
            "the cluster has no NodeFeature API, so no need of a CPU or a kernel is checked, "
            "and every pod with an artifact is held unless its rules read only Node labels",
            "Install Node Feature Discovery.",
        )
    if not nodes:
        return warning("the cluster has no nodes", "Add one.")
    present = [report for report in reports if report.node in nodes]
    counted = [report for report in present if settings.allows(report.namespace)]
    covered = {report.node for report in counted if report.describes(nodes[report.node])}
    if not (missing := sorted(nodes.keys() - covered)):
        return ok(f"{len(nodes):,} of {len(nodes):,} nodes have a NodeFeature")
    message = (
        f"{len(covered):,} of {len(nodes):,} nodes have a NodeFeature; "
        f"no pod with an artifact can go to {some_of(missing)}"
    )
    remedy = "Run nfd-worker there, with tolerations for their taints."
    if left_over := sorted({report.node for report in counted} - covered):
        remedy += f" What describes {some_of(left_over)} is about an earlier Node of the same name."
    elif ignored := sorted({report.namespace for report in present if report.node not in covered}):
        remedy = f"Add {some_of(ignored)} to the configuration's nodeFeatures.allowedNamespaces."
    return warning(message, remedy) if covered else nothing_covered(message, remedy)


def check_installs(reports: Iterable[FeatureReport], settings: NodeFeatures) -> Iterator[Diagnosis]:
    """Warn if several installs of NFD describe one node."""
    namespaces_by_node: defaultdict[str, set[str]] = defaultdict(set)
    for report in reports:
        if report.from_worker and settings.allows(report.namespace):
            namespaces_by_node[report.node].add(report.namespace)
    if twice := sorted(node for node, namespaces in namespaces_by_node.items() if len(namespaces) > 1):
        namespaces = sorted({namespace for node in twice for namespace in namespaces_by_node[node]})
        counts = f"that in {settings.namespace}" if settings.namespace in namespaces else "the newest"
        yield warning(
            f"more than one NFD install describes {some_of(twice)}, from {some_of(namespaces)}; "
            f"only one report counts, {counts}",
            "Keep one install (NVIDIA's GPU Operator brings its own unless nfd.enabled=false), "
            "and name its namespace in nodeFeatures.namespace.",
        )


def check_sources(profiles: Sequence[Profile], stakes: ScanStakes | None) -> Iterator[Diagnosis]:
    """Say which sources the profiles go without, and whether the nodes make binaries worth reading."""
    for profile in profiles:
        if unused := [name for name in SourceName if name not in profile.sources]:
            yield ok(f"the profile {profile.name} does not check {', '.join(unused)}")
    if stakes is None or not any(SourceName.BINARIES in profile.sources for profile in profiles):
        return
    if stakes.cpu:
        yield ok("binaries are read, since a present or future node may lack some CPU features")
    elif stakes.gpu:
        yield ok("binaries are read only for pods with a GPU, since no node lacks what a program may need")
    else:
        yield ok("binaries are read only to check a platform that no node has, since NFD describes no node")
