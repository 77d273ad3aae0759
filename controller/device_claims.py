"""Finds out what a pod's claims are for. Few pods have any, so they are fetched and not watched."""

import threading
from collections.abc import Callable
from typing import Final

from cachetools import TTLCache

from compatgate.fleet.device_classes import Claimed, DeviceClass, what_is_claimed
from compatgate.kube.errors import Forbidden
from compatgate.kube.informer import Informer
from compatgate.objects import Json, Key
from compatgate.placement.device_claims import DeviceClaim

# Replicas share a template. Its spec cannot be changed, but it can be deleted and made again.
_KEPT_SECONDS: Final = 2.0
_MOST_KEPT: Final = 1024


class ClaimReader:
    def __init__(
        self, find: Callable[[str, DeviceClaim], Json | None], classes: Informer[DeviceClass]
    ) -> None:
        self._find = find
        self._classes = classes
        self._recent: TTLCache[tuple[str, DeviceClaim], Claimed] = TTLCache(_MOST_KEPT, _KEPT_SECONDS)
        self._lock = threading.Lock()

    def __call__(self, namespace: str, claim: DeviceClaim) -> Claimed:
        """Tell what a claim is for. One that cannot be read may be for a GPU."""
        if not claim.name or self._classes.absent:
            return Claimed.MAYBE_GPU
        with self._lock:
            claimed = self._recent.get((namespace, claim))
        if claimed is None:
            claimed = self._read(namespace, claim)
            with self._lock:
                self._recent[namespace, claim] = claimed
        return claimed

    def _read(self, namespace: str, claim: DeviceClaim) -> Claimed:
        try:
            found = self._find(namespace, claim)
        except Forbidden:
            return Claimed.MAYBE_GPU
        return what_is_claimed(claim, found, lambda name: self._classes.get(Key("", name)))
