"""What a pod says about itself."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from compatgate.image.launch import Launch, launch_of
from compatgate.names import GATE, PLATFORMS_ANNOTATION, UNFIT_LABEL_DOMAIN
from compatgate.objects import Json, Key, annotations_of, labels_of
from compatgate.placement.device_claims import DeviceClaim, device_claims
from compatgate.placement.gpus import GpuRoute, gpu_route, gpu_variables, runtime_gives_gpu

CONTAINER_GROUPS = ("containers", "initContainers")


@dataclass(frozen=True, slots=True)
class Container:
    """A container, or an image volume."""

    path: str
    """A JSON pointer into the pod. Empty for a volume, which is not run and cannot be changed."""
    image: str
    never_pulls: bool
    gpu_environment: tuple[tuple[str, str], ...] | None = None
    """What it sets of NVIDIA's variables, if the pod shows that it may be given an NVIDIA GPU."""
    launch: Launch = field(default_factory=Launch)
    gpu_route: GpuRoute | None = None
    device_claims: tuple[DeviceClaim, ...] = ()
    """Its claims, if its `gpu_route` is by those."""
    route_without_claims: GpuRoute | None = None
    """Its route if none of those is for a GPU."""

    @property
    def is_volume(self) -> bool:
        return not self.path

    def is_given_gpu(self, built_in: Mapping[str, str]) -> bool:
        """Whether it gets an NVIDIA GPU, if its image is built for one and sets these variables."""
        if self.gpu_route is GpuRoute.RUNTIME:
            return runtime_gives_gpu({**built_in, **dict(self.gpu_environment or ())})
        return self.gpu_route is not None

    def without_claims(self) -> Self:
        route = self.route_without_claims
        variables = self.gpu_environment if route else None
        return replace(self, gpu_environment=variables, gpu_route=route, device_claims=())


def containers(pod: Json) -> Iterator[Container]:
    """Yield the containers, the init containers (native sidecars among them) and the image volumes.

    Ephemeral containers are left out: their pod already has its node, and they are no part of the workload.
    """
    runtime_class = pod["spec"].get("runtimeClassName") or ""
    for group in CONTAINER_GROUPS:
        for index, container in enumerate(pod["spec"].get(group) or ()):
            if image := container.get("image"):
                never = container.get("imagePullPolicy") == "Never"
                route = gpu_route(container, runtime_class)
                variables = gpu_variables(container) if route else None
                path = f"/spec/{group}/{index}"
                otherwise = gpu_route(container, runtime_class, by_claims=False) if route else None
                claims = device_claims(container, pod["spec"]) if route is not otherwise else ()
                yield Container(path, image, never, variables, launch_of(container), route, claims, otherwise)
    for volume in pod["spec"].get("volumes") or ():
        if (source := volume.get("image")) and source.get("reference"):
            yield Container("", source["reference"], source.get("pullPolicy") == "Never")


def gates(pod: Json) -> list[str]:
    return [gate.get("name", "") for gate in pod["spec"].get("schedulingGates") or ()]


def is_gated(pod: Json) -> bool:
    return GATE in gates(pod)


def admitted_platforms(pod: Json) -> list[str]:
    """Return the platforms that the webhook kept the pod to, if it did so in place of gating it."""
    platforms = annotations_of(pod).get(PLATFORMS_ANNOTATION)
    return platforms.split(",") if platforms else []


def is_mirror(pod: Json) -> bool:
    return "kubernetes.io/config.mirror" in annotations_of(pod)


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_unschedulable(pod: Json) -> bool:
    return not pod["spec"].get("nodeName") and any(
        condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable"
        for condition in pod.get("status", {}).get("conditions") or ()
    )


def controller_kind(pod: Json) -> str:
    """Return the kind of the pod's controller, such as `apps/v1/ReplicaSet`, or nothing if it has none."""
    owners = pod["metadata"].get("ownerReferences") or ()
    return next((f"{owner['apiVersion']}/{owner['kind']}" for owner in owners if owner.get("controller")), "")


def controller_uid(pod: Json) -> str:
    owners = pod["metadata"].get("ownerReferences") or ()
    return next((str(owner.get("uid", "")) for owner in owners if owner.get("controller")), "")


def unfit_label(daemon_set: Key) -> str:
    """Return the label for the nodes that this DaemonSet's images cannot run on."""
    namespace, name = daemon_set
    if len(name) > 63:  # The limit on a label's name.
        name = f"{name[:54]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return f"{namespace}{UNFIT_LABEL_DOMAIN}{name}"


def daemon_set_of(pod: Json) -> Key | None:
    for owner in pod["metadata"].get("ownerReferences") or ():
        is_daemon_set = owner.get("apiVersion") == "apps/v1" and owner.get("kind") == "DaemonSet"
        if is_daemon_set and owner.get("controller"):
            return Key(pod["metadata"].get("namespace", ""), owner.get("name", ""))
    return None


def node_affinity(pod: Json) -> Json:
    return (pod["spec"].get("affinity") or {}).get("nodeAffinity") or {}


def workload_of(pod: Json) -> str:
    """Name the pod's workload as far as the pod itself tells, such as `Deployment/web`."""
    for owner in pod["metadata"].get("ownerReferences") or ():
        if not owner.get("controller"):
            continue
        suffix = f"-{labels_of(pod).get('pod-template-hash')}"
        if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
            return f"Deployment/{owner['name'].removesuffix(suffix)}"
        return f"{owner['kind']}/{owner['name']}"
    return f"Pod/{pod['metadata']['name']}"
