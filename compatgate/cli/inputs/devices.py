"""What pods' claims are for, by the cluster's DRA objects or those that files give."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from compatgate.cluster.device_claims import find_claim, list_device_classes
from compatgate.fleet.device_classes import Claimed, DeviceClass, extended_resources, what_is_claimed
from compatgate.kube.client import Client
from compatgate.kube.errors import Forbidden
from compatgate.objects import Json
from compatgate.placement.device_claims import DeviceClaim


class WrittenClaim(NamedTuple):
    """A ResourceClaim, or a template for one, among manifests."""

    namespace: str
    claim: DeviceClaim
    body: Json


class Devices:
    """Asks the cluster, if there is one, only when a pod needs it. What may not be read counts as a GPU."""

    def __init__(
        self,
        client: Client | None,
        saved_classes: Mapping[str, DeviceClass] | None = None,
        written: Iterable[WrittenClaim] = (),
    ) -> None:
        self._client = client
        self._saved_classes = saved_classes or {}
        self._written = {(each.namespace, each.claim): each.body for each in written}
        self.read_claim = cache(self._read_claim)

    def dra_resources(self) -> dict[str, str]:
        return extended_resources((self._classes or {}).values())

    def _read_claim(self, namespace: str, claim: DeviceClaim) -> Claimed:
        if not claim.name or self._classes is None:
            return Claimed.MAYBE_GPU
        body = self._written.get((namespace, claim._replace(request="")))
        if body is None and self._client:
            try:
                body = find_claim(self._client, namespace, claim)
            except Forbidden:
                return Claimed.MAYBE_GPU
        return what_is_claimed(claim, body, self._classes.get)

    @cached_property
    def _classes(self) -> Mapping[str, DeviceClass] | None:
        """The DeviceClasses by name, or None if they are not known."""
        if self._saved_classes:
            return self._saved_classes
        if self._client:
            with suppress(Forbidden):
                return list_device_classes(self._client)
        return None
