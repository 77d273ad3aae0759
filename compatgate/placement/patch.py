"""JSON patches on pods. Each touches our own paths only, so that fields we do not know survive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from compatgate.names import DECISION_ANNOTATION, GATE, STATE_LABEL, State
from compatgate.objects import Json
from compatgate.placement.affinity import Narrowing
from compatgate.placement.nodes import Toleration
from compatgate.placement.pods import containers, gates, node_affinity
from compatgate.placement.receipt import Receipt


@dataclass(frozen=True, slots=True)
class Change:
    """All that the releasing patch does besides removing the gate."""

    state: State
    receipt: Receipt = field(default_factory=Receipt)
    narrowing: Narrowing = field(default_factory=Narrowing)
    tolerations: tuple[Toleration, ...] = ()
    images: Mapping[str, str] = field(default_factory=dict)
    """Replacements, by the image that they replace."""


def release_patch(pod: Json, change: Change, now: float | None = None) -> list[Json]:
    """Affinity can be changed only while a gate stands, so everything goes into this one patch."""
    receipt = change.receipt.encode(pod["metadata"]["uid"], now)
    return [
        unchanged_since(pod),
        *narrow(pod, change.narrowing),
        *append(pod, "tolerations", [toleration.as_json() for toleration in change.tolerations]),
        *(
            {"op": "replace", "path": f"{container.path}/image", "value": change.images[container.image]}
            for container in containers(pod)
            if container.path and container.image in change.images
        ),
        *set_entry(pod, "labels", STATE_LABEL, change.state.value),
        *set_entry(pod, "annotations", DECISION_ANNOTATION, receipt),
        {"op": "remove", "path": f"/spec/schedulingGates/{gates(pod).index(GATE)}"},
    ]


def unchanged_since(pod: Json) -> Json:
    """A stale version here is answered with 409, where a failed `test` would be an anonymous 422.

    A version is never reused, so this also keeps a patch off another pod of the same name.
    """
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": pod["metadata"]["resourceVersion"]}


def narrow(pod: Json, narrowing: Narrowing) -> list[Json]:
    if not narrowing:
        return []
    affinity = narrowing.applied_to(node_affinity(pod))
    if pod["spec"].get("affinity"):
        return [{"op": "add", "path": "/spec/affinity/nodeAffinity", "value": affinity}]
    return [{"op": "add", "path": "/spec/affinity", "value": {"nodeAffinity": affinity}}]


def append(pod: Json, name: str, items: Sequence[Json]) -> list[Json]:
    """Add to a list in the pod's spec."""
    if items and not pod["spec"].get(name):
        return [{"op": "add", "path": f"/spec/{name}", "value": list(items)}]
    return [{"op": "add", "path": f"/spec/{name}/-", "value": item} for item in items]


def set_entry(pod: Json, section: str, key: str, value: str | None) -> list[Json]:
    """Set a label or an annotation or, with None, remove it."""
    entries = pod["metadata"].get(section) or {}
    path = f"/metadata/{section}/{key.replace('~', '~0').replace('/', '~1')}"
    if entries.get(key) == value:
        return []
    if value is None:
        return [{"op": "remove", "path": path}]
    if not entries:
        return [{"op": "add", "path": f"/metadata/{section}", "value": {key: value}}]
    return [{"op": "add", "path": path, "value": value}]
