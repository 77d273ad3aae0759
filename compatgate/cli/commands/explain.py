import time
from contextlib import suppress
from dataclasses import asdict

import click

from compatgate.cli.errors import ERROR, NO, CommandError
from compatgate.cli.explain.targets import POD, WORKLOADS, WorkloadKind, kind_spelled
from compatgate.cli.options import (
    Cluster,
    RegistryFlags,
    all_option,
    check_name,
    cluster_options,
    given_cluster,
    output_option,
    registry_options,
)
from compatgate.cli.render.output import print_data
from compatgate.kube.errors import ApiError, Forbidden
from compatgate.objects import Json


def _complete(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    word, slash, _ = start.rpartition("/")
    earlier = context.params.get("words") or ("pod",)
    with suppress(ApiError, CommandError):
        cluster = given_cluster(context)
        kind = kind_spelled(word or earlier[0], cluster.client)
        objects = cluster.client.items(kind.resource, cluster.namespace)
        names = (word + slash + obj["metadata"]["name"] for obj in objects)
        return [name for name in names if name.startswith(start)]
    return []


@click.command("explain")
@click.argument("words", metavar="POD | TYPE/NAME", nargs=-1, required=True, shell_complete=_complete)
@all_option
@registry_options
@cluster_options
@output_option
def command(
    words: tuple[str, ...], whole: bool, registry: RegistryFlags, cluster: Cluster, output: str | None
) -> None:
    """Say why a pod waits, or where it may go.

    For a workload, such as deploy/web, it counts the pods by status and explains those in trouble.
    Without the right to list nodes, it goes by the pod's events and receipt.

    Exits with 0 if the pod is on a compatible node or may go to one, and with 1 if not or if it crashed.
    """
    from compatgate.cli.explain.facts import NamespaceFacts, PodFacts
    from compatgate.cli.explain.gather import PodReader
    from compatgate.cli.explain.owners import read_workload
    from compatgate.cli.explain.printing import print_report, print_workload
    from compatgate.cli.explain.reasoning import explain
    from compatgate.cli.explain.report import Explanation, WorkloadExplanation
    from compatgate.cli.explain.rights import Rights
    from compatgate.cli.explain.workloads import explain_workload
    from compatgate.placement.pods import is_gated

    word, name = _kind_and_name(words)
    kind = kind_spelled(word, cluster.client)
    body = _find(cluster, kind, name)
    allowed = Rights()
    workload = None if kind == POD else read_workload(cluster.client, kind, body, allowed)
    # For each pod that is not placeable, whether that is only because its needs could not be read.
    unanswered: list[bool] = []

    def explain_pod(outline: NamespaceFacts) -> Explanation:
        facts = reader.completed(outline)
        explanation = explain(facts, time.time())
        if not explanation.placeable:
            unknown = isinstance(facts, PodFacts) and not facts.needs.known
            unanswered.append(unknown and not is_gated(facts.pod.body) and not facts.crashes)
        return explanation

    report: Explanation | WorkloadExplanation
    with PodReader(cluster, registry, allowed) as reader:
        if workload is None:
            report = explain_pod(reader.outline(body))
        else:
            pods = [reader.outline(pod) for pod in workload.pods]
            report = explain_workload(workload, pods, explain_pod, allowed.forbidden)

    if output:
        print_data(asdict(report), output)
    elif isinstance(report, WorkloadExplanation):
        print_workload(report, whole)
    else:
        print_report(report, whole)
    if not report.placeable:
        raise click.exceptions.Exit(ERROR if unanswered and all(unanswered) else NO)


def _kind_and_name(words: tuple[str, ...]) -> tuple[str, str]:
    """Read `NAME`, `TYPE/NAME` or `TYPE NAME`."""
    parts = [part for word in words for part in word.split("/")]
    if len(parts) > 2 or "" in parts[:-1]:
        raise click.UsageError("Give one pod, or one workload as TYPE/NAME, such as deploy/web.")
    return parts[0] if len(parts) == 2 else "pod", check_name(parts[-1])


def _find(cluster: Cluster, kind: WorkloadKind, name: str) -> Json:
    if body := cluster.client.find(kind.resource, name, cluster.namespace):
        return body
    lines = [f"namespace {cluster.namespace} has no {kind.name.lower()} {name}"]
    for other in WORKLOADS:
        with suppress(Forbidden):
            if other != kind and cluster.client.find(other.resource, name, cluster.namespace):
                lines.append(f"did you mean {other.name.lower()}/{name}?")
    raise CommandError(*lines)
