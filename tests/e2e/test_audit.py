"""`compatgate audit` against a real API server and registry."""

import base64
import json
import re

import pytest
import yaml

from compatgate.kube.resources import NAMESPACES, PODS
from compatgate.names import ENABLED_LABEL
from sandbox.objects import features, needs, pod, workload
from sandbox.registry_front import Front
from tests.cli.running import cli


@pytest.fixture
def audit(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda *arguments, **options: cli(
        "--kubeconfig", sandbox.plane.kubeconfig, "audit", *arguments, **options
    )


@pytest.fixture
def shop(fleet, new_namespace):
    fleet.add("old", features(), {"pool": "old"})
    fleet.add("new-1", features("AVX2"), {"pool": "new"})
    fleet.add("new-2", features("AVX2"), {"pool": "new"})
    return new_namespace(enabled=False)


def deploy(space, name, image, replicas=0, **spec):
    space.create(workload("Deployment", pod(name, image, **spec), replicas=replicas))


def rows(result):
    return [(each["name"], each["status"], each["fits"]) for each in result.data["workloads"]]


def test_each_workload_gets_its_status_and_the_worst_comes_first(sandbox, shop, audit, push):
    avx = push(needs("AVX2"))
    deploy(shop, "safe", push())
    deploy(shop, "exposed", avx)
    deploy(shop, "unknown", f"{sandbox.registry.address}/never-pushed:v1")
    deploy(shop, "blocked", push(needs("AMXTILE")))
    deploy(shop, "misplaced", avx, replicas=2, nodeSelector={"pool": "old"})
    shop.wait_all_bound(2)

    result = audit("-n", shop.name, "-o", "json")
    assert result.code == 1
    assert rows(result) == [
        ("misplaced", "Misplaced", 0),
        ("blocked", "Blocked", 0),
        ("unknown", "Unknown", 0),
        ("exposed", "Exposed", 2),
        ("safe", "Safe", 3),
    ]
    assert {each["kind"] for each in result.data["workloads"]} == {"Deployment"}
    assert yaml.safe_load(audit("-n", shop.name, "-o", "yaml").out) == result.data

    text = audit("-n", shop.name)
    assert text.lines[0] == f"Misplaced Deployment {shop.name}/misplaced fits 0 nodes"
    assert "needs cpu.cpuid AVX2" in text.lines[1]
    assert f"Deployment {shop.name}/misplaced fails (2 pods) -" in text.lines
    assert f"Deployment {shop.name}/exposed fails fits" in text.lines
    assert "For 1 of 4 images, nothing is known" in text.out
    assert f"kubectl label namespace {shop.name} {ENABLED_LABEL}=true" in text.out

    sandbox.client.patch(NAMESPACES, shop.name, {"metadata": {"labels": {ENABLED_LABEL: "true"}}})
    assert ("exposed", "Safe", 2) in rows(audit("-n", shop.name, "-o", "json"))


def test_what_if_reports_only_what_would_change(shop, audit, push, tmp_path):
    plain = push()
    deploy(shop, "db", push(needs("AVX2")), replicas=1, nodeSelector={"pool": "new"})
    deploy(shop, "web", plain)
    deploy(shop, "blocked", push(needs("AMXTILE")))
    shop.wait_all_bound(1)

    def tried(*arguments):
        result = audit("-n", shop.name, "-o", "json", *arguments)
        return result.code, rows(result)

    assert tried("--without", "pool=old") == (0, [])
    assert tried("--without", "pool=new") == (1, [("db", "Blocked", 0)])
    assert tried("--unset", "cpu.cpuid.AVX2") == (1, [("db", "Misplaced", 0)])
    assert tried("--set", "cpu.cpuid.AMXTILE=true", "--on", "pool=old") == (0, [("blocked", "Exposed", 1)])
    policy = {
        "apiVersion": "compatgate.io/v1alpha1",
        "kind": "ClusterCompatibilityPolicy",
        "metadata": {"name": "web"},
        "spec": {
            "images": [{"repository": plain.rpartition(":")[0]}],
            "compatibilities": yaml.safe_load(needs("AVX2"))["compatibilities"],
        },
    }
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
    assert tried("--policy", tmp_path / "policy.yaml") == (0, [("web", "Exposed", 2)])
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(policy | {"kind": "CompatibilityPolicy"}))
    assert "web is tried only in namespace default" in audit("--policy", tmp_path / "own.yaml").err
    assert "tried only" not in audit("-n", shop.name, "--policy", tmp_path / "own.yaml").err
    text = audit("-n", shop.name, "--without", "pool=new")
    assert "Of 3 workloads, 1 would change: 1 Blocked." in text.lines
    mistyped = audit("--without", "pool=nwe")
    assert (mistyped.code, "selects no node" in mistyped.err) == (2, True)

    manifests = yaml.safe_dump_all([policy, workload("StatefulSet", pod("web", plain, nodeName="old"))])
    gated = audit("-n", shop.name, "-f", "-", "-o", "json", stdin=manifests)
    assert (gated.code, rows(gated)) == (1, [("web", "Blocked", 0)])


