"""`release`, `pre-delete` and `cleanup` against a real API server, with no controller."""

import json

import pytest

from compatgate.cli.main import run
from compatgate.installation import DEPLOYMENTS
from compatgate.kube.client import Client
from compatgate.kube.errors import Forbidden
from compatgate.kube.resources import (
    CONFIG_MAPS,
    LEASES,
    NODES,
    PODS,
    SECRETS,
    WEBHOOK_CONFIGURATIONS,
    Resource,
)
from compatgate.names import GATE, NODE_LABEL_PREFIX, RECORD_LABEL, STATE_LABEL
from compatgate.objects import labels_of
from compatgate.operations.removal.gates import gated_pods, release_pods
from sandbox import objects
from sandbox.control_plane import ControlPlane
from sandbox.namespace import Namespace
from sandbox.objects import gates, label_in, required
from sandbox.processes import Supervisor
from sandbox.waiting import wait_for

POLICIES = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicies")
BINDINGS = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
OTHER = "example.com/quota"


@pytest.fixture(scope="module")
def plane(binaries):
    with Supervisor() as supervisor:
        plane = ControlPlane(supervisor, binaries)
        plane.wait_ready()
        yield plane


@pytest.fixture(scope="module")
def client(plane):
    return Client.connect(plane.kubeconfig)


@pytest.fixture
def new_space(client):
    made = []

    def make():
        made.append(Namespace.new(client))
        return made[-1]

    yield make
    for each in made:
        each.delete()


@pytest.fixture
def space(new_space):
    return new_space()


@pytest.fixture
def cli(plane, capsys):
    def call(*arguments):
        code = run([*arguments, f"--kubeconfig={plane.kubeconfig}"])
        return code, *capsys.readouterr()

    return call


def gated(space, name, *names):
    return space.run(name, "app", schedulingGates=[{"name": gate} for gate in names or [GATE]])


def test_release_removes_only_our_gate_from_only_the_named_pod_and_says_why(cli, space):
    gated(space, "one", OTHER, GATE)
    gated(space, "two")
    assert cli("release", "one", "-n", space.name, "--reason", "ticket 7:\n\x1b[2J") == (
        0,
        f"pod {space.name}/one released\n",
        "",
    )
    assert (gates(space.pod("one")), gates(space.pod("two"))) == ([OTHER], [GATE])
    assert labels_of(space.pod("one"))[STATE_LABEL] == "unverified"
    (event,) = space.events("one")
    assert (event["reason"], event["type"]) == ("ReleasedUnverified", "Warning")
    assert "(ticket 7: \\x1b[2J), without checking" in event["note"]

    code, out, err = cli("release", "one", "-n", space.name)
    assert (code, out) == (0, "")
    assert "does not have compatgate's gate" in err


def test_release_all_covers_the_cluster_unless_a_namespace_is_given(cli, new_space):
    spaces = [new_space() for _ in range(3)]
    for each in spaces:
        gated(each, "ours")
        gated(each, "theirs", OTHER)
    cli("release", "--all", "-n", spaces[0].name)
    assert [gates(each.pod("ours")) for each in spaces] == [[], [GATE], [GATE]]
    code, out, _ = cli("release", "--all", "-o", "json")
    assert (code, set(json.loads(out)["released"])) == (0, {f"{each.name}/ours" for each in spaces[1:]})
    assert [gates(pod) for each in spaces for pod in each.pods()] == [[], [OTHER]] * 3
    assert cli("release", "--all")[:2] == (0, "No pod is gated.\n")


@pytest.mark.parametrize("command", [["release", "--all"], ["pre-delete"]])
def test_a_dry_run_changes_nothing(cli, client, space, command):
    client.create(WEBHOOK_CONFIGURATIONS, {"metadata": {"name": "compatgate"}})
    pod = gated(space, "one")
    code, out, _ = cli(*command, "--dry-run")
    assert client.delete(WEBHOOK_CONFIGURATIONS, "compatgate")
    assert (code, out.splitlines()[-1]) == (0, f"pod {space.name}/one released (dry run)")
    assert (space.pod("one"), space.events("one")) == (pod, [])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either the names of pods or --all"),
        (["one", "--all"], "either the names of pods or --all"),
        (["one", "typo"], "has no pod typo"),
        (["one", "--reason", "x" * 201], "at most 200 characters"),
        (["../one"], "not a valid name"),
        (["--all", "-n", "typo"], '"typo" not found'),
    ],
)
def test_release_with_bad_arguments_releases_nothing(cli, space, arguments, complaint):
    gated(space, "one")
    code, _, err = cli("-n", space.name, "release", *arguments)
    assert (code, gates(space.pod("one"))) == (2, [GATE])
    assert complaint in err


