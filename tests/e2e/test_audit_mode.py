"""Bound pods that compatgate did not check as they now run, and the mode of unlabelled namespaces."""

import pytest

from compatgate.kube.resources import NAMESPACES, PODS
from compatgate.names import DRIFT_LABEL, ENABLED_LABEL, SKIP_LABEL, STATE_LABEL
from compatgate.objects import labels_of
from sandbox.objects import features, needs, pod
from sandbox.processes import run
from sandbox.waiting import wait_for
from tests.cli.running import cli

MISPLACED = "IncompatibleNode"


def wait_count(sandbox, count):
    metrics = sandbox.product.controller.ops.metrics
    wait_for(lambda: metrics().get("compatgate_misplaced_pods") == count, f"{count} misplaced pods")


def label(sandbox, namespace, value):
    sandbox.client.patch(NAMESPACES, namespace.name, {"metadata": {"labels": {ENABLED_LABEL: value}}})


def test_an_audited_namespace_is_reported_on_and_never_touched(sandbox, fleet, new_namespace, push):
    fleet.add("old", features())
    fleet.add("new", features("AVX2"))
    image, space, other = push(needs("AVX2")), new_namespace(enabled=False), new_namespace(enabled=False)
    other.run("elsewhere", image, nodeName="old")
    before = space.run("before", image, nodeName="old")
    label(sandbox, space, "audit")
    after = space.run("after", image, nodeName="old")
    space.run("fits", image, nodeName="new")
    skipped = pod("skipped", image, nodeName="old")
    skipped["metadata"]["labels"] = {SKIP_LABEL: "true"}
    space.create(skipped)

    for name in ("before", "after"):
        note = space.wait_event(name, MISPLACED)
        assert f'Node old does not meet the requirements of {image}: rule "cpu" needs cpu.cpuid AVX2' in note
    assert space.events("after", MISPLACED)[0]["type"] == "Warning"
    wait_count(sandbox, 2)
    assert [space.pod("before"), space.pod("after")] == [before, after]

    fleet.set_features("new", features())
    space.wait_event("fits", MISPLACED)
    fleet.set_features("old", features("AVX2"))
    wait_count(sandbox, 1)
    label(sandbox, space, "true")
    space.delete_pod("fits")
    wait_count(sandbox, 0)
    fleet.set_features("old", features())
    wait_count(sandbox, 2)
    label(sandbox, space, "false")
    wait_count(sandbox, 0)
    assert space.events("skipped", MISPLACED) == other.events("elsewhere", MISPLACED) == []


def test_a_replaced_image_is_audited_and_no_longer_drifts(sandbox, fleet, namespace, push):
    fleet.add("n", features("AVX2"))
    namespace.run("app", push(needs("AVX2")))
    namespace.wait_bound("app")
    fleet.set_features("n", features())
    namespace.wait_pod("app", lambda body: DRIFT_LABEL in labels_of(body), "drift")
    assert namespace.events("app", MISPLACED) == []

    replacement = push(needs("AVX512F"))
    namespace.patch_pod("app", [{"op": "replace", "path": "/spec/containers/0/image", "value": replacement}])
    assert "AVX512F" in namespace.wait_event("app", MISPLACED, replacement)
    namespace.wait_pod("app", lambda body: DRIFT_LABEL not in labels_of(body), "lose the drift label")


def test_the_digest_that_runs_is_judged_after_its_tag_has_moved(
    sandbox, binaries, fleet, new_namespace, push
):
    fleet.add("n", features())
    space, image = new_namespace(enabled=False), push(needs("AVX2"))
    digest = run([str(binaries / "crane"), "digest", "--insecure", image]).strip()
    running = f"{image.rpartition(':')[0]}@{digest}"
    push(name=image.partition("/")[2])
    name = space.run("app", image, nodeName="n")["spec"]["containers"][0]["name"]
    status = {"name": name, "image": image, "imageID": running, "ready": True, "restartCount": 0}
    sandbox.client.patch(PODS, "app", {"status": {"containerStatuses": [status]}}, space.name, "status")
    label(sandbox, space, "audit")
    space.wait_event("app", MISPLACED, digest)


@pytest.mark.values(config={"defaultMode": "Enforce"})
def test_with_enforce_as_the_default_a_namespace_must_opt_out(sandbox, fleet, new_namespace, push):
    image, states, explained = push(needs("AVX2")), {}, {}
    for value in (None, "audit", "false"):
        space = new_namespace(enabled=False)
        label(sandbox, space, value)
        sandbox.settle(NAMESPACES)
        states[value] = labels_of(space.run("app", image)).get(STATE_LABEL)
        explained[value] = cli(
            "--kubeconfig", sandbox.plane.kubeconfig, "explain", "-n", space.name, "app"
        ).out
    system = sandbox.client.request("POST", f"{PODS.path('kube-system')}?dryRun=All", pod("app", image))
    assert states == {None: "gated", "audit": None, "false": None}
    assert STATE_LABEL not in labels_of(system)
    assert ["does not restrict" in text for text in explained.values()] == [False, True, True]
    assert "only audited" in explained["audit"]
    assert "none has opted in" not in cli("--kubeconfig", sandbox.plane.kubeconfig, "status").out


@pytest.mark.profile(nodeName="Allow")
def test_an_unverified_pod_is_checked_afterwards(fleet, namespace, push):
    fleet.add("n", features())
    assert labels_of(namespace.run("app", push(needs("AVX2")), nodeName="n"))[STATE_LABEL] == "unverified"
    namespace.wait_event("app", MISPLACED, "AVX2")
