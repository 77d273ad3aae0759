"""DeviceClasses, ResourceClaims and their templates, in whichever version of their API the cluster serves."""

from contextlib import suppress
from typing import Final

from compatgate.fleet.device_classes import DeviceClass, read_device_class
from compatgate.kube.client import Client
from compatgate.kube.errors import NotFound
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


def list_device_classes(client: Client) -> dict[str, DeviceClass] | None:
    """Return the classes by name, or None if the cluster does not serve the kind."""
    for resource in DEVICE_CLASSES.versions:
        with suppress(NotFound):
            return {obj["metadata"]["name"]: read_device_class(obj) for obj in client.items(resource)}
    return None
