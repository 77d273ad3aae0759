"""What is to be explained, as kubectl spells it: `web-0`, `deploy/web` or `deployments.apps web`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Final, NamedTuple

from compatgate.cli.errors import CommandError
from compatgate.kube.errors import ApiError
from compatgate.kube.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    JOBS,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    Resource,
)

if TYPE_CHECKING:
    from compatgate.kube.client import Client


class WorkloadKind(NamedTuple):
    name: str
    resource: Resource
    short_names: tuple[str, ...] = ()

    def is_spelled(self, word: str) -> bool:
        """Whether `word` is a name of this kind, with or without its group, or its version and group."""
        name, _, qualifier = word.lower().partition(".")
        group, _, version = self.resource.api_version.rpartition("/")
        named = name in (self.name.lower(), self.resource.plural, *self.short_names)
        return named and qualifier in ("", group, f"{version}.{group}")


POD: Final = WorkloadKind("Pod", PODS, ("po",))
DEPLOYMENT: Final = WorkloadKind("Deployment", Resource("apps/v1", "deployments"), ("deploy",))
REPLICA_SET: Final = WorkloadKind("ReplicaSet", REPLICA_SETS, ("rs",))
CRON_JOB: Final = WorkloadKind("CronJob", CRON_JOBS, ("cj",))
JOB: Final = WorkloadKind("Job", JOBS)
WORKLOADS: Final = (
    DEPLOYMENT,
    WorkloadKind("StatefulSet", STATEFUL_SETS, ("sts",)),
    WorkloadKind("DaemonSet", DAEMON_SETS, ("ds",)),
    CRON_JOB,
    JOB,
    REPLICA_SET,
    WorkloadKind("ReplicationController", Resource("v1", "replicationcontrollers"), ("rc",)),
)
"""Owners come before what they own."""


def kind_spelled(word: str, client: "Client") -> WorkloadKind:
    """Return the kind that a word names. The API server is asked only about one that is not built in."""
    for kind in (POD, *WORKLOADS):
        if kind.is_spelled(word):
            return kind
    for kind in _served_kinds(client):
        if kind.is_spelled(word):
            return kind
    raise CommandError(f"the cluster has no kind of workload called {word!r}")


def _served_kinds(client: "Client") -> Iterator[WorkloadKind]:
    for group in client.request("GET", "/apis")["groups"]:
        version = group["preferredVersion"]["groupVersion"]
        # A group that another server provides, such as the metrics', may be down.
        with suppress(ApiError):
            for entry in client.request("GET", f"/apis/{version}")["resources"]:
                if entry["namespaced"] and "/" not in entry["name"]:
                    resource = Resource(version, entry["name"])
                    yield WorkloadKind(entry["kind"], resource, tuple(entry.get("shortNames") or ()))
