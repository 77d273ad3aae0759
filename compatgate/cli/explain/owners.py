"""Reads a workload's pods, by following their owners."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from compatgate.cli.explain.facts import WorkloadFacts
from compatgate.cli.explain.gather import read_events
from compatgate.cli.explain.rights import Rights
from compatgate.cli.explain.targets import CRON_JOB, DEPLOYMENT, JOB, REPLICA_SET, WORKLOADS, WorkloadKind
from compatgate.kube.client import Client
from compatgate.kube.resources import PODS
from compatgate.objects import Json
from compatgate.placement.pods import controller_uid, is_finished, workload_of


def read_workload(client: Client, kind: WorkloadKind, body: Json, allowed: Rights) -> WorkloadFacts:
    metadata = body["metadata"]
    labels = _selected_labels(body) if kind in WORKLOADS else ""

    def listed(of: WorkloadKind) -> list[Json]:
        return [obj | {"kind": of.name} for obj in client.items(of.resource, metadata["namespace"], labels)]

    owners = {metadata["uid"]: body}
    for between in _kinds_between(kind):
        for obj in allowed.attempt(between.resource.plural, partial(listed, between)) or ():
            if controller_uid(obj) in owners:
                owners[obj["metadata"]["uid"]] = obj

    # Where ReplicaSets may not be listed, their names still tell their Deployments.
    by_name = kind == DEPLOYMENT and REPLICA_SET.resource.plural in allowed.forbidden
    pods = [
        pod
        for pod in client.items(PODS, metadata["namespace"], labels)
        if controller_uid(pod) in owners or (by_name and workload_of(pod) == f"Deployment/{metadata['name']}")
    ]

    live = Counter(controller_uid(pod) for pod in pods if not is_finished(pod))
    short = {uid: owner for uid, owner in owners.items() if live[uid] < _pods_wanted(owner)}
    warnings = []
    for owner in ({metadata["uid"]: body} | short).values():
        events = allowed.attempt("events", partial(read_events, client, owner))
        warnings += [event for event in events or () if event.get("type") == "Warning"]
    return WorkloadFacts(body, pods, bool(short), warnings)


def _selected_labels(workload: Json) -> str:
    labels = (workload["spec"].get("selector") or {}).get("matchLabels") or {}
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _kinds_between(kind: WorkloadKind) -> Sequence[WorkloadKind]:
    """Return the kinds that may stand between a workload and its pods."""
    if kind == DEPLOYMENT:
        return [REPLICA_SET]
    if kind == CRON_JOB:
        return [JOB]
    return [] if kind in WORKLOADS else WORKLOADS


def _pods_wanted(owner: Json) -> int:
    """Return how many unfinished pods an object should itself own by now, at least."""
    spec, status = owner.get("spec") or {}, owner.get("status") or {}
    match owner["kind"]:
        case "ReplicaSet" | "ReplicationController" | "StatefulSet":
            return int(spec.get("replicas", 1))
        case "DaemonSet":
            return int(status.get("desiredNumberScheduled", 0))
        case "Job":
            ended = any(
                condition["type"] in ("Complete", "Failed") and condition["status"] == "True"
                for condition in status.get("conditions") or ()
            )
            return 0 if ended or spec.get("suspend") else min(1, int(spec.get("parallelism", 1)))
    return 0
