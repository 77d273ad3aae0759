"""The parts of a Node that placement reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple

from compatgate.matching.derived import NO_GPU_VERSIONS, GpuVersions, annotated_versions
from compatgate.names import CRI_O_LABEL, HOSTNAME_LABEL, WINDOWS_BUILD_LABEL
from compatgate.objects import Json, annotations_of, created_at, labels_of
from compatgate.placement.resources import Resources, read_resources
from compatgate.text import int64


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
# Autoscalers drain a node behind these, with no cordon.
_LEAVING = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption")
# Taints that start with these tell of a moment in one node's life.
_PASSING = (
    *_LEAVING,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)


def read_integer(text: str) -> int | None:
    """Read an integer only as Kubernetes itself would print it: with no plus sign and no leading zero."""
    number = int64(text)
    return number if number is not None and str(number) == text else None


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str
    seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        """Whether the scheduler takes this to tolerate the taint.

        The API server accepts `Gt` and `Lt` only where their feature gate is on, so they always count here.
        """
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        match self.operator:
            case "Exists":
                return True
            case "Equal":
                return self.value == taint.value
            case "Gt" | "Lt":
                actual, limit = read_integer(taint.value), read_integer(self.value)
                if actual is not None and limit is not None:
                    return actual > limit if self.operator == "Gt" else actual < limit
        return False

    def as_json(self) -> Json:
        names = ("key", "operator", "value", "effect", "tolerationSeconds")
        return {name: value for name, value in zip(names, self, strict=True) if value not in ("", None)}


def tolerations_of(pod: Json) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(
            intern(t.get("key") or ""),
            intern(t.get("operator") or "Equal"),
            intern(t.get("value") or ""),
            intern(t.get("effect") or ""),
            t.get("tolerationSeconds"),
        )
        for t in pod["spec"].get("tolerations") or ()
    )


class Puller(NamedTuple):
    """All that decides which build of an index a node pulls."""

    platform: str
    windows_build: str = ""
    runs_cri_o: bool = False

    @property
    def labels(self) -> dict[str, str]:
        labels = {WINDOWS_BUILD_LABEL: self.windows_build} if self.windows_build else {}
        if self.runs_cri_o:
            labels[CRI_O_LABEL] = "true"
        return labels


@dataclass(frozen=True, slots=True)
class Node:
    """A Node without what heartbeats change, so that two reads of a quiet node are equal."""

    name: str
    labels: Mapping[str, str]
    uid: str = ""
    platform: str = ""
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    created: float = 0.0
    labels_known: bool = True
    """False for a node from a file of features, which has no Node to go with it."""
    allocatable: Resources = frozenset()
    gpu: GpuVersions = NO_GPU_VERSIONS
    """What its annotations say of its GPU. A fleet adds what its ResourceSlices say."""

    @property
    def hostname(self) -> str | None:
        return self.labels.get(HOSTNAME_LABEL)

    @property
    def puller(self) -> Puller:
        return Puller(self.platform, self.labels.get(WINDOWS_BUILD_LABEL, ""), CRI_O_LABEL in self.labels)

    @property
    def is_leaving(self) -> bool:
        return self.cordoned or any(taint.key in _LEAVING for taint in self.taints)

    @property
    def lasting_taints(self) -> frozenset[Taint]:
        """The taints that keep pods off, and that the next node of its sort is likely to have too."""
        binding = (taint for taint in self.taints if taint.effect != "PreferNoSchedule")
        return frozenset(taint for taint in binding if not taint.key.startswith(_PASSING))

    def would_accept(self, tolerations: Iterable[Toleration]) -> bool:
        """Whether a node of this sort takes such a pod, once it is up and until it leaves."""
        return _all_tolerated(self.lasting_taints, tolerations)

    def draining(self, tolerations: Iterable[Toleration]) -> bool:
        """Whether it is closed to such a pod because it is on its way out."""
        leaving = [taint for taint in self.taints if taint.key in _LEAVING]
        if self.cordoned:
            leaving.append(_CORDON)
        return not _all_tolerated(leaving, tolerations)

    def accepts(self, tolerations: Iterable[Toleration]) -> bool:
        """Whether the scheduler could put a new pod here, capacity aside."""
        binding = (taint for taint in self.taints if taint.effect != "PreferNoSchedule")
        return not self.cordoned and _all_tolerated(binding, tolerations)


def _all_tolerated(taints: Iterable[Taint], tolerations: Iterable[Toleration]) -> bool:
    return all(any(toleration.tolerates(taint) for toleration in tolerations) for taint in taints)


def read_node(node: Json) -> Node:
    labels = {intern(key): intern(value) for key, value in labels_of(node).items()}
    spec = node.get("spec") or {}
    info = node.get("status", {}).get("nodeInfo", {})
    if (info.get("containerRuntimeVersion") or "").startswith("cri-o:"):
        labels[CRI_O_LABEL] = "true"
    system = labels.get("kubernetes.io/os") or info.get("operatingSystem")
    architecture = labels.get("kubernetes.io/arch") or info.get("architecture")
    return Node(
        name=intern(node["metadata"]["name"]),
        labels=labels,
        uid=node["metadata"]["uid"],
        platform=intern(f"{system}/{architecture}") if system and architecture else "",
        taints=tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints") or ()),
        cordoned=bool(spec.get("unschedulable")),
        created=created_at(node),
        allocatable=read_resources(node.get("status", {}).get("allocatable")),
        gpu=annotated_versions(annotations_of(node)),
    )
