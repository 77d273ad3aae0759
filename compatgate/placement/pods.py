"""What a pod says about itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from compatgate.names import GATE
from compatgate.objects import Json, annotations_of


@dataclass(frozen=True, slots=True)
class Container:
    path: str
    """A JSON pointer into the pod."""
    image: str
    never_pulls: bool


def containers(pod: Json) -> Iterator[Container]:
    """Containers, init containers and native sidecars, which are init containers too."""
    for group in ("containers", "initContainers"):
        for index, container in enumerate(pod["spec"].get(group) or ()):
            if image := container.get("image"):
                yield Container(f"/spec/{group}/{index}", image, container.get("imagePullPolicy") == "Never")


def gates(pod: Json) -> list[str]:
    return [gate.get("name", "") for gate in pod["spec"].get("schedulingGates") or ()]


def is_gated(pod: Json) -> bool:
    return GATE in gates(pod)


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
    """Such as `apps/v1/ReplicaSet`; empty for a pod that no controller owns."""
    owners = pod["metadata"].get("ownerReferences") or ()
    return next((f"{owner['apiVersion']}/{owner['kind']}" for owner in owners if owner.get("controller")), "")


def node_affinity(pod: Json) -> Json:
    return (pod["spec"].get("affinity") or {}).get("nodeAffinity") or {}
