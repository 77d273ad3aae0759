"""`explain` on workloads, on crashes, and for a developer who has rights only in a namespace."""

import pytest
import yaml

from compatgate.cli.completion import candidates
from compatgate.kube.resources import NAMESPACES, PODS, Resource
from compatgate.names import DEFAULT_NAMESPACE, ENABLED_LABEL, GATE
from sandbox.objects import features, gates, needs, pod, workload
from sandbox.waiting import wait_for
from tests.cli.running import cli

ARM = {"kubernetes.io/arch": "arm64"}
EXPORT = "kubectl get nodes,nodefeatures -A -o yaml"


pytestmark = pytest.mark.usefixtures("as_the_admin")


@pytest.fixture
def developer(sandbox, namespace):
    """`developer(role, *resources)` runs the CLI with a role in the namespace, and may list the resources."""
    kubectl, name = sandbox.plane.kubectl, namespace.name
    account = f"--serviceaccount={name}:default"

    def make(role, *resources):
        kubectl("create", "rolebinding", role, "-n", name, f"--clusterrole={role}", account)
        if resources:
            kubectl("create", "clusterrole", name, "--verb=list", f"--resource={','.join(resources)}")
            kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", account)
        token = kubectl("create", "token", "default", "-n", name).strip()
        kubeconfig = sandbox.plane.write_kubeconfig(name, {"token": token})
        return lambda *arguments: cli("--kubeconfig", kubeconfig, "-n", name, *arguments)

    return make


def set_state(sandbox, namespace, name, state):
    image = namespace.pod(name)["spec"]["containers"][0]["image"]
    status = {"name": "c0", "image": image, "imageID": "", "ready": False, "restartCount": 0, "state": state}
    patch = {"status": {"phase": "Running", "containerStatuses": [status]}}
    sandbox.client.patch(PODS, name, patch, namespace.name, "status")


def once(run, condition):
    return wait_for(lambda: (lambda result: condition(result) and result)(run()), "explain to say so")


@pytest.mark.profile(sources=["Artifact", "Policy", "Platform"])
def test_platforms_that_compatgate_added_are_not_the_pods_own_affinity(fleet, namespace, push, explain):
    fleet.add("arm", features(), ARM)
    image, names = push(), (f"app-{number}" for number in range(1000))
    fleet.add("intel", features(), taints=[{"key": "closed", "effect": "NoSchedule"}])
    namespace.run("released", image, schedulingGates=[{"name": GATE}])
    namespace.wait_released("released")
    admitted = wait_for(
        lambda: (lambda made: not gates(made) and made)(namespace.run(next(names), image)), "it"
    )

    for name in "released", admitted["metadata"]["name"]:
        namespace.wait_event(name, "FailedScheduling")
        result = once(lambda name=name: explain(name), lambda result: "Unschedulable" in result.out)
        assert "the pod's own" not in result.out
        assert any(line.startswith("no 1 arm") and "linux/arm64" in line for line in result.lines)
        assert "also means what compatgate added" in result.out

    namespace.run("typo", image, nodeSelector={"pool": "nwe"})
    namespace.run("foreign", image, nodeSelector={"kubernetes.io/hostname": "arm"})
    namespace.wait_event("typo", "FailedScheduling")
    namespace.wait_event("foreign", "NoCompatibleNodes")
    assert (
        "It waits: its own nodeSelector or affinity allows only incompatible nodes: arm."
        in explain("foreign").lines
    )
    typo = explain("typo")
    assert "It waits: its own nodeSelector or affinity matches no node." in typo.lines
    assert "NoCompatibleNodes" not in typo.out


def test_compatgates_own_namespace_is_exempt_whatever_its_label(sandbox, fleet, push):
    fleet.add("a", features())
    sandbox.client.patch(NAMESPACES, DEFAULT_NAMESPACE, {"metadata": {"labels": {ENABLED_LABEL: "true"}}})
    try:
        sandbox.client.create(PODS, pod("guest", push(), nodeName="a"), DEFAULT_NAMESPACE)
        assert cli("explain", "-n", DEFAULT_NAMESPACE, "guest", "-o", "json").data["summary"][1:] == [
            f"compatgate never restricts the pods of its own namespace, {DEFAULT_NAMESPACE}."
        ]
    finally:
        sandbox.client.delete(PODS, "guest", DEFAULT_NAMESPACE)
        sandbox.client.patch(NAMESPACES, DEFAULT_NAMESPACE, {"metadata": {"labels": {ENABLED_LABEL: None}}})


