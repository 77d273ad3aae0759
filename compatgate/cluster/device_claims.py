"""DeviceClasses, ResourceClaims and their templates, in whichever version of their API the cluster serves."""

from typing import Final

from compatgate.kube.client import Client
from compatgate.kube.informer import Selection
from compatgate.kube.resources import DRA_VERSIONS, Resource
from compatgate.objects import Json
from compatgate.placement.device_claims import DeviceClaim

_NEWEST, *_OLDER = (Resource(version, "deviceclasses") for version in DRA_VERSIONS)
DEVICE_CLASSES: Final = Selection(_NEWEST, older_versions=tuple(_OLDER), optional=True, may_lag=True)


def find_claim(client: Client, namespace: str, claim: DeviceClaim) -> Json | None:
    """Fetch the ResourceClaim or the template, or return None if there is none."""
    plural = "resourceclaimtemplates" if claim.is_template else "resourceclaims"
    for version in DRA_VERSIONS:
        resource = Resource(version, plural)
        found = client.find(resource, claim.name, namespace)
        if found or client.serves(resource):
            return found
    return None
