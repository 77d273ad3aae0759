"""`compatgate audit` on a large cluster with nothing installed, behind a slow registry.

A fifth of the images have a spec. Filling the API server takes minutes, so `--pods 2000` is quicker.
"""

import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

import click
import orjson

from bench.cluster import node_object
from bench.fleet import generate
from bench.registry import SETTINGS
from bench.report import Report, Row, at_least, at_most
from compatgate.image.reference import parse_reference
from compatgate.installation import DEPLOYMENTS
from compatgate.kube.client import Client
from compatgate.kube.resources import NAMESPACES, NODE_FEATURES, NODES, PODS, Resource
from compatgate.objects import Json
from compatgate.registry.client import RegistryClient
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.oci.manifests import ARTIFACT_TYPE, MANIFEST_TYPES
from compatgate.registry.oci.repository import Repository
from compatgate.registry.oci.writes import push_blob, push_manifest
from sandbox import objects
from sandbox.binaries import ensure_binaries
from sandbox.control_plane import NFD_NAMESPACE, ControlPlane
from sandbox.images import Registry
from sandbox.namespace import Namespace
from sandbox.processes import Supervisor, local_environment
from sandbox.registry_front import Front

_PODS: Final = 20_000
_LATENCY_SECONDS: Final = 0.05
_FLAGS: Final = ("AVX", "AVX2", "AVX512F", "AVX512VNNI", "AMXTILE")
_REPLICA_SETS: Final = Resource("apps/v1", "replicasets")


class _Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    most_look_ups: int
    seconds_again: float
    """Of a second audit, which finds what the images' binaries need in its cache."""


def report(pods: int = _PODS) -> Report:
    full, tenth = _measure(pods), _measure(pods // 10)
    return Report(
        [
            at_most(f"audit, {pods:,} pods", full.seconds, 20, "s"),
            Row(f"audit, {pods:,} pods: a second time", f"{full.seconds_again:.1f} s"),
            Row(f"audit, {pods:,} pods: its CPU time", f"{full.cpu_seconds:.1f} s"),
            at_most(f"audit, {pods:,} pods: peak memory", full.mib, 400, "MiB", 0),
            at_most("audit: most look-ups of one image", full.most_look_ups, 1, "", 0),
            at_least(
                "audit: a tenth of that, as a share of the time", tenth.seconds / full.seconds, 0.067, ""
            ),
        ]
    )


def _measure(pods: int) -> _Run:
    with Supervisor() as supervisor:
        binaries = ensure_binaries()
        plane, registry = ControlPlane(supervisor, binaries), Registry(supervisor, binaries)
        plane.wait_ready()
        registry.process.wait_ready()
        plane.install_nfd_crds()
        with (
            Front(registry.address) as front,
            closing(RegistryClient(SETTINGS)) as pusher,
            ThreadPoolExecutor(4) as pool,
        ):
            images = list(pool.map(partial(_push, pusher, front.address), range(max(1, pods // 40))))
            _populate(Client.connect(plane.kubeconfig), pool, pods, images)
            front.requests.clear()
            front.on("", lambda _: time.sleep(_LATENCY_SECONDS))
            seconds, usage, data = _run(plane.kubeconfig, supervisor.folder)
            by_tag = Counter(request.path for request in front.seen("/manifests/v1$"))
            seconds_again, _, _ = _run(plane.kubeconfig, supervisor.folder)
    if len(data["workloads"]) != pods // 10 or data["summary"]["Unknown"] or not data["summary"]["Misplaced"]:
        raise AssertionError(f"the audit found {data['summary']}")
    return _Run(seconds, *usage, max(by_tag.values()), seconds_again)


def _run(kubeconfig: Path, folder: Path) -> tuple[float, tuple[float, float], Json]:
    command = [
        sys.executable,
        "-m",
        "compatgate.cli",
        f"--kubeconfig={kubeconfig}",
        "audit",
        "-A",
        "-ojson",
        "--plain-http",
    ]
    environment = local_environment() | dict.fromkeys(("DOCKER_CONFIG", "XDG_CACHE_HOME"), str(folder))
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return (
        time.monotonic() - began,
        (usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024),
        orjson.loads(output),
    )


def _push(pusher: RegistryClient, registry: str, number: int) -> tuple[str, str]:
    """The image and its digest. Every fifth has a spec of its own."""

    def work(repository: Repository) -> str:
        settings = {"os": "linux", "architecture": "amd64", "author": str(number)}
        config = push_blob(repository, orjson.dumps(settings), "application/vnd.oci.image.config.v1+json")
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST_TYPES[0], "config": config, "layers": []}
        subject = push_manifest(repository, manifest, "v1")
        if number % 5 == 0:
            spec = objects.spec(objects.compatibility(_FLAGS[number // 5 % len(_FLAGS)], weight=number))
            layers = [push_blob(repository, spec.encode(), "application/yaml")]
            push_manifest(
                repository, manifest | {"artifactType": ARTIFACT_TYPE, "layers": layers, "subject": subject}
            )
        return str(subject["digest"])

    image = f"{registry}/app-{number}:v1"
    digest = pusher.write(parse_reference(image), lambda *_: iter(()), work, Deadline(60))
    if not isinstance(digest, str):
        raise RuntimeError(f"the push gave {digest}")
    return image, digest


def _populate(client: Client, pool: ThreadPoolExecutor, pods: int, images: list[tuple[str, str]]) -> None:
    nodes = list(generate(pods // 20, trimmed=True))
    if not client.find(NAMESPACES, NFD_NAMESPACE):
        Namespace.new(client, NFD_NAMESPACE, enabled=False)
    spaces = [Namespace.new(client, enabled=False).name for _ in range(max(1, pods // 200))]

    def owned(body: Json, owner: Json, name: str) -> Json:
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        return body | {"metadata": body["metadata"] | {"name": name, "ownerReferences": [reference]}}

    def add_workload(number: int) -> None:
        (image, digest), space, name = (
            images[number % len(images)],
            spaces[number % len(spaces)],
            f"app-{number}",
        )
        body = objects.workload("Deployment", objects.pod(name, image), replicas=10)
        top = client.create(DEPLOYMENTS, body, space)
        owner = client.create(_REPLICA_SETS, owned(body | {"kind": "ReplicaSet"}, top, f"{name}-1"), space)
        status = {"name": "c0", "image": image, "imageID": f"{image.rpartition(':')[0]}@{digest}"}
        patch: Json = {"status": {"containerStatuses": [status | {"state": {"running": {}}}]}}
        for replica in range(10):
            node = (number * 10 + replica) % len(nodes)
            pod = owned(objects.pod(name, image, nodeName=nodes[node].name), owner, f"{name}-1-{replica}")
            client.create(PODS, pod, space)
            client.patch(PODS, pod["metadata"]["name"], patch, space, "status")

    list(pool.map(lambda node: client.create(NODES, node_object(node, nfd_labels=True)), nodes))
    list(
        pool.map(
            lambda node: client.create(NODE_FEATURES, objects.node_feature(node.name, node.features)), nodes
        )
    )
    list(pool.map(add_workload, range(pods // 10)))


@click.command()
@click.option("--pods", type=click.IntRange(min=2000), default=_PODS, help="All else is scaled to match.")
def main(pods: int) -> None:
    click.echo("\n".join(map(str, report(pods).rows)))


if __name__ == "__main__":
    main()
