"""The ResourceClaims that a container uses, as far as its pod tells."""

from typing import NamedTuple

from compatgate.objects import Json


class DeviceClaim(NamedTuple):
    """A ResourceClaim or a ResourceClaimTemplate in the pod's namespace."""

    name: str
    """Empty if the pod does not say."""
    is_template: bool = False
    request: str = ""
    """The one request in it that the container uses. Empty for all."""

    @property
    def kind(self) -> str:
        return "ResourceClaimTemplate" if self.is_template else "ResourceClaim"

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def device_claims(container: Json, pod_spec: Json) -> tuple[DeviceClaim, ...]:
    claims = []
    for used in (container.get("resources") or {}).get("claims") or ():
        declared = (
            entry for entry in pod_spec.get("resourceClaims") or () if entry.get("name") == used.get("name")
        )
        source: Json = next(declared, {})
        template = source.get("resourceClaimTemplateName")
        name = template or source.get("resourceClaimName") or ""
        claims.append(DeviceClaim(name, bool(template), used.get("request") or ""))
    return tuple(claims)
