"""A namespace, and the ways to see what became of its pods."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, Self

from compatgate.kube.client import Client
from compatgate.kube.errors import Conflict
from compatgate.kube.resources import EVENTS, NAMESPACES, PODS, Resource
from compatgate.names import ENABLED_LABEL, GATE, PROFILE_LABEL
from compatgate.objects import Json
from sandbox import objects
from sandbox.errors import SandboxError
from sandbox.waiting import wait_for

SERVICE_ACCOUNTS: Final = Resource("v1", "serviceaccounts")


class Namespace:
    def __init__(self, client: Client, name: str) -> None:
        self.name = name
        self._client = client

    @classmethod
    def new(
        cls, client: Client, name: str | None = None, profile: str | None = None, enabled: bool = True
    ) -> Self:
        """Create one, opted in unless told otherwise, that takes pods at once."""
        name = name or f"test-{secrets.token_hex(4)}"
        labels = ({ENABLED_LABEL: "true"} if enabled else {}) | ({PROFILE_LABEL: profile} if profile else {})
        client.create(NAMESPACES, {"metadata": {"name": name, "labels": labels}})
        with suppress(Conflict):  # The controller manager, if it runs, makes the same account.
            client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default"}}, name)
        return cls(client, name)

    def delete(self) -> None:
        """The pods go now; the controller manager removes the rest in its own time."""
        self._client.delete(NAMESPACES, self.name)
        self._client.request("DELETE", PODS.path(self.name), {"gracePeriodSeconds": 0}, timeout=120)

    def create(self, body: Json) -> Json:
        """Create a namespaced object whose plural is its kind and an s."""
        resource = Resource(body["apiVersion"], f"{body['kind'].lower()}s")
        return self._client.create(resource, body, self.name)

    def run(self, name: str, *images: str, **fields: Any) -> Json:
        """Create `objects.pod(...)`, and give it as admission left it."""
        return self.create(objects.pod(name, *images, **fields))

    def patch_pod(self, name: str, patch: Json | list[Json]) -> Json:
        return self._client.patch(PODS, name, patch, self.name)

    def delete_pod(self, name: str) -> None:
        self._client.delete(PODS, name, self.name, {"gracePeriodSeconds": 0})

    def pod(self, name: str) -> Json:
        return self._client.get(PODS, name, self.name)

    def pods(self, labels: str = "") -> list[Json]:
        return list(self._client.items(PODS, self.name, labels))

    def bindings(self, labels: str = "") -> dict[str, str]:
        """The node of each pod that has one."""
        bound = (pod for pod in self.pods(labels) if "nodeName" in pod["spec"])
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in bound}

    def events(self, name: str, reason: str | None = None) -> list[Json]:
        """The events.k8s.io events of the pod that has this name now, oldest first."""
        fields = f"regarding.uid={self.pod(name)['metadata']['uid']}" + (
            f",reason={reason}" if reason else ""
        )
        events = self._client.items(EVENTS, self.name, fields=fields)
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def wait_pod(self, name: str, condition: Callable[[Json], object], what: str) -> Json:
        """The pod, once it exists and `condition` holds of it. `what` completes "waited for pod X to ..."."""

        def found() -> Json | None:
            pod = self._client.find(PODS, name, self.name)
            return pod if pod and condition(pod) else None

        return wait_for(found, f"pod {name} to {what}")

    def wait_released(self, name: str) -> Json:
        return self.wait_pod(name, lambda pod: GATE not in objects.gates(pod), "lose the gate")

    def wait_bound(self, name: str) -> str:
        """The name of its node."""
        return str(
            self.wait_pod(name, lambda pod: pod["spec"].get("nodeName"), "be bound")["spec"]["nodeName"]
        )

    def wait_running(self, name: str) -> Json:
        """Only a real kubelet gets a pod this far."""
        return self.wait_pod(name, lambda pod: pod["status"]["phase"] == "Running", "run")

    def wait_all_bound(self, count: int, labels: str = "") -> dict[str, str]:
        """`bindings`, once there are `count` or more."""

        def enough() -> dict[str, str] | None:
            bindings = self.bindings(labels)
            return bindings if len(bindings) >= count else None

        return wait_for(enough, f"{count} pods to be bound")

    def wait_event(self, name: str, reason: str, containing: str = "") -> str:
        """The note of the pod's newest event that has this reason and these words."""

        def note() -> str | None:
            notes = (event["note"] for event in reversed(self.events(name, reason)))
            return next((text for text in notes if containing in text), None)

        try:
            return wait_for(note, f"pod {name} to have a {reason} event that says {containing!r}")
        except SandboxError as error:
            seen = "".join(f"\n  {event['reason']}: {event['note']}" for event in self.events(name))
            raise SandboxError(f"{error}. It has:{seen or ' none'}") from None