def test_a_stuck_rollout_is_explained_by_its_waiting_pod(sandbox, fleet, namespace, push, explain):
    fleet.add("a", features("AVX2"))
    namespace.create(workload("Deployment", pod("web", push(needs("AVX2"))), replicas=2))
    namespace.run("stranger", push(), labels={"app": "web"})
    namespace.wait_all_bound(3)
    healthy = explain("deploy/web", "-o", "json")
    assert (healthy.code, healthy.data["counts"], len(healthy.data["explained"])) == (0, {"Starting": 2}, 1)

    image = push(needs("AMXTILE"))
    sandbox.plane.kubectl("set", "image", "-n", namespace.name, "deploy/web", f"c0={image}")
    result = once(
        lambda: explain("deployments.apps", "web"), lambda result: "NoCompatibleNodes" in result.out
    )
    assert result.code == 1
    assert "It has 3 pods: 1 Gated, 2 Starting." in result.lines
    assert f"It waits: no node is compatible with {image}." in result.lines
    assert result.out.count("Pod:") == 1

    assert explain("web").err.endswith("did you mean deployment/web?\n")
    assert "no kind of workload called 'nonsense'" in explain("nonsense/web").err
    assert candidates(["explain", "-n", namespace.name, "deploy/w"]) == ["deploy/web", ":4"]
    assert candidates(["explain", "-n", namespace.name, "str"]) == ["stranger", ":4"]


