"""`make demo`: short scenes in a sandbox. What it prints is read back from the cluster, and checked."""

import textwrap
from collections import Counter
from itertools import count
from typing import Final

import click

from compatgate.kube.errors import ApiError, Forbidden, Refused
from compatgate.kube.resources import NODE_FEATURES, NODES
from compatgate.names import GATE, EventReason
from compatgate.objects import Json
from sandbox import objects
from sandbox.errors import SandboxError
from sandbox.helm import CHECKOUT
from sandbox.lifetime import Stopped, raise_when_stopped
from sandbox.namespace import Namespace
from sandbox.stack import Sandbox, start_sandbox
from sandbox.waiting import wait_for

EXAMPLES: Final = CHECKOUT / "examples"
_REPLICAS: Final = 6
_WIDTH: Final = 100


@click.command()
def main() -> None:
    """Show compatgate at work on a local control plane."""
    try:
        raise_when_stopped()
        click.echo(
            "Starting a real API server, scheduler and registry, with compatgate installed and no settings"
        )
        with start_sandbox() as sandbox:
            play(sandbox)
    except (SandboxError, ApiError, OSError) as error:
        raise click.ClickException(str(error)) from None
    except Stopped:
        raise click.Abort from None


def play(sandbox: Sandbox) -> None:
    namespace = sandbox.namespace("demo")
    inference = _push(sandbox, "inference:v1", "avx512-with-fallback.yaml")
    _join(sandbox, "fleet.yaml")
    units = _vector_units(sandbox)
    click.echo("Nodes: " + ", ".join(f"{name} ({vectors})" for name, vectors in units.items()))
    with_avx = {name for name, vectors in units.items() if vectors != "no AVX"}

    _scene("1. mongo:7, which needs AVX. Nothing is attached to it, and nothing was written about it")
    mongo = sandbox.registry.push(name="library/mongo:7")
    plain = sandbox.namespace("plain", enabled=False)
    _unguarded(plain, mongo, with_avx)
    _deployment(sandbox, namespace, "db", mongo, with_avx)
    _one_platform(sandbox, namespace, plain, sandbox.registry.push(name="web:v1"))
    _policy(sandbox, namespace, {name for name, vectors in units.items() if vectors == "AVX-512"})
    _scene("4. An image whose own artifact says that it needs AVX2 and prefers AVX-512")
    _deployment(sandbox, namespace, "inference", inference, with_avx)
    _held_pod(sandbox, namespace, _push(sandbox, "trainer:v1", "gpu.yaml"))
    _pinned_pod(namespace, inference)


def _unguarded(namespace: Namespace, image: str, fitting: set[str]) -> None:
    namespace.create(objects.workload("Deployment", objects.pod("db", image), replicas=_REPLICAS))
    nodes = namespace.wait_all_bound(_REPLICAS, "app=db").values()
    wrong = sum(node not in fitting for node in nodes)
    _show(f"without compatgate: {wrong} of {_REPLICAS} pods are bound to nodes with no AVX")


def _deployment(sandbox: Sandbox, namespace: Namespace, app: str, image: str, fitting: set[str]) -> None:
    namespace.create(objects.workload("Deployment", objects.pod(app, image), replicas=_REPLICAS))
    bindings = namespace.wait_all_bound(_REPLICAS, f"app={app}")
    for name, node in bindings.items():
        _expect(node in fitting, f"{name} is bound to {node}, which cannot run it")
        allowed = sandbox.admitted(namespace.pod(name))
        _expect(allowed == fitting, f"{name} was allowed on {sorted(allowed)}, not {sorted(fitting)}")
    counts = Counter(bindings.values()).most_common()
    _show("with compatgate: " + ", ".join(f"{pods} to {node}" for node, pods in counts))
    _event(namespace, min(bindings), EventReason.COMPATIBLE_NODES_FOUND)


def _one_platform(sandbox: Sandbox, namespace: Namespace, unguarded: Namespace, image: str) -> None:
    _scene("2. An image built only for amd64, once the arm64 node graviton-1 has joined")
    sandbox.fleet.add("graviton-1", None, {"kubernetes.io/arch": "arm64"})
    plain = unguarded.run("web", image)
    kept = _once_known(namespace, image)
    _expect(not objects.gates(plain) and "affinity" not in plain["spec"], "web was changed unasked")
    _show(f"without compatgate: may land on {', '.join(sorted(sandbox.admitted(plain)))}")
    allowed = sandbox.admitted(kept)
    _expect(allowed == sandbox.admitted(plain) - {"graviton-1"}, f"web was allowed on {sorted(allowed)}")
    _show(f"with it, and with no gate: may land on {', '.join(sorted(allowed))}")


