"""What looking up an ordinary image costs its registry, for one pod and for a burst of replicas.

The image has eight platforms and no artifact, the cluster has one platform, and the registry wants a token.
Round trips are the longest chain of requests that waited for one another.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing

import orjson

from bench.load import run_pods
from bench.report import Report, Row, at_most
from compatgate.config.registries import Registries
from compatgate.image.answers import ImageFacts
from compatgate.image.reference import parse_reference
from compatgate.names import GATE
from compatgate.registry.client import RegistryClient
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.oci.discovery import Question
from compatgate.registry.oci.manifests import INDEX_TYPES, MANIFEST_TYPES
from compatgate.registry.oci.repository import Repository
from compatgate.registry.oci.writes import push_blob, push_manifest
from sandbox.binaries import ensure_binaries
from sandbox.images import Registry
from sandbox.objects import features, needs
from sandbox.processes import Supervisor
from sandbox.registry_front import Front, Request, error
from sandbox.stack import Sandbox, start_sandbox

_ARCHITECTURES = ("amd64", "arm", "arm64", "386", "mips64le", "ppc64le", "riscv64", "s390x")
_LATENCY_SECONDS = 0.1
SETTINGS = Registries.model_validate({"hosts": [{"host": "127.0.0.1:*", "plainHTTP": True}]})


def report() -> Report:
    rows: list[Row] = []
    with Supervisor() as supervisor, closing(RegistryClient(SETTINGS)) as pusher:
        registry = Registry(supervisor, ensure_binaries())
        registry.process.wait_ready()
        image = f"{registry.address}/app:v1"
        pusher.write(parse_reference(image), lambda *_: iter(()), _push, Deadline(60))
        for kind in ("Referrers API", "fallback tag", "401 for referrers"):
            with Front(registry.address, referrers=kind == "Referrers API", auth="bearer") as front:
                front.users[""] = ""
                if kind == "401 for referrers":
                    challenge = f'Bearer realm="{front.realm}",service="front"'
                    front.on("/referrers/", error(401, {"WWW-Authenticate": challenge}))
                rows += _measure(kind, front, front.image(image))
    return Report(rows)


def burst(replicas: int = 2_000) -> Report:
    """Count what the real servers ask of a registry while replicas of an image that they know are created."""
    rows: list[Row] = []
    with start_sandbox() as sandbox:
        sandbox.fleet.add("node", features("AVX512F"))
        for kind in ("Referrers API", "fallback tag"):
            for what, spec in (("a spec", needs("AVX512F")), ("no spec", None)):
                with Front(sandbox.registry.address, referrers=kind == "Referrers API") as front:
                    image = front.image(sandbox.registry.push(spec))
                    rows += _measure_burst(f"{kind}, {what}", sandbox, front, image, replicas)
    return Report(rows)


def _measure_burst(kind: str, sandbox: Sandbox, front: Front, image: str, replicas: int) -> Iterator[Row]:
    def gated_so_far() -> float:
        return sandbox.product.webhook.ops.metrics().get("compatgate_admissions_total", outcome="gated") or 0

    front.on("", lambda _: time.sleep(_LATENCY_SECONDS))
    # A pod that comes with the gate makes the controller read the image, and the other pod the webhook.
    warming = sandbox.namespace()
    warming.run("gated", image, schedulingGates=[{"name": GATE}])
    warming.run("plain", image)
    warming.wait_all_bound(2)
    front.requests.clear()
    gated_before = gated_so_far()
    began = time.monotonic()
    run_pods(sandbox, image, True, replicas, clients=16, scheduled=False)
    rechecks = len(front.seen(f"HEAD .*/manifests/{parse_reference(image).target}$"))
    seconds = time.monotonic() - began
    gated = gated_so_far() - gated_before
    asking = 2 if gated else 1
    yield Row(f"{kind}: {replicas:,} replicas", f"{seconds:.1f} s")
    yield at_most(f"  rechecks, by {asking} of the servers", rechecks, asking * math.ceil(seconds), "", 0)
    yield at_most("  manifest GETs", len(front.seen("GET .*/manifests/")), 0, "", 0)
    yield Row("  pods gated", f"{gated:,.0f}")


def _push(repository: Repository) -> None:
    entries = []
    for architecture in _ARCHITECTURES:
        platform = {"os": "linux", "architecture": architecture}
        config = push_blob(repository, orjson.dumps(platform), "application/vnd.oci.image.config.v1+json")
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST_TYPES[0], "config": config, "layers": []}
        entries.append(push_manifest(repository, manifest) | {"platform": platform})
    push_manifest(repository, {"schemaVersion": 2, "mediaType": INDEX_TYPES[0], "manifests": entries}, "v1")


def _measure(kind: str, front: Front, image: str) -> Iterator[Row]:
    arrivals: list[float] = []

    def delay(_: Request) -> None:
        arrivals.append(time.monotonic())
        time.sleep(_LATENCY_SECONDS)

    front.on("", delay)
    question = Question(nodes=frozenset({"linux/amd64"}))
    with closing(RegistryClient(SETTINGS)) as client:
        for when, most_gets in (("cold", 2), ("refresh", 0)):
            arrivals.clear()
            front.requests.clear()
            answer = client.look_up(
                parse_reference(image), question, lambda *_: iter(()), Deadline(60)
            ).answer
            if not isinstance(answer, ImageFacts) or answer.has_artifact:
                raise RuntimeError(f"the look-up gave {answer}")
            yield at_most(f"{kind}, {when}: round trips", _longest_chain(arrivals), 7, "", 0)
            yield at_most(
                f"{kind}, {when}: manifest GETs", len(front.seen("GET .*/manifests/")), most_gets, "", 0
            )
            name, count = f"{kind}, {when}: requests", len(front.requests)
            # Only a new token can tell such a 401 from that for an expired one.
            yield Row(name, str(count)) if kind.startswith("401") else at_most(name, count, 7, "", 0)


def _longest_chain(arrivals: list[float]) -> int:
    """The most requests of which each came after the one before it had been answered."""
    count, answered = 0, 0.0
    for moment in sorted(arrivals):
        if moment >= answered:
            count, answered = count + 1, moment + _LATENCY_SECONDS
    return count
