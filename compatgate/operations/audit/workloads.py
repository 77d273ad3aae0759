"""Pods and pod templates, gathered under their top owners."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from sys import intern
from typing import Final, NamedTuple

from compatgate.decision.running import running_view, unchecked
from compatgate.objects import Json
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
class WrittenAt:
    """Where a pod template is written."""

    file: str
    line: int
    image_lines: tuple[tuple[str, int], ...] = ()
    part: str = ""
    """The template's path in its object, if the object has several."""


@dataclass(frozen=True, slots=True)
class NextPod:
    """What a workload's next pod would be like."""

    view: PodView
    devices: frozenset[str]
    """The extended resources that it asks for, such as `nvidia.com/gpu`."""
    account: str
    daemon: bool = False
    bound_to: str = ""
    """The node of a pod that nothing would replace."""
    origin: WrittenAt | None = None

    def tolerating(self, more: Iterable[Toleration]) -> "NextPod":
        tolerations = tuple(dict.fromkeys((*self.view.tolerations, *more)))
        return replace(self, view=replace(self.view, tolerations=tolerations))


class BoundPod(NamedTuple):
    name: str
    node: str
    view: PodView
    """The pod with the images that it really runs."""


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

    def images(self) -> list[str]:
        """Return the images of its templates and of its pods, each once."""
        return sorted({self.as_named(image) for view in self.views() for image in view.images})

    def as_named(self, image: str) -> str:
        """Return an image without the digest that a pod was found to run, unless a template has it too."""
        if any(image in template.view.images for template in self.templates):
            return image
        return image.partition("@")[0]


def _template_of(obj: Json) -> Json:
    spec = obj["spec"]["jobTemplate"]["spec"] if obj["kind"] == "CronJob" else obj["spec"]
    template: Json = spec["template"]
    return template


class WorkloadSorter:
    """Gathers pods and pod templates under their top owners.

    Owners must be added before what they own. Little is kept of each object, so lists can be paged.
    """

    def __init__(self) -> None:
        self.crashes = CrashLog()
        self._workloads: dict[WorkloadKey, Workload] = {}
        self._top_owners: dict[WorkloadKey, WorkloadKey] = {}
        self._templated: set[WorkloadKey] = set()
        self._admitted_tolerations: dict[WorkloadKey, tuple[Toleration, ...]] = {}
        self._views: dict[PodView, PodView] = {}

    def add(self, obj: Json) -> None:
        if obj["kind"] == "Pod":
            self._add_pod(obj)
            return
        metadata = obj["metadata"]
        owner = _owner(obj)
        key = WorkloadKey(metadata["namespace"], obj["kind"], metadata["name"])
        top = self._top_owners.get(owner, owner) if owner else key
        self._top_owners[key] = top
        # An owned ReplicaSet or a CronJob's Job may be of a past revision.
        past = owner is not None and (key.kind == "ReplicaSet" or owner in self._top_owners)
        if not past and not _is_over(obj):
            self._templated.add(top)
            self._add_template(top, {"metadata": {}} | _template_of(obj), daemon=key.kind == "DaemonSet")

    def add_written(self, key: WorkloadKey, template: Json, origin: WrittenAt) -> None:
        """Add a pod template from a file. Nothing there has been applied, so even a pod is a template."""
        self._templated.add(key)
        self._add_template(key, template, daemon=key.kind.endswith("DaemonSet"), origin=origin)

    def workloads(self) -> list[Workload]:
        """Return the workloads, sorted by key.

        Admission adds tolerations that a template lacks, as for GPUs, so those of its pods count too.
        With no pod to go by, ExtendedResourceToleration is taken to be on, as it is in managed clusters.
        """
        for key in self._templated:
            workload, admitted = self._workloads[key], self._admitted_tolerations.get(key)
            workload.templates = {
                template.tolerating(_device_tolerations(template) if admitted is None else admitted): None
                for template in workload.templates
            }
        return [workload for _, workload in sorted(self._workloads.items())]

    def _add_pod(self, pod: Json) -> None:
        metadata = pod["metadata"]
        node = intern(pod["spec"].get("nodeName") or "")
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
            daemon = owner is not None and owner.kind == "DaemonSet"
            self._add_template(top, pod, daemon, bound_to="" if owner else node)
        elif top not in self._admitted_tolerations:
            self._admitted_tolerations[top] = tolerations_of(pod)

    def _top(self, owner: WorkloadKey, pod: Json) -> WorkloadKey:
        # Where ReplicaSets could not be listed, their names still tell their Deployments.
        if owner not in self._top_owners:
            kind, _, name = pods.workload_of(pod).partition("/")
            owner = WorkloadKey(owner.namespace, kind, name)
        return self._top_owners.get(owner, owner)

    def _add_template(
        self, top: WorkloadKey, pod: Json, daemon: bool, bound_to: str = "", origin: WrittenAt | None = None
    ) -> None:
        spec = pod["spec"]
        created = bool(pod["metadata"].get("uid"))
        view = view_of(pod, receipt_of(pod))
        body: Json = {"metadata": {}, "spec": {}}
        view = replace(
            view,
            own=view.authored,
            written=view.authored,
            node="" if created else view.node,
            gates=(),
            body=body,
        )
        account = spec.get("serviceAccountName") or "default"
        template = NextPod(view, _extended_resources(spec), account, daemon, bound_to, origin)
        self._workload(top).templates[template.tolerating(_DAEMON_TOLERATIONS if daemon else ())] = None

    def _workload(self, key: WorkloadKey) -> Workload:
        if key not in self._workloads:
            self._workloads[key] = Workload(key)
        return self._workloads[key]


def _extended_resources(spec: Json) -> frozenset[str]:
    names = set()
    for container in spec.get("containers") or ():
        resources = container.get("resources") or {}
        for name, count in (resources.get("limits") or {}).items():
            if "/" in name and str(count) != "0":
                names.add(name)
    return frozenset(names)


def _device_tolerations(template: NextPod) -> list[Toleration]:
    return [Toleration(device, "Exists", "", "NoSchedule") for device in sorted(template.devices)]


def _owner(obj: Json) -> WorkloadKey | None:
    metadata = obj["metadata"]
    for reference in metadata.get("ownerReferences") or ():
        if reference.get("controller"):
            return WorkloadKey(metadata["namespace"], reference["kind"], reference["name"])
    return None


def _is_over(obj: Json) -> bool:
    """Whether an object will create no more pods: it is being deleted, or is a Job that has ended."""
    conditions = obj.get("status", {}).get("conditions") or ()
    ended = any(
        condition["type"] in ("Complete", "Failed") and condition["status"] == "True"
        for condition in conditions
    )
    return "deletionTimestamp" in obj["metadata"] or (obj["kind"] == "Job" and ended)