def _once_known(namespace: Namespace, image: str) -> Json:
    """Return the first pod of an image that passes ungated. Those before it wait for the image to be read."""
    names = (f"web-{number}" for number in count())

    def passed() -> Json | None:
        pod = namespace.run(next(names), image)
        namespace.wait_released(pod["metadata"]["name"])
        return None if objects.gates(pod) else pod

    return wait_for(passed, "a pod to pass ungated")


def _policy(sandbox: Sandbox, namespace: Namespace, fitting: set[str]) -> None:
    _scene("3. A vendor's image, with a CompatibilityPolicy that says it needs AVX-512")
    sandbox.kubectl("apply", "-n", namespace.name, "-f", EXAMPLES / "policies" / "solver.yaml")
    sandbox.kubectl("wait", "-n", namespace.name, "compatibilitypolicy/solver", "--for=condition=Ready")
    sandbox.settle_policies()
    _deployment(sandbox, namespace, "solver", sandbox.registry.push(name="vendor/solver:2.1"), fitting)


def _held_pod(sandbox: Sandbox, namespace: Namespace, image: str) -> None:
    _scene("5. A pod whose image needs an NVIDIA GPU")
    namespace.run("trainer", image)
    _event(namespace, "trainer", EventReason.NO_COMPATIBLE_NODES)
    _expect(GATE in objects.gates(namespace.pod("trainer")), "trainer was released with no GPU in sight")
    (newcomer,) = _join(sandbox, "gpu-node.yaml")
    _show(f"held, until {newcomer} joins")
    node = namespace.wait_bound("trainer")
    allowed = sandbox.admitted(namespace.pod("trainer"))
    _expect(allowed == {newcomer} == {node}, f"trainer was allowed on {sorted(allowed)} and bound to {node}")
    _event(namespace, "trainer", EventReason.COMPATIBLE_NODES_FOUND)
    _show(f"bound to {node}")


def _pinned_pod(namespace: Namespace, image: str) -> None:
    _scene("6. A pod that bypasses the scheduler with nodeName: atom-1")
    try:
        namespace.run("pinned", image, nodeName="atom-1")
    except (Forbidden, Refused) as error:
        advice = str(error).partition("denied the request: ")[2]
        _expect("matchFields" in advice, f"pinned was rejected without advice: {error}")
        _show(f"rejected: {advice}")
    else:
        raise SandboxError("the demo went wrong: pinned was admitted")


def _push(sandbox: Sandbox, name: str, spec: str) -> str:
    return sandbox.registry.push((EXAMPLES / "specs" / spec).read_text(), name)


def _join(sandbox: Sandbox, file: str) -> set[str]:
    """Apply an example, and give the names of the nodes that came with it."""
    before = {node["metadata"]["name"] for node in sandbox.client.items(NODES)}
    sandbox.kubectl("apply", "-f", EXAMPLES / file)
    sandbox.settle()
    return {node["metadata"]["name"] for node in sandbox.client.items(NODES)} - before


def _vector_units(sandbox: Sandbox) -> dict[str, str]:
    units = {}
    for item in sandbox.client.items(NODE_FEATURES):
        flags = item["spec"]["features"]["flags"]["cpu.cpuid"]["elements"]
        best = "AVX-512" if "AVX512F" in flags else "AVX2" if "AVX2" in flags else "no AVX"
        units[item["metadata"]["name"]] = best
    return units


def _event(namespace: Namespace, pod: str, reason: EventReason) -> None:
    _show(f"{reason}: {namespace.wait_event(pod, reason)}")


def _scene(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _show(text: str) -> None:
    for line in text.splitlines():
        click.echo(
            textwrap.fill(
                line, _WIDTH, initial_indent="   ", subsequent_indent="     ", break_on_hyphens=False
            )
        )


def _expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise SandboxError(f"the demo went wrong: {otherwise}")


if __name__ == "__main__":
    main()