def test_the_one_pod_on_a_wrong_node_is_found_among_the_others(fleet, new_namespace, push):
    for name, flags in ("a", ["AVX2"]), ("b", []), ("c", ["AVX2"]):
        fleet.add(name, features(*flags))
    outside = new_namespace(enabled=False)
    outside.create(workload("DaemonSet", pod("agent", push(needs("AVX2")))))
    outside.wait_all_bound(3)
    result = cli("explain", "-n", outside.name, "ds/agent", "-o", "json")
    assert (result.code, result.data["counts"]) == (1, {"Misplaced": 1, "Starting": 2})
    assert [explained["node"] for explained in result.data["explained"]] == ["b"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_a_workload_whose_pods_are_refused_says_why(kind, fleet, namespace, push, developer):
    fleet.add("a", features("AVX2"))
    run = developer("view")
    namespace.create(workload(kind, pod("web", push(needs("AVX2")), nodeName="a")))
    result = once(lambda: run("explain", f"{kind}/web"), lambda result: "FailedCreate" in result.out)
    assert (result.code, result.err) == (1, "")
    assert result.lines[2] == "It has no pods."
    assert result.lines[3].startswith("A pod could not be created: ")
    assert "spec.nodeName bypasses the scheduler" in result.lines[3]
    assert "nodeSelectorTerms:" in result.lines


def test_pods_are_found_through_a_cron_job_and_through_any_other_owner(sandbox, namespace, push, explain):
    kubectl = sandbox.plane.kubectl
    image = push(needs("AVX2"))
    kubectl("create", "cronjob", "nightly", "-n", namespace.name, f"--image={image}", "--schedule=0 0 29 2 *")
    idle = explain("cj/nightly")
    assert (idle.code, idle.lines[2]) == (0, "It has no pods, and shows no sign of waiting for one.")
    kubectl("create", "job", "now", "-n", namespace.name, "--from=cronjob/nightly")
    once(lambda: explain("cj/nightly"), lambda result: "It has 1 pod: 1 Gated." in result.lines)

    leases = Resource("coordination.k8s.io/v1", "leases")
    owner = sandbox.client.create(leases, {"metadata": {"name": "custom"}}, namespace.name)
    reference = {"apiVersion": leases.api_version, "kind": "Lease", "name": "custom", "controller": True}
    owned = workload("Deployment", pod("web", image), replicas=2)
    owned["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
    namespace.create(owned)
    once(lambda: explain("lease/custom"), lambda result: "It has 2 pods: 2 Gated." in result.lines)


@pytest.mark.parametrize(
    ("role", "resources", "lacking"), [("view", [], "nodes"), ("edit", ["nodes"], "nodefeatures")]
)
def test_a_developer_gets_what_the_events_and_the_receipt_say(
    role, resources, lacking, fleet, namespace, push, developer
):
    fleet.add("a", features("AVX2"))
    run = developer(role, *resources)
    image = push(needs("AVX2"))
    namespace.run("placed", image)
    namespace.run("held", push(needs("AMXTILE")))
    namespace.wait_bound("placed")
    note = namespace.wait_event("held", "NoCompatibleNodes")

    held = run("explain", "held")
    assert (held.code, held.err) == (1, "")
    assert f"It waits. {note}." in held.lines
    assert held.out.count("you may not") == 1

    placed = run("explain", "placed", "-o", "json")
    assert (placed.code, placed.err, placed.data["judged"]) == (0, "", False)
    assert lacking in placed.data["forbidden"]
    (checked,) = placed.data["receipt"]["images"]
    assert (checked["image"], checked["claims"][0].split()[0]) == (image, "Artifact")
    assert f"Digest: {checked['digest']}" in run("explain", "placed").lines

    fleet.set_features("a", features())
    note = namespace.wait_event("placed", "NodeCompatibilityDrift")
    drifted = once(lambda: run("explain", "placed"), lambda result: result.code == 1)
    assert f"It is bound to a, which no longer fits it. {note}." in drifted.lines


def test_a_policy_that_the_user_may_not_read_is_not_taken_to_be_absent(
    sandbox, fleet, namespace, push, developer
):
    fleet.add("a", features("AVX2"))
    run = developer("view", "nodes", "nodefeatures.nfd.k8s-sigs.io")
    images = {"placed": push(), "held": push()}
    for name, flag in ("placed", "AVX2"), ("held", "AMXTILE"):
        spec = {
            "images": [{"repository": images[name].rpartition(":")[0]}],
            "compatibilities": yaml.safe_load(needs(flag))["compatibilities"],
        }
        head = {"apiVersion": "compatgate.io/v1alpha1", "kind": "CompatibilityPolicy"}
        policy = yaml.safe_dump(head | {"metadata": {"name": name}, "spec": spec})
        sandbox.plane.kubectl("apply", "-n", namespace.name, "-f", "-", stdin=policy)
    sandbox.settle_policies()
    for name, image in images.items():
        namespace.run(name, image)
    namespace.wait_bound("placed")
    note = namespace.wait_event("held", "NoCompatibleNodes")

    held = run("explain", "held", "-o", "json")
    assert (held.code, held.err, held.data["summary"]) == (1, "", [f"It waits. {note}."])
    placed = run("explain", "placed")
    assert (placed.code, placed.err) == (0, "")
    assert f"Source: Policy {namespace.name}/placed" in placed.lines
    assert "needs nothing" not in placed.out


def test_commands_that_need_nodes_point_to_a_file_of_them(sandbox, fleet, push, developer, tmp_path):
    fleet.add("a", features("AVX2"))
    run, image = developer("view"), push(needs("AVX2"))
    for command in ["check", image], ["features"], ["groups"]:
        refused = run(*command)
        assert (refused.code, refused.out) == (2, "")
        assert EXPORT in refused.err
        assert "--features nodes.yaml" in refused.err
    (tmp_path / "nodes.yaml").write_text(sandbox.plane.kubectl(*EXPORT.split()[1:]))
    checked = run("check", image, "--features", tmp_path / "nodes.yaml")
    assert (checked.code, checked.lines[0]) == (0, f"1 of 1 node is compatible with {image}.")


def test_a_crash_comes_with_a_policy_that_keeps_new_pods_off_such_nodes(
    sandbox, fleet, namespace, push, explain, developer
):
    fleet.add("old", features())
    fleet.add("new", features("AVX2"))
    image = push()
    for node, state in ("old", {"terminated": {"exitCode": 132}}), ("new", {"running": {}}):
        namespace.run(f"on-{node}", image, nodeSelector={"kubernetes.io/hostname": node})
        namespace.wait_bound(f"on-{node}")
        set_state(sandbox, namespace, f"on-{node}", state)
    assert explain("on-new").code == 0

    result = explain("on-old", "-o", "json")
    (crash,) = result.data["crashes"]
    assert (result.code, result.data["status"], crash["flags"]) == (1, "Crashed", ["AVX2"])
    limited = developer("view")("explain", "on-old", "-o", "json")
    assert (limited.code, limited.data["status"], limited.data["crashes"][0]["policy"]) == (
        1,
        "Crashed",
        None,
    )

    text = explain("on-old")
    assert {"Status: Crashed", f"It crashed: {image} ended with SIGILL (exit code 132) on old."} <= set(
        text.lines
    )
    printed = text.out[text.out.index("apiVersion:") :].partition("\n\n")[0]
    assert yaml.safe_load(printed) == crash["policy"]
    sandbox.plane.kubectl("apply", "-f", "-", stdin=printed)
    sandbox.settle_policies()
    namespace.run("next", image)
    assert sandbox.admitted(namespace.wait_released("next")) == {"new"}

    covered = explain("on-old", "-o", "json").data
    assert covered["crashes"][0]["policy"] is None
    assert f"(Policy {namespace.name}/{crash['policy']['metadata']['name']})" in " ".join(covered["summary"])
