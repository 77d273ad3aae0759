"""The NodeLabel form, and Auto's choice of it."""

import json
import secrets
import signal

import pytest

from compatgate.kube.resources import CONFIG_MAPS, NODE_FEATURES, NODES, PODS
from compatgate.names import DECISION_ANNOTATION, DEFAULT_NAMESPACE, NODE_LABEL_PREFIX, STATE_LABEL
from sandbox import objects
from sandbox.objects import compatibility, features, needs, spec
from sandbox.waiting import wait_for

SHORT_LIVED = {"controller": {"requirementTTL": "2s", "nodeLabels": {"maxRequirements": 2}}}


def decision(pod):
    return json.loads(pod["metadata"]["annotations"][DECISION_ANNOTATION])


def label_of(pod):
    return NODE_LABEL_PREFIX + decision(pod)["images"][0]["requirement"]


def carriers(sandbox, label):
    return {node["metadata"]["name"] for node in sandbox.client.items(NODES, labels=label)}


def released(namespace, image, **fields):
    name = f"app-{secrets.token_hex(4)}"
    namespace.run(name, image, **fields)
    return namespace.wait_released(name)


def labelled_pod(namespace, image, **fields):
    """A pod released by label. The first asks for the label, and goes by names meanwhile."""

    def attempt():
        pod = released(namespace, image, **fields)
        if decision(pod)["form"] == "NodeLabel":
            return pod
        namespace.delete_pod(pod["metadata"]["name"])
        return None

    return wait_for(attempt, "a pod to be released by label")


def test_auto_changes_to_a_label_above_100_nodes_and_the_affinity_stays_small(sandbox, namespace, push):
    def add(name, *flags):
        sandbox.client.create(NODE_FEATURES, objects.node_feature(name, features(*flags)))
        sandbox.client.create(NODES, objects.node(name))

    good = {f"good-{number}" for number in range(100)}
    for name in good:
        add(name, "AUTO")
    add("bad")
    sandbox.settle()
    image = push(needs("AUTO"))
    at_100 = released(namespace, image)
    assert json.dumps(at_100["spec"]["affinity"]).count("matchFields") == 100

    add("one-more", "AUTO")
    sandbox.settle()
    first = released(namespace, image)
    later = labelled_pod(namespace, image)
    assert decision(first)["form"] == "Names"
    assert sandbox.admitted(first) == sandbox.admitted(later) == good | {"one-more"}
    assert len(json.dumps(later["spec"]["affinity"])) < 300
    assert namespace.wait_bound(later["metadata"]["name"]) != "bad"


@pytest.mark.profile(placement="NodeLabel")
def test_the_label_follows_nodes_that_join_and_drift_before_binding(sandbox, fleet, namespace, push):
    fleet.add("drifts", features("FOLLOW"))
    pod = labelled_pod(namespace, push(needs("FOLLOW")), schedulingGates=[{"name": "example.com/later"}])
    fleet.set_features("drifts", features())
    fleet.add("joins", features("FOLLOW"))
    fleet.add("pretends", features(), {label_of(pod): "0"})
    wait_for(lambda: carriers(sandbox, label_of(pod)) == {"joins"}, "the label to move")
    namespace.patch_pod(pod["metadata"]["name"], {"spec": {"schedulingGates": None}})
    assert namespace.wait_bound(pod["metadata"]["name"]) == "joins"


@pytest.mark.profile(placement="NodeLabel")
def test_weights_reach_the_scheduler_through_the_labels_value(sandbox, fleet, namespace, push):
    for name, flag in [("fair-1", "SLOW"), ("best", "FAST"), ("fair-2", "SLOW")]:
        fleet.add(name, features(flag))
    image = push(spec(compatibility("FAST", weight=90), compatibility("SLOW", weight=-10)))
    assert namespace.wait_bound(labelled_pod(namespace, image)["metadata"]["name"]) == "best"


@pytest.mark.profile(placement="NodeLabel")
@pytest.mark.values(config=SHORT_LIVED)
class TestWithAShortTimeToLive:
    @pytest.fixture(autouse=True)
    def no_labels_from_other_tests(self, sandbox):
        metrics = sandbox.product.controller.ops.metrics
        wait_for(lambda: metrics().get("compatgate_leader"), "a leader")
        wait_for(lambda: metrics().get("compatgate_labelled_requirements") == 0, "old labels to be collected")

    def test_a_label_outlives_its_ttl_only_while_a_live_pod_needs_it(self, sandbox, fleet, namespace, push):
        fleet.add("n", features("KEPT", "DROPPED"))
        kept = labelled_pod(namespace, push(needs("KEPT")))
        # Without the state label the controller's cache does not see this pod.
        namespace.patch_pod(kept["metadata"]["name"], {"metadata": {"labels": {STATE_LABEL: None}}})
        dropped = labelled_pod(namespace, push(needs("DROPPED")))
        finished = {"status": {"phase": "Succeeded"}}
        sandbox.client.patch(PODS, dropped["metadata"]["name"], finished, namespace.name, "status")

        record = f"compatgate-requirement-{label_of(dropped).removeprefix(NODE_LABEL_PREFIX)}"
        wait_for(lambda: not sandbox.client.find(CONFIG_MAPS, record, DEFAULT_NAMESPACE), "the record to go")
        assert carriers(sandbox, label_of(dropped)) == set()
        assert carriers(sandbox, label_of(kept)) == {"n"}

    def test_requirements_beyond_the_cap_go_by_names(self, sandbox, fleet, namespace, push):
        fleet.add("n", features("ONE", "TWO", "THREE"))
        fleet.add("other", features())
        images = [push(needs(flag)) for flag in ("ONE", "TWO", "THREE")]
        within = [labelled_pod(namespace, image) for image in images[:2]]
        beyond = [released(namespace, images[2]) for _ in range(3)]
        assert [(decision(pod)["form"], sandbox.admitted(pod)) for pod in beyond] == [("Names", {"n"})] * 3
        assert carriers(sandbox, label_of(beyond[0])) == set()
        namespace.delete_pod(within[0]["metadata"]["name"])
        assert labelled_pod(namespace, images[2])

    def test_after_a_restart_with_the_registry_down_no_label_is_lost_or_wrong(
        self, sandbox, fleet, namespace, push
    ):
        for name in ("stays", "drifts"):
            fleet.add(name, features("RESTART"))
        # Unscheduled, since a node would keep its label for a pod that runs there.
        label = label_of(labelled_pod(namespace, push(needs("RESTART")), schedulerName="nobody"))
        untouched = fleet.node("stays")["metadata"]["resourceVersion"]
        sandbox.product.controller.stop()
        sandbox.processes["registry"].signal(signal.SIGSTOP)
        fleet.set_features("drifts", features())
        fleet.add("joins", features("RESTART"))
        sandbox.product.start("controller").wait_ready()
        wait_for(lambda: carriers(sandbox, label) == {"stays", "joins"}, "the labels to be put right")
        assert fleet.node("stays")["metadata"]["resourceVersion"] == untouched


@pytest.mark.profile(placement="NodeLabel")
@pytest.mark.values(config={"controller": {"nodeLabels": {"enabled": False}}})
def test_without_leave_to_label_nodes_pods_go_by_names(sandbox, fleet, namespace, push):
    fleet.add("n", features("WITHHELD"))
    image = push(needs("WITHHELD"))
    pods = [released(namespace, image) for _ in range(3)]
    assert {decision(pod)["form"] for pod in pods} == {"Names"}
    assert carriers(sandbox, label_of(pods[0])) == set()
