"""Drains, full nodes, queues, DaemonSets, backups and deleted records."""

from contextlib import suppress

import pytest

from compatgate.kube.errors import NotFound
from compatgate.kube.resources import CONFIG_MAPS, DAEMON_SETS, PODS
from compatgate.names import DEFAULT_NAMESPACE, NODE_LABEL_PREFIX, SKIP_LABEL, STATE_LABEL
from sandbox.objects import features, gates, label_in, needs, pod, required, workload
from sandbox.waiting import wait_for
from tests.e2e.test_node_labels import carriers, label_of, labelled_pod

ZONE = {"zone": "a"}
OWN_TERMS = {"plain": {}, "with-terms": {"affinity": required(label_in("zone", "a"))}}


@pytest.mark.parametrize("trouble", ["drained", "full", "replaced"])
def test_a_pod_reaches_a_fitting_node_that_joins_after_its_release(fleet, namespace, push, trouble):
    fleet.add("first", features(trouble.upper()), ZONE, pods=0 if trouble == "full" else 10)
    fleet.patch("first", {"spec": {"unschedulable": trouble == "drained"}})
    image, queue = push(needs(trouble.upper())), [{"name": "example.com/queue"}] * (trouble == "replaced")
    for name, fields in OWN_TERMS.items():
        namespace.run(name, image, schedulingGates=queue, **fields)
        namespace.wait_event(name, "CompatibleNodesFound")
    if queue:
        fleet.remove("first")
    fleet.add("unfit", features(), ZONE)
    fleet.add("fresh", features(trouble.upper()), ZONE)
    for name in OWN_TERMS:
        namespace.patch_pod(name, {"spec": {"schedulingGates": None}})
        assert namespace.wait_bound(name) == "fresh"
        assert not namespace.events(name, "PlacementStranded")


def test_a_selector_that_a_queue_adds_later_is_told_of_its_conflict(fleet, namespace, push):
    fleet.add("fits", features("AVX2"))
    fleet.add("cheap", features(), {"flavor": "spot"})
    namespace.run("job", push(needs("AVX2")), schedulingGates=[{"name": "example.com/queue"}])
    namespace.wait_event("job", "CompatibleNodesFound")
    namespace.patch_pod("job", {"spec": {"nodeSelector": {"flavor": "spot"}, "schedulingGates": None}})
    namespace.wait_event("job", "NoCompatibleNodes", "1 lacks cpu.cpuid AVX2; 1 is excluded by the pod's own")


@pytest.mark.profile(placement="Names")
def test_under_names_the_replacement_of_a_drained_pod_waits_for_a_fresh_node(fleet, namespace, push):
    fleet.add("drained", features("AVX2"))
    fleet.patch("drained", {"spec": {"unschedulable": True}})
    namespace.run("app", push(needs("AVX2")))
    namespace.wait_event("app", "NoCompatibleNodes", "cordoned or being drained")
    fleet.add("fresh", features("AVX2"))
    assert namespace.wait_bound("app") == "fresh"


def test_a_daemonset_with_the_expression_wants_only_fitting_nodes_and_its_rollouts_finish(
    sandbox, fleet, namespace, push
):
    for name, flags in {"a": ["AVX2", "AMX"], "b": ["AVX2"], "old": []}.items():
        fleet.add(name, features(*flags))
    label = f"{namespace.name}.unfit.compatgate.io/agent"
    namespace.create(workload("DaemonSet", pod("agent", push(needs("AVX2")))))
    held = wait_for(
        lambda: [p for p in namespace.pods() if sandbox.admitted(p) == {"old"} and gates(p)], "a held pod"
    )
    assert f"{{key: {label}, operator: DoesNotExist}}" in namespace.wait_event(
        held[0]["metadata"]["name"], "NoCompatibleNodes"
    )

    def roll(path, value, *nodes):
        change = {"op": "add", "path": f"/spec/template/spec/{path}", "value": value}
        generation = sandbox.client.patch(DAEMON_SETS, "agent", [change], namespace.name)["metadata"][
            "generation"
        ]
        settled(generation, nodes)

    def settled(generation, nodes):
        def finished():
            ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
            for name in namespace.bindings():
                with suppress(NotFound):
                    sandbox.client.patch(PODS, name, ready, namespace.name, "status")
            status = sandbox.client.get(DAEMON_SETS, "agent", namespace.name)["status"]
            counts = {
                status.get(key) for key in ("desiredNumberScheduled", "updatedNumberScheduled", "numberReady")
            }
            where = sorted(each["spec"].get("nodeName", "") for each in namespace.pods())
            return (status["observedGeneration"], counts, where) == (generation, {len(nodes)}, list(nodes))

        wait_for(finished, f"the DaemonSet to run on {nodes}")

    roll("affinity", required({"matchExpressions": [{"key": label, "operator": "DoesNotExist"}]}), "a", "b")
    roll("containers/0/image", push(needs("AMX")), "a")
    assert carriers(sandbox, label) == {"b", "old"}
    fleet.set_features("old", features("AMX"))
    settled(3, ["a", "old"])
    sandbox.client.delete(DAEMON_SETS, "agent", namespace.name)
    wait_for(lambda: not carriers(sandbox, label), "the labels to go with the DaemonSet")