def test_pods_that_changed_since_the_list_are_judged_as_they_are_now(client, space):
    for name in ("deleted", "moved", "placed", "replaced"):
        gated(space, name, OTHER, GATE)
    listed = gated_pods(client, space.name)
    space.delete_pod("deleted")
    space.patch_pod("moved", {"spec": {"schedulingGates": [{"name": GATE}]}})
    space.patch_pod("placed", {"spec": {"schedulingGates": [{"name": OTHER}]}})
    space.delete_pod("replaced")
    gated(space, "replaced", OTHER, GATE)

    results = [(each.released, each.fault) for each in release_pods(client, listed, "Test")]
    assert results == [(False, ""), (True, ""), (False, ""), (False, "")]
    assert [gates(pod) for pod in space.pods()] == [[], [OTHER], [OTHER, GATE]]


def test_a_policy_against_our_label_keeps_no_pod_gated_and_a_frozen_pod_no_other(cli, client, space):
    for name in ("frozen", "picky", "usual"):
        gated(space, name)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
    scope = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    allowed = (
        "object.metadata.name == 'usual' || object.metadata.name == 'picky' && !has(object.metadata.labels)"
    )
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": scope},
        "validations": [{"expression": allowed, "reason": "Forbidden", "message": "not today"}],
    }
    client.create(POLICIES, {"metadata": {"name": "p"}, "spec": policy})
    binding = {"policyName": "p", "validationActions": ["Deny"]}
    client.create(BINDINGS, {"metadata": {"name": "p"}, "spec": binding})

    def in_force():
        try:
            space.patch_pod("frozen", {"metadata": {"labels": {"a": "b"}}})
        except Forbidden:
            return True
        return False

    wait_for(in_force, "the policy to take effect")
    code, _, err = cli("pre-delete", "--grace=0s")
    assert (code, [gates(pod) for pod in space.pods()]) == (2, [[GATE], [], []])
    assert "frozen is still gated" in err
    assert "not today" in err


def test_cleanup_keeps_a_label_for_as_long_as_a_live_pod_requires_it(cli, client, space):
    live, finished, unused = (NODE_LABEL_PREFIX + letter * 32 for letter in "abc")
    client.create(NODES, objects.node("n", {live: "0", finished: "0", unused: "0", "team": "a"}))
    for name, label in (("live", live), ("finished", finished)):
        space.run(name, "app", nodeName="n", affinity=required(label_in(label, "0")))
    client.patch(PODS, "finished", {"status": {"phase": "Succeeded"}}, space.name, "status")

    def labels():
        return {key for key in labels_of(client.get(NODES, "n")) if "kubernetes.io" not in key}

    planned = json.loads(cli("cleanup", "--dry-run", "-o", "json")[1])
    assert (planned["removedLabels"], planned["keptLabels"]) == ({finished: 1, unused: 1}, [live])
    assert cli("cleanup", "--keep-node-labels")[0] == 0
    assert labels() == {live, finished, unused, "team"}

    assert f"label {live} kept" in cli("cleanup")[1]
    assert labels() == {live, "team"}
    space.delete_pod("live")
    assert cli("cleanup")[:2] == (0, f"label {live} removed from 1 node\n")
    assert labels() == {"team"}


def test_cleanup_deletes_only_our_objects_and_only_once_we_are_uninstalled(cli, client, space):
    made = [
        (LEASES, "compatgate-controller", {}),
        (SECRETS, "compatgate-ca", {"app.kubernetes.io/managed-by": "compatgate-certs"}),
        (CONFIG_MAPS, "record", {RECORD_LABEL: "requirement"}),
        (SECRETS, "compatgate-tls", {}),
        (CONFIG_MAPS, "theirs", {}),
    ]
    for resource, name, labels in made:
        client.create(resource, {"metadata": {"name": name, "labels": labels}}, space.name)
    space.create(objects.workload("Deployment", objects.pod("compatgate-controller", "app")))

    def left_by(*flags):
        assert cli("cleanup", f"--install-namespace={space.name}", *flags)[0] == 0
        return [name for resource, name, _ in made if client.find(resource, name, space.name)]

    assert len(left_by()) == 5
    client.delete(DEPLOYMENTS, "compatgate-controller", space.name)
    assert len(left_by("--dry-run")) == 5
    assert left_by() == ["compatgate-tls", "theirs"]
