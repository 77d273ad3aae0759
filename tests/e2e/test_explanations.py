"""A pod that waits is told why, where its owner looks."""

import re

from compatgate.kube.errors import ApiError
from compatgate.kube.resources import NAMESPACES, PODS, WEBHOOK_CONFIGURATIONS
from compatgate.names import GATE, PROFILE_LABEL, STATE_LABEL
from sandbox.objects import features, gates, needs
from sandbox.waiting import wait_for


def described_events(sandbox, namespace, name):
    """(type, reason, message) of each row under Events in `kubectl describe pod`."""
    table = sandbox.kubectl("describe", "pod", name, "-n", namespace.name).partition("\nEvents:")[2]
    rows = (re.split(r" {2,}", line.strip()) for line in table.splitlines()[3:])
    return [(row[0], row[1], row[-1]) for row in rows]


def test_kubectl_describe_says_why_a_pod_waits_and_then_where_it_may_go(sandbox, fleet, namespace, push):
    fleet.add("slow-1", features())
    fleet.add("slow-2", features())
    fleet.add("unknown", None)
    image = push(needs("AVX512F"))

    assert namespace.run("app", image)["metadata"]["labels"][STATE_LABEL] == "gated"
    namespace.wait_event("app", "NoCompatibleNodes")
    why = f"0/3 nodes are compatible with {image}: 2 lack cpu.cpuid AVX512F; 1 has no NodeFeature"
    assert described_events(sandbox, namespace, "app") == [("Warning", "NoCompatibleNodes", why)]

    fleet.add("fast", features("AVX512F"))
    assert namespace.wait_bound("app") == "fast"
    namespace.wait_event("app", "CompatibleNodesFound")
    found = ("Normal", "CompatibleNodesFound", f"1 of 4 nodes are compatible with {image}")
    assert found in described_events(sandbox, namespace, "app")


def test_a_changed_node_count_updates_the_event_and_makes_no_new_one(sandbox, fleet, namespace, push):
    fleet.add("slow", features())
    namespace.run("app", push(needs("AVX512F")))
    namespace.wait_event("app", "NoCompatibleNodes")

    for i in range(5):
        namespace.patch_pod("app", {"metadata": {"labels": {"touched": str(i)}}})
    fleet.add("unknown", None)

    namespace.wait_event("app", "NoCompatibleNodes", "0/2 nodes")
    assert [note[:3] for _, _, note in described_events(sandbox, namespace, "app")] == ["0/2"]


def test_an_invalid_spec_holds_the_pod_and_names_the_fault_until_the_image_is_changed(fleet, namespace, push):
    fleet.add("fast", features("AVX512F"))
    typo = needs("AVX512F").replace("matchFeatures", "matchFeature")
    line = next(number for number, text in enumerate(typo.splitlines(), 1) if "matchFeature" in text)
    image = push(typo)

    namespace.run("app", image)

    note = namespace.wait_event("app", "InvalidCompatibilitySpec")
    assert image in note
    assert "matchFeatures" in note
    assert re.search(rf"(line |:){line}\b", note.replace(image, ""))
    assert gates(namespace.pod("app")) == [GATE]
    namespace.patch_pod(
        "app", [{"op": "replace", "path": "/spec/containers/0/image", "value": push(needs("AVX512F"))}]
    )
    assert namespace.wait_bound("app") == "fast"


def test_an_image_that_does_not_exist_holds_the_pod_and_is_named(sandbox, fleet, namespace):
    fleet.add("node", features())
    image = f"{sandbox.registry.address}/never-pushed:v1"

    namespace.run("app", image)

    assert image in namespace.wait_event("app", "CompatibilityLookupFailed")
    assert gates(namespace.pod("app")) == [GATE]


def test_an_unknown_profile_is_reported_and_not_replaced_by_the_default(sandbox, fleet, new_namespace, push):
    fleet.add("fast", features("AVX512F"))
    namespace = new_namespace(profile="no-such-profile")

    namespace.run("app", push(needs("AVX512F")))

    assert "no-such-profile" in namespace.wait_event("app", "UnknownProfile")
    assert gates(namespace.pod("app")) == [GATE]
    sandbox.client.patch(NAMESPACES, namespace.name, {"metadata": {"labels": {PROFILE_LABEL: None}}})
    assert namespace.wait_bound("app") == "fast"


def test_a_release_that_another_webhook_blocks_is_explained_and_tried_again(sandbox, fleet, namespace, push):
    namespace.run("app", push(needs("AVX2")))
    down = {
        "name": "policy.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://{sandbox.supervisor.ports.address()}/"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
        ],
    }

    def blocked():
        path, change = f"{PODS.path(namespace.name, 'app')}?dryRun=All", {"metadata": {"labels": {"a": "b"}}}
        try:
            sandbox.client.request("PATCH", path, change, "application/merge-patch+json")
        except ApiError as error:
            return "policy.example.com" in str(error)
        return False

    sandbox.client.create(WEBHOOK_CONFIGURATIONS, {"metadata": {"name": "down"}, "webhooks": [down]})
    try:
        wait_for(blocked, "the API server to call the other webhook")
        fleet.add("n", features("AVX2"))
        assert "policy.example.com" in namespace.wait_event("app", "PlacementRefused")
    finally:
        sandbox.client.delete(WEBHOOK_CONFIGURATIONS, "down")
    assert namespace.wait_bound("app") == "n"