def test_a_crash_names_the_flags_that_tell_the_nodes_apart(sandbox, shop, audit, push):
    image = push()
    for node, state in (("old", {"terminated": {"exitCode": 132}}), ("new-1", {"running": {}})):
        shop.run(node, image, nodeName=node)
        status = {"name": "c0", "image": image, "imageID": "", "ready": False, "restartCount": 0}
        patch = {"status": {"containerStatuses": [status | {"state": state}]}}
        sandbox.client.patch(PODS, node, patch, shop.name, "status")
    result = audit("-n", shop.name)
    assert f"{image} crashed with SIGILL (exit code 132) on old." in result.out
    assert "every node where it crashed lacks: AVX2." in result.out

    data = audit("-n", shop.name, "-o", "json")
    assert (data.code, rows(data)) == (1, [("old", "Crashed", 2), ("new-1", "Safe", 3)])
    printed = result.out.partition("\n---\n")[2].partition("\n\n")[0]
    assert [yaml.safe_load(printed)] == data.data["workloads"][0]["policies"]
    sandbox.kubectl("apply", "-f", "-", stdin=printed)
    assert rows(audit("-n", shop.name, "-o", "json"))[0] == ("old", "Misplaced", 2)


def test_a_mistyped_namespace_or_image_fails_the_audit(sandbox, shop, audit):
    assert "there is no namespace mistyped" in audit("-n", "mistyped").err
    deploy(shop, "typo", f"{sandbox.registry.address}/never-pushed:v1")
    assert audit("-n", shop.name).code == 1
    assert audit("-n", shop.name, "--without", "pool=old").code == 1
    assert audit("-n", shop.name, "--fail-on", "Blocked").code == 0


def test_a_developer_is_pointed_to_saved_nodes_and_gets_the_same_rows(sandbox, shop, audit, push, tmp_path):
    deploy(shop, "db", push(needs("AVX2")), replicas=1, nodeSelector={"pool": "old"})
    deploy(shop, "web", push(needs("AVX2")))
    shop.wait_all_bound(1)
    plain = push()
    deploy(shop, "own", plain)
    spec = {"images": [{"repository": plain.rpartition(":")[0]}], **yaml.safe_load(needs("AMXTILE"))}
    del spec["version"]
    policy = {
        "apiVersion": "compatgate.io/v1alpha1",
        "kind": "CompatibilityPolicy",
        "metadata": {"name": "own"},
    }
    sandbox.kubectl("apply", "-n", shop.name, "-f", "-", stdin=json.dumps(policy | {"spec": spec}))
    kubectl, account = sandbox.kubectl, f"--serviceaccount={shop.name}:default"
    kubectl("create", "rolebinding", "view", "-n", shop.name, "--clusterrole=view", account)
    token = kubectl("create", "token", "default", "-n", shop.name).strip()
    as_developer = ("--kubeconfig", sandbox.plane.write_kubeconfig(shop.name, {"token": token}), "audit")

    refused = cli(*as_developer, "-n", shop.name)
    assert (refused.code, "--features nodes.yaml" in refused.err) == (2, True)
    export = re.search(r"`kubectl (get .*) > nodes.yaml`", refused.err)[1]
    (tmp_path / "nodes.yaml").write_text(kubectl(*export.split()))

    saved = cli(*as_developer, "-n", shop.name, "--features", tmp_path / "nodes.yaml", "-o", "json")
    assert rows(saved) == [("db", "Misplaced", 0), ("own", "Blocked", 0), ("web", "Exposed", 2)]
    assert saved.data["workloads"] == audit("-n", shop.name, "-o", "json").data["workloads"]


def test_pull_secrets_are_read_only_when_asked_for(sandbox, shop, audit, push):
    with Front(sandbox.registry.address, referrers=False, auth="bearer") as front:
        front.users["shop"] = "secret"
        login = json.dumps({"auths": {front.address: {"username": "shop", "password": "secret"}}})
        data = {".dockerconfigjson": base64.b64encode(login.encode()).decode()}
        secret = {"metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson", "data": data}
        shop.create({"apiVersion": "v1", "kind": "Secret"} | secret)
        deploy(shop, "app", front.image(push(needs("AVX2"))), imagePullSecrets=[{"name": "login"}])
        refused = audit("-n", shop.name, "-o", "json")
        assert rows(refused) == [("app", "Unknown", 0)]
        assert "--pull-secrets" in refused.data["workloads"][0]["next"]
        assert rows(audit("-n", shop.name, "-o", "json", "--pull-secrets")) == [("app", "Exposed", 2)]


def test_a_forbidden_list_spoils_only_its_own_rows(sandbox, shop, push, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    deploy(shop, "db", push(needs("AVX2")), replicas=1)
    deploy(shop, "web", push(), replicas=1)
    shop.wait_all_bound(2)
    kubectl, role = sandbox.plane.kubectl, f"audit-{shop.name}"
    kubectl("create", "clusterrole", role, "--verb=list", "--resource=pods,nodes")
    kubectl(
        "create", "clusterrolebinding", role, "--clusterrole", role, f"--serviceaccount={shop.name}:default"
    )
    token = kubectl("create", "token", "default", "-n", shop.name).strip()
    kubeconfig = sandbox.plane.write_kubeconfig(role, {"token": token})

    result = cli("--kubeconfig", kubeconfig, "audit", "-n", shop.name, "-o", "json")
    assert rows(result) == [("db", "Unknown", 0), ("web", "Safe", 3)]
    assert {"deployments", "nodefeatures"} <= set(result.data["forbidden"])
    assert "you may not list deployments" in result.err
    assert ("you may not list resourceslices" in result.err) is (sandbox.plane.version >= (1, 34))
