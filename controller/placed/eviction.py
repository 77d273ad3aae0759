"""The Evict remedy, and all that must be true before it is used."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from compatgate.config.model import Evictions, Profile
from compatgate.decision.candidates import candidates_for
from compatgate.kube.client import Client
from compatgate.kube.errors import ApiError, Conflict, NotFound, TooManyRequests, Unreachable
from compatgate.kube.resources import PODS
from compatgate.matching.requirement import Requirement
from compatgate.objects import Json, Key
from compatgate.placement.constraints import constraints_of
from compatgate.placement.nodes import tolerations_of
from compatgate.placement.receipt import receipt_of
from controller.caches import Caches
from controller.placed.pods import PlacedPod
from controller.rate import Bucket

log = logging.getLogger(__name__)

# Not a DaemonSet, whose pod would come back to the same node; nor a Job, which counts an eviction as a
# failure and may give up.
_RECREATORS = ("apps/v1/ReplicaSet", "apps/v1/StatefulSet", "v1/ReplicationController")


@dataclass(frozen=True, slots=True)
class Attempt:
    note: str
    """A sentence for the pod's event."""
    evicted: bool = False
    retry: bool = False


def retry_after(waiting: int) -> float:
    """Each try asks the API server, so the more pods wait, the less often each is tried."""
    return min(max(5.0, waiting / 10), 600.0)


class Evictor:
    def __init__(
        self, client: Client, settings: Evictions, caches: Caches, on_evicted: Callable[[], None]
    ) -> None:
        self._client = client
        self._caches = caches
        self._on_evicted = on_evicted
        self._bucket = Bucket(settings.per_minute / 60, settings.per_minute)

    def evict(
        self, key: Key, pod: PlacedPod, requirements: tuple[Requirement, ...], profile: Profile
    ) -> Attempt:
        if pod.controller not in _RECREATORS:
            return Attempt("Not evicted: only pods of a ReplicaSet, StatefulSet or ReplicationController are")
        if not self._caches.profiles.opted_in(key.namespace):
            return Attempt("Not evicted: the namespace has opted out, so a replacement would go unchecked")
        if self._bucket.take(time.monotonic()):
            return Attempt("Eviction is waiting its turn under the rate limit", retry=True)
        attempt = None
        try:
            attempt = self._attempt(key, pod, requirements, profile)
        finally:
            # After an error the eviction may have happened, so its token stays spent.
            if attempt and not attempt.evicted:
                self._bucket.give_back()
        return attempt

    def _attempt(
        self, key: Key, pod: PlacedPod, requirements: tuple[Requirement, ...], profile: Profile
    ) -> Attempt:
        stored = self._client.find(PODS, key.name, key.namespace)
        if stored is None or not _as_cached(stored, pod):
            return Attempt("", retry=True)
        if not self._has_somewhere_to_go(stored, requirements, profile):
            return Attempt("Not evicted: no compatible node could take its replacement", retry=True)
        conditions = {"uid": pod.uid}
        if not pod.node:
            # It may be bound at any moment, and is then no longer stranded.
            conditions["resourceVersion"] = stored["metadata"]["resourceVersion"]
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": key._asdict(),
            "deleteOptions": {"preconditions": conditions},
        }
        try:
            self._client.request("POST", PODS.path(*key, "eviction"), eviction)
        except (NotFound, Conflict):
            return Attempt("", retry=True)
        except TooManyRequests:
            return Attempt("Not evicted yet: its disruption budget does not allow it", retry=True)
        except Unreachable:
            raise
        except ApiError as error:
            return Attempt(f"Eviction was refused: {error}", retry=True)
        self._on_evicted()
        log.info("evicted", extra={"pod": str(key), "node": pod.node})
        return Attempt("Evicted, so that its replacement is placed afresh", evicted=True)

    def _has_somewhere_to_go(
        self, pod: Json, requirements: tuple[Requirement, ...], profile: Profile
    ) -> bool:
        if (decision := receipt_of(pod)) is None:
            return False
        fleet, tolerations = self._caches.fleet, tolerations_of(pod)
        own = constraints_of(pod).cut_to(decision.own_terms)
        with fleet.lock:
            eligible = candidates_for(fleet, requirements, own, self._caches.confinement(profile)).eligible
            return any(fleet.nodes[name].accepts(tolerations) for name in eligible)


def _as_cached(stored: Json, pod: PlacedPod) -> bool:
    metadata = stored["metadata"]
    same = metadata["uid"] == pod.uid and stored["spec"].get("nodeName", "") == pod.node
    return bool(same and "deletionTimestamp" not in metadata)
