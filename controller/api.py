"""Every request that the reconcilers make.

With these in one place, reconcilers can be tested without a cluster, and the chart's rights against one.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from compatgate.cluster.device_claims import find_claim
from compatgate.cluster.policies import resource_of
from compatgate.cluster.references import LIVE_PODS, images_in_use, labels_in_use, namespaces_by_requirement
from compatgate.kube.client import JSON_PATCH, Client
from compatgate.kube.errors import Conflict, NotFound
from compatgate.kube.resources import CONFIG_MAPS, NODES, PODS, SERVICE_ACCOUNTS
from compatgate.objects import Json, Key, key_of
from compatgate.placement.device_claims import DeviceClaim
from compatgate.placement.nodes import Node

_STRATEGIC_MERGE_PATCH: Final = "application/strategic-merge-patch+json"


@dataclass(frozen=True, slots=True)
class Api:
    _client: Client
    _namespace: str

    def find_pod(self, key: Key) -> Json | None:
        return self._client.find(PODS, key.name, key.namespace)

    def patch_pod(
        self, pod: Json, operations: Sequence[Json], by: float = math.inf, expires_after: float | None = None
    ) -> None:
        """Apply a JSON patch to the pod. After `by`, on the monotonic clock, raise `Fenced` instead.

        The API server gives up on the patch after `expires_after` seconds.
        """
        client = self._client.fenced(lambda: time.monotonic() < by)
        client.submit("PATCH", PODS.path(*key_of(pod)), operations, JSON_PATCH, expires_after)

    def set_unscheduled(self, pod: Json, reason: str, message: str) -> None:
        """Give the reason why a pod has no node, or raise `Conflict` if the pod has changed."""
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        version = pod["metadata"]["resourceVersion"]
        patch = {"metadata": {"resourceVersion": version}, "status": {"conditions": [condition]}}
        with suppress(NotFound):
            self._client.submit("PATCH", PODS.path(*key_of(pod), "status"), patch, _STRATEGIC_MERGE_PATCH)

    def label_pod(self, key: Key, uid: str, labels: Mapping[str, str | None]) -> None:
        with suppress(NotFound):
            self._client.patch(PODS, key.name, {"metadata": {"uid": uid, "labels": labels}}, key.namespace)

    def evict(self, key: Key, preconditions: Json) -> None:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": key._asdict()}
        options = {"deleteOptions": {"preconditions": preconditions}}
        self._client.request("POST", PODS.path(*key, "eviction"), eviction | options)

    def label_node(self, node: Node, labels: Mapping[str, str | None]) -> None:
        with suppress(NotFound):
            self._client.patch(NODES, node.name, {"metadata": {"uid": node.uid, "labels": labels}})

    def set_policy_status(self, key: Key, uid: str, status: Json) -> None:
        with suppress(NotFound):
            patch = {"metadata": {"uid": uid}, "status": status}
            self._client.patch(resource_of(key), key.name, patch, key.namespace, "status")

    def pull_secrets(self, account: Key) -> tuple[str, ...]:
        """Return the names of a ServiceAccount's pull secrets."""
        body = self._client.find(SERVICE_ACCOUNTS, account.name, account.namespace) or {}
        return tuple(secret.get("name", "") for secret in body.get("imagePullSecrets") or ())

    def find_claim(self, namespace: str, claim: DeviceClaim) -> Json | None:
        return find_claim(self._client, namespace, claim)

    def labels_in_use(self) -> set[str]:
        return labels_in_use(self._client)

    def namespaces_by_requirement(self) -> dict[str, set[str]]:
        return namespaces_by_requirement(self._client)

    def images_in_use(self) -> set[str]:
        return images_in_use(self._client)

    def live_pods(self) -> Iterator[Json]:
        return self._client.items(PODS, fields=LIVE_PODS)

    def find_record(self, name: str) -> Json | None:
        return self._client.find(CONFIG_MAPS, name, self._namespace)

    def put_record(self, body: Json) -> None:
        """Create a record's ConfigMap, or replace it if it exists."""
        body = body | {"metadata": body["metadata"] | {"namespace": self._namespace}}
        try:
            self._client.create(CONFIG_MAPS, body)
        except Conflict:
            self._client.replace(CONFIG_MAPS, body)

    def delete_record(self, name: str) -> None:
        self._client.delete(CONFIG_MAPS, name, self._namespace)
