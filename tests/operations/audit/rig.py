"""An audit of four nodes, with no cluster and no registry."""

from dataclasses import replace

from compatgate.cluster.profiles import NamespaceChoice
from compatgate.config.model import Configuration
from compatgate.decision.cluster import ClusterView
from compatgate.decision.resolver import FactProvider
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.image.answers import Artifact, Build, FailureCause, ImageFacts, LookupFailure
from compatgate.matching.features import read_features
from compatgate.names import SourceName
from compatgate.objects import Key
from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.report import audit, fetch_ahead
from compatgate.operations.audit.whatif import alter
from compatgate.operations.audit.workloads import WorkloadSorter
from compatgate.operations.lookup_results import LookupResults
from compatgate.placement.nodes import Node, Taint
from compatgate.policies.model import PolicySet
from compatgate.spec.parse import parse_spec
from sandbox.objects import features, needs, pod, workload

NOW, PAST, BUILD = (f"sha256:{digit * 64}" for digit in "123")
BOTH = {"linux/amd64": Build(BUILD, {}), "linux/arm64": Build(BUILD, {})}
AVX = {"linux/amd64": Artifact("sha256:a", parse_spec(needs("AVX"))), "linux/arm64": None}
ANSWERS = {
    "r.example/plain:1": ImageFacts(NOW, BOTH),
    "r.example/amd64:1": ImageFacts(NOW, {"linux/amd64": Build(BUILD, {})}),
    "r.example/legacy:1": ImageFacts(NOW, {"linux/amd64": Build(BUILD, {})}),
    "r.example/avx-anywhere:1": ImageFacts(NOW, BOTH, dict.fromkeys(BOTH, AVX["linux/amd64"])),
    "docker.io/library/mongo:7": ImageFacts(NOW, BOTH),
    "r.example/avx:1": ImageFacts(NOW, BOTH, AVX),
    f"r.example/plain@{PAST}": ImageFacts(PAST, BOTH, AVX),
}
GPU = {"limits": {"nvidia.com/gpu": "1"}}


def cluster(nfd=True):
    fleet = Fleet()
    for name, arch, flags in (("old", "amd64", ()), ("new", "amd64", ("AVX",)), ("arm", "arm64", ())):
        labels = {"name": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": arch}
        fleet.set_node(Key("", name), None, Node(name, labels, name, f"linux/{arch}"))
        if nfd:
            report = FeatureReport(name, (False, name, ""), read_features(features(*flags)), True)
            fleet.set_report(report.key, None, report)
    tainted = Node("held", {"name": "held"}, "held", "linux/s390x", (Taint("own", "", "NoSchedule"),))
    fleet.set_node(Key("", "held"), None, tainted)
    return ClusterView(fleet, without_nfd=not nfd)


def context_of(look_up=None, enforced=False, nfd=True, sources=(), profile="default"):
    devices, choices = {"nvidia.com/gpu": {"new"}}, {"shop": NamespaceChoice(enforced, profile)}
    facts = FactProvider(PolicySet(), LookupResults(look_up).look_up, None)
    config = Configuration(profiles=[{"name": "default", "sources": ["Artifact", "Policy"]}])
    return AuditContext(cluster(nfd), devices, facts, sources, config, choices, True)


def run(
    *objects,
    enforced=False,
    nfd=True,
    asked=None,
    sources=(SourceName.ARTIFACT, SourceName.PLATFORM),
    profile="default",
    change=None,
    policies=(),
):
    sorter = WorkloadSorter()
    for obj in objects:
        sorter.add(obj | {"metadata": obj["metadata"] | {"namespace": "shop"}})

    def look_up(images):
        (asked if asked is not None else []).extend(images)
        return {
            each: ANSWERS.get(each, LookupFailure(FailureCause.NOT_FOUND, "gone", "push it"))
            for each in images
        }

    workloads = sorter.workloads()
    context = context_of(look_up, enforced, nfd, sources, profile)
    context = replace(context, facts=replace(context.facts, policies=PolicySet(policies)))
    changed = None
    if change:
        altered = alter(context.cluster, change)
        changed = replace(context, cluster=altered.cluster, replaced=altered.replaced)
    fetch_ahead(workloads, [context], lambda _requests: None)
    return audit(workloads, sorter.crashes, context, changed, False)


def app(image, kind="Deployment", **spec):
    return workload(kind, pod("app", *(f"r.example/{each}:1" for each in image.split()), **spec))


def running(image, node, name="app-x", owner=None, **status):
    body = pod(name, f"r.example/{image}:1", nodeName=node)
    body["metadata"]["uid"] = name
    return owned(body, owner) | {"status": {"containerStatuses": [{"name": "c0", **status}]}}


def owned(obj, owner, name=None):
    owners = [{"kind": owner[0], "name": owner[1], "controller": True}] if owner else []
    return obj | {
        "metadata": obj["metadata"] | {"ownerReferences": owners} | ({"name": name} if name else {})
    }


def with_gpu(obj):
    obj["spec"]["template"]["spec"]["containers"][0]["resources"] = GPU
    return obj