@pytest.mark.parametrize("fields", OWN_TERMS.values(), ids=OWN_TERMS)
def test_a_pod_restored_into_another_cluster_is_placed_afresh(sandbox, fleet, namespace, push, fields):
    fleet.add("there", features("AVX2"), ZONE)
    namespace.run("app", push(needs("AVX2")), **fields)
    namespace.wait_bound("app")
    backup = namespace.pod("app")
    namespace.delete_pod("app")
    fleet.remove("there")
    fleet.add("here", features("AVX2"), ZONE)
    fleet.add("elsewhere", features("AVX2"), {"zone": "b"})
    del backup["spec"]["nodeName"], backup["status"]
    backup["metadata"] = {key: backup["metadata"][key] for key in ("labels", "annotations")} | {
        "name": "restored"
    }
    namespace.create(backup)
    assert sandbox.admitted(namespace.wait_released("restored")) == (
        {"here"} if fields else {"here", "elsewhere"}
    )


def test_skip_releases_a_held_pod(fleet, namespace, push):
    fleet.add("old", features())
    namespace.run("app", push(needs("AVX2")))
    namespace.wait_event("app", "NoCompatibleNodes")
    namespace.patch_pod("app", {"metadata": {"labels": {SKIP_LABEL: "true"}}})
    assert namespace.wait_released("app")["metadata"]["labels"][STATE_LABEL] == "unverified"
    namespace.wait_event("app", "ReleasedUnverified", SKIP_LABEL)


@pytest.mark.profile(placement="NodeLabel")
def test_a_drifted_node_keeps_its_label_for_its_pod_and_takes_no_other(sandbox, fleet, namespace, push):
    fleet.add("drifts", features("STAYS"))
    image = push(needs("STAYS"))
    running = labelled_pod(namespace, image)
    name, label = running["metadata"]["name"], label_of(running)
    namespace.wait_bound(name)
    fleet.set_features("drifts", features())
    namespace.wait_event(name, "NodeCompatibilityDrift")
    fleet.add("other", features("STAYS"))
    assert sandbox.admitted(labelled_pod(namespace, image)) == {"other"}
    assert sandbox.admitted(namespace.pod(name)) == {"drifts", "other"}
    namespace.delete_pod(name)
    wait_for(lambda: carriers(sandbox, label) == {"other"}, "the label to go with the pod")


@pytest.mark.profile(placement="NodeLabel")
@pytest.mark.parametrize("seen", [True, False])
def test_a_record_that_is_deleted_in_use_is_written_again(sandbox, fleet, namespace, push, seen):
    flag = f"RECORD{seen:d}"
    fleet.add("drifts", features(flag))
    label = label_of(labelled_pod(namespace, push(needs(flag)), schedulerName="nobody"))
    record = f"compatgate-requirement-{label.removeprefix(NODE_LABEL_PREFIX)}"
    if not seen:
        sandbox.product.controller.stop()
    sandbox.client.delete(CONFIG_MAPS, record, DEFAULT_NAMESPACE)
    fleet.set_features("drifts", features())
    if not seen:
        sandbox.product.start("controller").wait_ready()
    wait_for(lambda: sandbox.client.find(CONFIG_MAPS, record, DEFAULT_NAMESPACE), "the record")
    wait_for(lambda: not carriers(sandbox, label), "the label to follow the node")


def test_an_image_volume_is_checked(sandbox, fleet, namespace, push):
    if sandbox.plane.version < (1, 34):
        pytest.skip("this API server has no image volumes")
    fleet.add("fits", features("AVX2"))
    fleet.add("old", features())
    volumes = [{"name": "plugin", "image": {"reference": push(needs("AVX2"))}}]
    namespace.run("app", push(), volumes=volumes)
    assert sandbox.admitted(namespace.wait_released("app")) == {"fits"}
