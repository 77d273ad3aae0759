"""`explain` says what the controller does, and the chart lets the controller do it."""

from contextlib import suppress

import pytest

from compatgate.cluster.requirement_records import REQUIREMENT_RECORDS, RequirementRecord
from compatgate.kube.client import Client
from compatgate.kube.errors import Conflict
from compatgate.names import DEFAULT_NAMESPACE, GATE
from compatgate.objects import key_of
from compatgate.placement.device_claims import DeviceClaim
from compatgate.placement.nodes import read_node
from controller.api import Api
from sandbox.objects import features, needs, spec
from tests.cli.running import cli
from tests.fleet.build import requirement


@pytest.fixture
def explain(sandbox, namespace, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(sandbox.plane.kubeconfig))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda name: cli("explain", "-n", namespace.name, name, "-o", "json").data


@pytest.mark.profile(pinDigests=True)
def test_a_pinned_pod_is_judged_by_its_record(sandbox, fleet, namespace, push, explain):
    fleet.add("a", features("AVX2"))
    image = push(needs("AVX2"))
    namespace.run("web", image)
    namespace.wait_bound("web")
    sandbox.registry.attach(image, needs("AMX"))
    assert explain("web")["summary"] == ["It is bound to a, which is compatible."]


@pytest.mark.profile(nodeFeatureGroups=["absent"])
def test_groups_do_not_confine_a_plain_pod(sandbox, fleet, namespace, push, explain):
    for name in "abc":
        fleet.add(name, features())
    namespace.run("web", push(), schedulerName="nobody", schedulingGates=[{"name": GATE}])
    assert sandbox.admitted(namespace.wait_released("web")) == set("abc")
    assert explain("web")["summary"] == ["It may go to 3 of 3 nodes: a, b, c."]


def test_a_missing_node_feature_is_not_a_failure(fleet, namespace, push, explain):
    fleet.add("a", features("AVX2"))
    namespace.run("web", push(needs("AVX2")))
    namespace.wait_bound("web")
    fleet.remove_features("a")
    assert "cannot tell" in explain("web")["summary"][0]
    assert not namespace.events("web", "NodeCompatibilityDrift")


def test_the_installed_plain_http_is_read_by_both(fleet, namespace, push, explain, monkeypatch):
    # On loopback the CLI would find that out by itself.
    monkeypatch.setattr("compatgate.cli.inputs.registry_hosts._is_loopback", lambda _name: False)
    fleet.add("old", features())
    image = push(needs("AVX2"))
    namespace.run("web", image)
    namespace.wait_event("web", "NoCompatibleNodes")
    assert explain("web")["summary"] == [f"It waits: no node is compatible with {image}."]


def test_a_spec_over_the_cpu_limit_is_invalid_for_both(fleet, namespace, push, explain):
    for name in "abc":
        parts = [{"attributes": {"id": f"{name}{number}"}} for number in range(10_000)]
        fleet.add(name, {"instances": {"acme.part": {"elements": parts}}})
    terms = (
        {"feature": "acme.part", "matchExpressions": {"id": {"op": "In", "value": [f"a{9000 + n}"]}}}
        for n in range(5000)
    )
    namespace.run("web", push(spec(*({"rules": [{"name": "r", "matchFeatures": [term]}]} for term in terms))))
    note = namespace.wait_event("web", "InvalidCompatibilitySpec", "s of CPU")
    assert explain("web")["summary"] == [f"It waits. {note}."]


@pytest.mark.profile(onDrift="Evict")
def test_the_chart_allows_every_request_of_the_reconcilers(sandbox, fleet, namespace, push):
    token = {"tokenFile": str(sandbox.product.write_token("compatgate-controller"))}
    api = Api(Client.connect(sandbox.plane.write_kubeconfig("rights", token)), DEFAULT_NAMESPACE)
    fleet.add("a", features())
    namespace.run("web", push())
    namespace.wait_bound("web")
    pod, record = namespace.pod("web"), RequirementRecord(requirement(needs("RIGHTS")))
    key, name = key_of(pod), REQUIREMENT_RECORDS.name(record.requirement.key)
    calls = [
        ("find_pod", key),
        ("patch_pod", pod, []),
        ("label_pod", key, pod["metadata"]["uid"], {"compatgate.io/drift": None}),
        (
            "set_unscheduled",
            pod | {"metadata": pod["metadata"] | {"resourceVersion": "1"}},
            "Unschedulable",
            "",
        ),
        ("evict", key, {"uid": "another"}),
        ("label_node", read_node(fleet.node("a")), {"compat.compatgate.io/" + "0" * 32: None}),
        ("set_policy_status", key, "another", {}),
        ("labels_in_use",),
        ("namespaces_by_requirement",),
        ("images_in_use",),
        ("live_pods",),
        ("pull_secrets", key._replace(name="default")),
        *[("put_record", REQUIREMENT_RECORDS.to_config_map(record))] * 2,
        ("find_claim", key.namespace, DeviceClaim("nic")),
        ("find_claim", key.namespace, DeviceClaim("nic", is_template=True)),
        ("find_record", name),
        ("delete_record", name),
    ]
    for method, *arguments in calls:
        with suppress(Conflict):
            getattr(api, method)(*arguments)
    assert {method for method, *_ in calls} == {name for name in vars(Api) if not name.startswith("_")}
