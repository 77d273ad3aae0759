"""Pods and pod templates, gathered under their top owners."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from sys import intern
from typing import Final, NamedTuple

from compatgate.decision.running import running_view, unchecked
from compatgate.objects import Json, labels_of
from compatgate.operations.audit.crashes import CrashLog
from compatgate.placement import pods
from compatgate.placement.nodes import Toleration, tolerations_of
from compatgate.placement.receipt import receipt_of
from compatgate.placement.view import PodView, view_of

# What the DaemonSet controller adds to its pods.
_DAEMON_TOLERATIONS: Final = tuple(
    Toleration(f"node.kubernetes.io/{key}", "Exists", "", "")
    for key in (
        "not-ready",
        "unreachable",
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
    )
)


class WorkloadKey(NamedTuple):
    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class NextPod:
    """What a workload's next pod would be like."""

    view: PodView
    devices: frozenset[str]
    """The extended resources that it asks for, such as `nvidia.com/gpu`."""
    account: str
    daemon: bool = False
    home: str = ""
    """The node of a pod that nothing would replace."""


class BoundPod(NamedTuple):
    name: str
    node: str
    view: PodView
    """As it runs."""


@dataclass(slots=True)
class Workload:
    key: WorkloadKey
    templates: dict[NextPod, None] = field(default_factory=dict)
    pods: list[BoundPod] = field(default_factory=list)
    crashed: set[str] = field(default_factory=set)
    """The images of which a container crashed as if on the wrong CPU."""

    def views(self) -> Iterator[PodView]:
        yield from (template.view for template in self.templates)
        yield from dict.fromkeys(pod.view for pod in self.pods)


def template_in(obj: Json) -> Json | None:
    """Custom kinds, such as Argo's Rollout, mostly keep theirs where a Deployment does."""
    found = obj
    for name in (
        ("spec", "jobTemplate", "spec", "template") if obj["kind"] == "CronJob" else ("spec", "template")
    ):
        if not isinstance(inner := found.get(name), dict):
            return None
        found = inner
    return found if isinstance(found.get("spec"), dict) and "containers" in found["spec"] else None


class WorkloadSorter:
    """Owners must be added before what they own. It keeps little of each, so lists can be paged."""

    def __init__(self) -> None:
        self.crashes = CrashLog()
        self._workloads: dict[WorkloadKey, Workload] = {}
        self._tops: dict[WorkloadKey, WorkloadKey] = {}
        self._templated: set[WorkloadKey] = set()
        self._admitted: dict[WorkloadKey, tuple[Toleration, ...]] = {}
        self._views: dict[PodView, PodView] = {}

    def add(self, obj: Json) -> None:
        if obj["kind"] == "Pod":
            self._add_pod(obj)
            return
        metadata, owner = obj["metadata"], _owner(obj)
        key = WorkloadKey(metadata["namespace"], obj["kind"], metadata["name"])
        top = self._tops[key] = self._tops.get(owner, owner) if owner else key
        # An owned ReplicaSet or a CronJob's Job may be of a past revision.
        past = owner is not None and (key.kind == "ReplicaSet" or owner in self._tops)
        if not past and not _is_over(obj) and (template := template_in(obj)):
            self._templated.add(top)
            self._add_template(top, {"metadata": {}} | template, daemon=key.kind == "DaemonSet")

    def add_manifest(self, obj: Json) -> None:
        """One that has not been applied, so that even a pod is only a template."""
        key = WorkloadKey(obj["metadata"]["namespace"], obj["kind"], obj["metadata"]["name"])
        if template := template_in(obj):
            self._add_template(key, template, daemon=key.kind == "DaemonSet")

    def workloads(self) -> list[Workload]:
        """Admission adds tolerations that a template lacks, as for GPUs, so those of its pods count too."""
        for key, added in self._admitted.items():
            workload = self._workloads[key]
            workload.templates = {_tolerating(each, added): None for each in workload.templates}
        return [workload for _, workload in sorted(self._workloads.items())]

    def _add_pod(self, pod: Json) -> None:
        metadata, node = pod["metadata"], intern(pod["spec"].get("nodeName") or "")
        owner = None if pods.is_mirror(pod) else _owner(pod)
        top = self._top(owner, pod) if owner else WorkloadKey(metadata["namespace"], "Pod", metadata["name"])
        if crashed := self.crashes.add(pod):
            self._workload(top).crashed |= crashed
        if pods.is_finished(pod) or pods.is_terminating(pod):
            return
        if node:
            view = running_view(pod, unchecked(pod, None))
            self._workload(top).pods.append(
                BoundPod(metadata["name"], node, self._views.setdefault(view, view))
            )
        if top not in self._templated:
            self._add_template(top, pod, bool(owner and owner.kind == "DaemonSet"), "" if owner else node)
        elif top not in self._admitted:
            self._admitted[top] = tolerations_of(pod)

    def _top(self, owner: WorkloadKey, pod: Json) -> WorkloadKey:
        # Where ReplicaSets could not be listed, their names still tell their Deployments.
        suffix = f"-{labels_of(pod).get('pod-template-hash')}"
        if owner not in self._tops and owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
            owner = WorkloadKey(owner.namespace, "Deployment", owner.name.removesuffix(suffix))
        return self._tops.get(owner, owner)

    def _add_template(self, top: WorkloadKey, pod: Json, daemon: bool, home: str = "") -> None:
        spec, created = pod["spec"], bool(pod["metadata"].get("uid"))
        view = view_of(pod, receipt_of(pod))
        body: Json = {"metadata": {}, "spec": {}}
        view = replace(view, written=view.own, node="" if created else view.node, gates=(), body=body)
        limits = (each.get("resources") or {} for each in spec.get("containers") or ())
        devices = (
            n for each in limits for n, count in (each.get("limits") or {}).items() if str(count) != "0"
        )
        account = spec.get("serviceAccountName") or "default"
        template = NextPod(view, frozenset(name for name in devices if "/" in name), account, daemon, home)
        self._workload(top).templates[_tolerating(template, _DAEMON_TOLERATIONS if daemon else ())] = None

    def _workload(self, key: WorkloadKey) -> Workload:
        if key not in self._workloads:
            self._workloads[key] = Workload(key)
        return self._workloads[key]


def _tolerating(template: NextPod, more: tuple[Toleration, ...]) -> NextPod:
    tolerations = tuple(dict.fromkeys((*template.view.tolerations, *more)))
    return replace(template, view=replace(template.view, tolerations=tolerations))


def _owner(obj: Json) -> WorkloadKey | None:
    metadata = obj["metadata"]
    owners = (each for each in metadata.get("ownerReferences") or () if each.get("controller"))
    return next((WorkloadKey(metadata["namespace"], each["kind"], each["name"]) for each in owners), None)


def _is_over(obj: Json) -> bool:
    conditions = obj.get("status", {}).get("conditions") or ()
    ended = any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)
    return "deletionTimestamp" in obj["metadata"] or (obj["kind"] == "Job" and ended)
