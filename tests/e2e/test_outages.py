"""Stale caches, odd objects, and leaders that die or freeze with work in hand."""

import json
import signal

import orjson

from compatgate.kube.resources import LEASES, NODE_FEATURES, PODS
from compatgate.names import DEFAULT_NAMESPACE, GATE, LEASE_NAME, STALE_ANNOTATION
from compatgate.objects import annotations_of
from sandbox import objects
from sandbox.objects import features, gates, needs
from sandbox.waiting import wait_for
from tests.cli.running import cli
from tests.e2e.api_proxy import controller_behind_proxy


def lose_flags(sandbox, node):
    """Unlike `fleet.set_features`, it does not wait for the controller."""
    change = {"op": "replace", "path": "/spec/features", "value": features()}
    sandbox.client.patch(NODE_FEATURES, node, [change], "node-feature-discovery")


def stale_caches(sandbox):
    lease = sandbox.client.get(LEASES, LEASE_NAME, DEFAULT_NAMESPACE)
    return json.loads(annotations_of(lease).get(STALE_ANNOTATION, "{}"))


def test_pods_that_need_node_data_are_held_while_its_watch_is_refused(sandbox, fleet, namespace, push):
    for name in ("stays", "fails"):
        fleet.add(name, features("AVX2"))
    image = push(needs("AVX2"))
    with controller_behind_proxy(sandbox) as proxy:
        proxy.refuse = lambda _method, plural, watch: (
            (403, None) if watch and plural == "nodefeatures" else None
        )
        metrics = sandbox.product.controller.ops.metrics
        wait_for(lambda: "403" in stale_caches(sandbox).get("nodefeatures", ""), "the Lease to say so")
        lose_flags(sandbox, "fails")

        namespace.run("app", image)
        namespace.run("plain", push(), schedulingGates=[{"name": GATE}])

        namespace.wait_bound("plain")
        namespace.wait_event("app", "CompatibilityCheckPending", "to be current again")
        assert gates(namespace.pod("app")) == [GATE]
        assert metrics().get("compatgate_informer_stale_seconds", resource="nodefeatures") > 5

        proxy.refuse = lambda *_: None
        assert sandbox.admitted(namespace.wait_released("app")) == {"stays"}
        wait_for(lambda: not stale_caches(sandbox), "the Lease to be cleared")


def test_after_an_api_server_restart_no_pod_goes_by_what_was_known_before(sandbox, fleet, namespace, push):
    for name in ("stays", "fails"):
        fleet.add(name, features("AVX2"))
    image = push(needs("AVX2"))
    namespace.run("before", image)
    namespace.wait_bound("before")
    metrics = sandbox.product.controller.ops.metrics

    sandbox.plane.apiserver.kill()
    wait_for(lambda: metrics().get("compatgate_informer_stale_seconds", resource="nodefeatures"), "the break")
    sandbox.plane.apiserver.start().wait_ready()
    lose_flags(sandbox, "fails")

    for number in range(5):
        namespace.run(f"after-{number}", image)
    for number in range(5):
        assert sandbox.admitted(namespace.wait_released(f"after-{number}")) == {"stays"}


def test_a_pod_with_unreadable_managed_fields_is_logged_and_placed_like_any_other(
    sandbox, fleet, namespace, push, monkeypatch, tmp_path
):
    fleet.add("fast", features("AVX2"))
    image = push(needs("AVX2"))
    odd = {"deep": b'{"f:a":' * 1100 + b"{}" + b"}" * 1100, "bytes": b'{"f:\xff":{}}'}
    entry = {"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    for name, fields in odd.items():
        pod = objects.pod(name, image)
        pod["metadata"]["managedFields"] = [entry | {"fieldsV1": "ODD"}]
        body = orjson.Fragment(orjson.dumps(pod).replace(b'"ODD"', fields))
        assert gates(sandbox.client.request("POST", PODS.path(namespace.name), body)) == [GATE]
    namespace.run("ordinary", image)
    assert namespace.wait_all_bound(3) == dict.fromkeys([*odd, "ordinary"], "fast")
    assert all(f'"key":"{namespace.name}/{name}"' in sandbox.product.controller.log() for name in odd)

    # A fresh controller meets them in a list, and in the answer to its patch.
    sandbox.product.restart(["controller"])
    lose_flags(sandbox, "fast")
    for name in odd:
        namespace.wait_event(name, "NodeCompatibilityDrift")
    monkeypatch.setenv("KUBECONFIG", str(sandbox.plane.kubeconfig))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert "fast" in cli("explain", "-n", namespace.name, "deep", "-o", "json").data["summary"][0]


def test_the_next_leader_writes_the_events_that_a_frozen_one_had_queued_and_that_one_writes_nothing(
    sandbox, fleet, namespace, push
):
    fleet.add("fast", features("AVX2"))
    image, product, writes = push(needs("AVX2")), sandbox.product, []
    with controller_behind_proxy(sandbox) as proxy:
        namespace.run("told", image)
        told = namespace.wait_event("told", "CompatibleNodesFound")
        proxy.refuse = lambda _method, plural, _watch: (403, None) if plural == "events" else None
        namespace.run("untold", image)
        namespace.wait_bound("untold")
        frozen, holder = product.controller, product.lease_holder()
        frozen.signal(signal.SIGSTOP)
        product.start("controller", "controller-standby").wait_ready()
        wait_for(lambda: product.lease_holder() != holder, "the standby to take over")

        assert image in namespace.wait_event("untold", "CompatibleNodesFound", "1 of the nodes")
        assert [event["note"] for event in namespace.events("told", "CompatibleNodesFound")] == [told]

        proxy.refuse = lambda method, plural, _watch: writes.append((method, plural))
        namespace.run("held", push(needs("AVX512F")))
        frozen.signal(signal.SIGCONT)
        wait_for(lambda: writes.count(("GET", LEASE_NAME)) >= 2, "the old leader to have woken")
        assert {method for method, _ in writes} == {"GET"}
