"""What pods' claims are for, by the cluster's DRA objects or those that files give."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property

from compatgate.cli.inputs.settings_objects import SettingsObjects
from compatgate.cluster.device_claims import find_claim, list_device_classes
from compatgate.fleet.device_classes import (
    Claimed,
    DeviceClass,
    extended_resources,
    read_device_class,
    what_is_claimed,
)
from compatgate.kube.client import Client
from compatgate.kube.errors import Forbidden
from compatgate.placement.device_claims import DeviceClaim


class Devices:
    """Asks the cluster, if there is one, only when a pod needs it. What may not be read counts as a GPU."""

    def __init__(self, client: Client | None, from_files: SettingsObjects | None = None) -> None:
        self._client = client
        self._from_files = from_files or SettingsObjects()
        self.read_claim = cache(self._read_claim)

    def dra_resources(self) -> dict[str, str]:
        return extended_resources((self._classes or {}).values())

    def _read_claim(self, namespace: str, claim: DeviceClaim) -> Claimed:
        if not claim.name or self._classes is None:
            return Claimed.MAYBE_GPU
        body = self._from_files.find(claim.kind, namespace, claim.name)
        if body is None and self._client:
            try:
                body = find_claim(self._client, namespace, claim)
            except Forbidden:
                return Claimed.MAYBE_GPU
        return what_is_claimed(claim, body, self._classes.get)

    @cached_property
    def _classes(self) -> Mapping[str, DeviceClass] | None:
        """The DeviceClasses by name, or None if they are not known."""
        written = self._from_files.of_kind("DeviceClass")
        classes = {name: read_device_class(obj) for name, obj in written.items()}
        if self._client:
            with suppress(Forbidden):
                classes = (list_device_classes(self._client) or {}) | classes
        return classes or None
