"""The Evict remedy, and all that must be true before it is used."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from compatgate.config.fields import format_duration
from compatgate.config.model import Evictions, Profile
from compatgate.decision.needs import Needs
from compatgate.decision.outcomes import Hold
from compatgate.decision.replacement import replacement_nodes
from compatgate.kube.errors import ApiError, Conflict, Fenced, NotFound, TooManyRequests, Unreachable
from compatgate.objects import Json, Key
from compatgate.placement.view import view_of
from controller.placed.pods import PlacedPod
from controller.rate import Bucket
from controller.reconciler import Context

log = logging.getLogger(__name__)

# Not a DaemonSet, whose pod would come back to the same node; nor a Job, which counts an eviction as a
# failure and may give up.
RECREATORS = ("apps/v1/ReplicaSet", "apps/v1/StatefulSet", "v1/ReplicationController")


@dataclass(frozen=True, slots=True)
class EvictionAttempt:
    note: str
    """A sentence for the pod's event."""
    evicted: bool = False
    retry: bool = False
    at_least: float = 0.0
    """The server's Retry-After."""


def retry_after(waiting: int, at_least: float = 0.0) -> float:
    """Return the pause before the next try, which is longer when more pods wait: each is a request."""
    return min(max(5.0, at_least, waiting / 10), 600.0)


def unstarted_limits(configured: Evictions) -> Evictions:
    """Return the limits for pods that have never started, whose eviction disturbs nothing.

    In ten seconds the scheduler tries four times, which is enough to find a node that scores as well.
    """
    return Evictions.model_construct(per_minute=600, settle=min(10.0, configured.settle))


def is_recreated(pod: PlacedPod) -> bool:
    """Whether the pod's owner answers an eviction with a new pod, which is placed afresh."""
    return pod.controller in RECREATORS


class Evictor:
    def __init__(
        self, context: Context, on_evicted: Callable[[], None], limits: Evictions | None = None
    ) -> None:
        limits = limits or context.settings.evictions
        self._api = context.api
        self._caches = context.caches
        self._on_evicted = on_evicted
        self._settle = limits.settle
        # A bad roll-out of NFD must not empty the cluster.
        self._bucket = Bucket(limits.per_minute / 60, limits.per_minute)

    def evict(
        self,
        key: Key,
        pod: PlacedPod,
        needs: Needs,
        profile: Profile,
        troubled_for: float,
        needs_node: bool = True,
    ) -> EvictionAttempt:
        """Evict a pod that has been in trouble for `troubled_for` seconds, or say why not.

        With `needs_node`, a present node must be able to take its replacement.
        """
        if not is_recreated(pod):
            return EvictionAttempt(
                "Not evicted: only pods of a ReplicaSet, StatefulSet or ReplicationController are"
            )
        if not self._caches.profiles.opted_in(key.namespace):
            return EvictionAttempt(
                "Not evicted: the namespace has opted out, so a replacement would go unchecked"
            )
        if troubled_for < self._settle:
            return EvictionAttempt(
                f"It is evicted if this lasts for {format_duration(self._settle)}", retry=True
            )
        # An eviction cannot be taken back, so it waits for every cache.
        if not self._caches.current():
            return EvictionAttempt("", retry=True)
        if self._bucket.take(time.monotonic()):
            return EvictionAttempt("Eviction is waiting its turn under the rate limit", retry=True)
        # After an error the eviction may have happened, so its token stays spent.
        attempt = self._attempt(key, pod, needs, profile, needs_node)
        if not attempt.evicted:
            self._bucket.give_back()
        return attempt

    def _has_node(self, stored: Json, pod: PlacedPod, needs: Needs, profile: Profile) -> bool:
        view = view_of(stored, pod.receipt)
        refused_node = pod.refused.node if pod.refused else ""
        with self._caches.view() as cluster:
            elsewhere = replacement_nodes(view, needs, profile, cluster, time.time(), avoiding=refused_node)
        return not isinstance(elsewhere, Hold) and bool(elsewhere)

    def _attempt(
        self, key: Key, pod: PlacedPod, needs: Needs, profile: Profile, needs_node: bool
    ) -> EvictionAttempt:
        stored = self._api.find_pod(key)
        if stored is None or not _as_cached(stored, pod):
            return EvictionAttempt("", retry=True)
        # A running pod is better than a replacement that is held.
        if needs_node and not self._has_node(stored, pod, needs, profile):
            return EvictionAttempt("Not evicted: no compatible node could take its replacement", retry=True)
        conditions = {"uid": pod.uid}
        if not pod.node:
            # It may be bound at any moment, and is then no longer stranded.
            conditions["resourceVersion"] = stored["metadata"]["resourceVersion"]
        try:
            self._api.evict(key, conditions)
        except (NotFound, Conflict):
            return EvictionAttempt("", retry=True)
        except TooManyRequests as error:
            note = "Not evicted yet: its disruption budget does not allow it"
            return EvictionAttempt(note, retry=True, at_least=error.retry_after)
        except (Fenced, Unreachable):
            raise
        except ApiError as error:
            return EvictionAttempt(f"Eviction was refused: {error}", retry=True, at_least=error.retry_after)
        self._on_evicted()
        log.info("evicted", extra={"pod": str(key), "node": pod.node})
        return EvictionAttempt("Evicted, so that its replacement is placed afresh", evicted=True)


def _as_cached(stored: Json, pod: PlacedPod) -> bool:
    metadata = stored["metadata"]
    same = metadata["uid"] == pod.uid and stored["spec"].get("nodeName", "") == pod.node
    return bool(same and "deletionTimestamp" not in metadata)
