"""Objects that run nothing and yet bear on pods: what is read of them, from manifests or saved files."""

from dataclasses import dataclass, field
from typing import Final

from compatgate.cli.inputs.shapes import shaped
from compatgate.objects import Json

_METADATA: Final = {"name": str, "namespace": str, "labels": {"*": str}}
_CLASS: Final = {"deviceClassName": str}
_CLAIM: Final = {
    "devices": {"requests": [{"name": str, **_CLASS, "exactly": _CLASS, "firstAvailable": [_CLASS]}]}
}
_TOLERATION: Final = dict.fromkeys(("key", "operator", "value", "effect"), str)
_SHAPES: Final[dict[str, Json]] = {
    "Namespace": {},
    "RuntimeClass": {"scheduling": {"nodeSelector": {"*": str}, "tolerations": [_TOLERATION]}},
    "DeviceClass": {"spec": {"selectors": [{"cel": {"expression": str}}], "extendedResourceName": str}},
    "ResourceClaim": {"spec": _CLAIM},
    "ResourceClaimTemplate": {"spec": {"spec": _CLAIM}},
}
_NAMESPACED: Final = ("ResourceClaim", "ResourceClaimTemplate")


@dataclass(slots=True)
class SettingsObjects:
    _by_key: dict[tuple[str, str, str], Json] = field(default_factory=dict)

    @staticmethod
    def takes(kind: object) -> bool:
        return isinstance(kind, str) and kind in _SHAPES

    def add(self, kind: str, obj: object, namespace: str = "default") -> None:
        """Keep the parts of an object that are read. Raises ValueError if it is misshapen."""
        parts = {"metadata": {}} | shaped(obj, _SHAPES[kind] | {"metadata": _METADATA})
        metadata = parts["metadata"]
        if not metadata.get("name"):
            raise ValueError("it has no metadata.name")
        namespace = (metadata.get("namespace") or namespace) if kind in _NAMESPACED else ""
        self._by_key[kind, namespace, metadata["name"]] = parts

    def find(self, kind: str, namespace: str, name: str) -> Json | None:
        return self._by_key.get((kind, namespace, name))

    def of_kind(self, kind: str) -> dict[str, Json]:
        """Return the objects of a kind that has no namespace, by name."""
        return {name: obj for (its_kind, _, name), obj in self._by_key.items() if its_kind == kind}

    def laid_over(self, earlier: "SettingsObjects") -> "SettingsObjects":
        """Return these objects with the earlier ones that they do not replace."""
        namespaces = with_labels_applied(earlier.of_kind("Namespace"), self.of_kind("Namespace"))
        merged = {("Namespace", "", name): obj for name, obj in namespaces.items()}
        return SettingsObjects(earlier._by_key | self._by_key | merged)


def with_labels_applied(present: dict[str, Json], written: dict[str, Json]) -> dict[str, Json]:
    """Return Namespaces as `kubectl apply` would leave them, which keeps the labels that others have set."""
    applied = dict(present)
    for name, obj in written.items():
        metadata = present.get(name, obj)["metadata"]
        labels = {**(metadata.get("labels") or {}), **obj["metadata"].get("labels", {})}
        applied[name] = {"metadata": metadata | {"labels": labels}}
    return applied
