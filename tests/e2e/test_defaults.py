"""An installation with no settings: what it prevents, and what it leaves alone."""

import json
import secrets

import pytest

from compatgate.image.cpu_levels import CpuLevel
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import NAMESPACES
from compatgate.names import ENABLED_LABEL, STATE_LABEL
from sandbox.errors import SandboxError
from sandbox.layered import elf_file
from sandbox.objects import features, gates, label_in, needs, pod, required, workload
from sandbox.registry_front import error
from sandbox.waiting import wait_for
from tests.cli.running import cli

BEST = features(*CpuLevel.V4.flags)
AARCH64 = 183


@pytest.fixture
def namespace(no_stakes, new_namespace):
    return new_namespace(profile="no-settings")


@pytest.fixture
def build(push_files):
    return lambda **program: push_files({"bin/app": elf_file(**program)})


@pytest.fixture
def command(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda *words: cli(*words, "--kubeconfig", sandbox.plane.kubeconfig)


def ungated(namespace, image):
    """The first pod may be gated for a moment, if its look-up outlasts admission's deadline."""

    def passed():
        made = namespace.run(f"try-{secrets.token_hex(4)}", image)
        namespace.wait_released(made["metadata"]["name"])
        return None if gates(made) else made

    return wait_for(passed, "a pod to pass ungated")


def test_a_healthy_cluster_downloads_nothing_until_a_lesser_node_joins(
    sandbox, fleet, namespace, front, build, command
):
    image, layer = build(level=3)
    fleet.add("best", BEST)
    sandbox.settle_stakes(lambda stakes: stakes.gpu and not stakes.cpu)

    assert ungated(namespace, image)["status"].get("reason") is None
    assert json.loads(command("audit", "-n", namespace.name, "-o", "json").out)["summary"]["Exposed"] == 0
    assert "only for pods with a GPU" in command("status").out
    assert not front.seen(layer)

    fleet.add("old", features())
    sandbox.settle_stakes(lambda stakes: stakes.cpu)
    namespace.run("later", image)
    assert sandbox.admitted(namespace.wait_released("later")) == {"best"}
    assert len(front.seen(layer)) == 1


def test_what_audit_finds_exposed_is_protected_by_the_label_that_it_advises(
    sandbox, fleet, namespace, push, build, command
):
    fleet.add("best", BEST)
    fleet.add("old", features())
    sandbox.settle_stakes(lambda stakes: stakes.cpu)
    images = {"db": push(name=f"{secrets.token_hex(4)}/library/mongo:7"), "app": build(level=3)[0]}

    def label(value):
        sandbox.client.patch(NAMESPACES, namespace.name, {"metadata": {"labels": {ENABLED_LABEL: value}}})

    def summary():
        return json.loads(command("audit", "-n", namespace.name, "-o", "json").out)["summary"]

    label("false")
    for name, image in images.items():
        namespace.create(workload("Deployment", pod(name, image, schedulerName="nobody")))
    assert summary()["Exposed"] == 2

    label("true")
    assert (summary()["Exposed"], summary()["Safe"]) == (0, 2)
    wait_for(lambda: gates(namespace.run(f"try-{secrets.token_hex(4)}", images["db"])), "the label to count")
    for name, image in images.items():
        namespace.run(name, image)
        assert sandbox.admitted(namespace.wait_released(name)) == {"best"}


def test_an_arm64_build_whose_config_says_amd64_runs_on_arm64_with_no_nfd(sandbox, fleet, namespace, build):
    fleet.add("graviton", None, {"kubernetes.io/arch": "arm64"})
    sandbox.settle_stakes(lambda stakes: stakes.platforms == {"linux/arm64"})

    namespace.run("crossed", build(machine=AARCH64)[0])
    namespace.run("foreign", build()[0])

    assert namespace.wait_bound("crossed") == "graviton"
    namespace.wait_event("foreign", "NoCompatibleNodes")


def test_a_pod_that_names_an_arm64_node_is_refused_only_once_its_binaries_bear_out_its_config(
    sandbox, fleet, namespace, build
):
    fleet.add("intel", None)
    fleet.add("graviton", None, {"kubernetes.io/arch": "arm64"})
    sandbox.settle_stakes(lambda stakes: len(stakes.platforms) == 2 and not stakes.cpu)
    crossed, foreign = build(machine=AARCH64)[0], build()[0]

    def state_of_next(image):
        try:
            made = namespace.run(f"try-{secrets.token_hex(4)}", image, nodeName="graviton")
        except Forbidden:
            return "rejected"
        return made["metadata"]["labels"][STATE_LABEL]

    assert [state_of_next(image) for image in (crossed, foreign)] == ["unverified"] * 2
    wait_for(lambda: state_of_next(crossed) == "placed", "the cross-built image to be read")
    wait_for(lambda: state_of_next(foreign) == "rejected", "the foreign image to be read")


def test_node_name_with_only_inferred_needs_is_admitted_and_reported_if_the_node_fails(
    fleet, namespace, push, command
):
    fleet.add("best", BEST)
    fleet.add("old", features())
    image = push(name=f"{secrets.token_hex(4)}/library/mongo:7")

    admitted = [namespace.run(node, image, nodeName=node) for node in ("best", "old")]

    assert [each["metadata"]["labels"][STATE_LABEL] for each in admitted] == ["unverified"] * 2
    assert "AVX" in namespace.wait_event("old", "IncompatibleNode")
    assert not namespace.events("best", "IncompatibleNode")
    wait_for(lambda: "1 misplaced" in command("status").out, "status to count the pod")


@pytest.mark.parametrize("how", [[], ["--server-side", "--force-conflicts"]])
def test_a_placed_bare_pod_can_be_applied_again_but_not_edited(sandbox, fleet, namespace, push, how):
    fleet.add("best", BEST, {"zone": "a"})
    sandbox.settle_stakes(lambda stakes: stakes.gpu and not stakes.cpu)

    def apply(name, image, zone):
        manifest = pod(name, image, affinity=required(label_in("zone", zone)))
        sandbox.kubectl("apply", *how, "-n", namespace.name, "-f", "-", stdin=json.dumps(manifest))

    for name, image in {"plain": push(), "demanding": push(needs("AVX2"))}.items():
        apply(name, image, "a")
        namespace.wait_bound(name)
        before = namespace.pod(name)["spec"]
        assert before["affinity"] != required(label_in("zone", "a"))

        apply(name, image, "a")

        assert namespace.pod(name)["spec"] == before
        with pytest.raises(SandboxError, match="pod updates may not change"):
            apply(name, image, "b")


def test_in_audit_mode_status_names_the_workloads_that_would_be_held(
    sandbox, fleet, namespace, front, push, command
):
    fleet.add("best", BEST)
    sandbox.client.patch(NAMESPACES, namespace.name, {"metadata": {"labels": {ENABLED_LABEL: "audit"}}})
    private = front.image(push(name="private/app:1"))
    front.on(".*/private/app/.*", error(401))
    namespace.create(workload("Deployment", pod("private", private)))
    namespace.create(workload("Deployment", pod("public", push())))

    def report():
        out = command("status").out
        return out if f"{namespace.name}/Deployment/private" in out else None

    out = wait_for(report, "status to name the workload")
    assert "denied" in out
    assert "Deployment/public" not in out
