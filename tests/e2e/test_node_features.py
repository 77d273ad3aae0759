"""What the controller makes of the NodeFeatures in a cluster."""

import json
import re
import time

import pytest

from compatgate.cli.main import run
from compatgate.kube.resources import NODE_FEATURES, NODES, OPENSHIFT_NODE_FEATURES
from compatgate.names import GATE
from compatgate.objects import created_at
from sandbox.objects import features, gates, needs, node_feature, spec
from sandbox.waiting import wait_for
from tests.cli.running import EXAMPLES
from tests.e2e.conftest import CRDS
from tests.fleet.build import gfd
from tests.spec.specs import node, rule, term

AMPERE = {"nvidia.com/gpu.compute.major": "8", "nvidia.com/gpu.compute.minor": "6"}


@pytest.fixture
def cli(sandbox, capsys):
    def call(*arguments):
        run([*map(str, arguments), f"--kubeconfig={sandbox.plane.kubeconfig}"])
        return capsys.readouterr().out

    return call


def kernel_at_least(version):
    expression = {"full": {"op": "Ge", "value": [version], "type": "version"}}
    term = {"feature": "kernel.version", "matchExpressions": expression}
    return spec({"rules": [{"name": "kernel", "matchFeatures": [term]}]})


def test_a_node_without_a_nodefeature_is_not_compatible_until_it_has_one(fleet, namespace, push):
    fleet.add("node", None)
    namespace.run("app", push(needs("AVX2")))
    namespace.wait_event("app", "NoCompatibleNodes", "1 has no NodeFeature")

    fleet.set_features("node", features("AVX2"))

    assert namespace.wait_bound("app") == "node"


def test_a_nodefeature_without_a_node_is_ignored(fleet, namespace, push):
    fleet.add("slow", features())
    fleet.set_features("ghost", features("AVX2"))

    namespace.run("app", push(needs("AVX2")))

    namespace.wait_event("app", "NoCompatibleNodes", "0/1 nodes")
    assert gates(namespace.pod("app")) == [GATE]


def test_a_vanished_nodefeature_is_remembered_only_while_the_same_node_lives(sandbox, fleet, namespace, push):
    image = push(needs("AVX2"))
    fleet.add("node", features("AVX2"))
    fleet.remove_features("node")

    namespace.run("during-restart", image)
    assert namespace.wait_bound("during-restart") == "node"

    sandbox.client.delete(NODES, "node")
    fleet.add("node", None)
    namespace.run("after-replacement", image)
    namespace.wait_event("after-replacement", "NoCompatibleNodes", "1 has no NodeFeature")
    assert gates(namespace.pod("after-replacement")) == [GATE]


def test_a_nodes_nodefeatures_merge_with_flags_united_and_later_attributes_winning(fleet, namespace, push):
    fleet.add("node", features("AVX2", kernel="5.4.0"))
    # Its name sorts first, yet it comes later: NFD's own namespace is merged before all others.
    fleet.set_features("node", features("SHA", kernel="6.8.0"), name="a-vendor", namespace="default")

    namespace.run("merged", push(needs("AVX2", "SHA")), push(kernel_at_least("6.1")))
    assert namespace.wait_bound("merged") == "node"

    fleet.set_features("node", features(kernel="5.15.0"), name="b-vendor", namespace="default")
    namespace.run("overridden", push(kernel_at_least("6.1")))
    namespace.wait_event("overridden", "NoCompatibleNodes", "5.15.0")


def test_a_node_that_lost_a_feature_is_left_out_from_then_on(sandbox, fleet, namespace, push):
    image = push(needs("AVX2"))
    fleet.add("steady", features("AVX2"))
    fleet.add("changing", features("AVX2"))
    namespace.run("before", image)
    assert sandbox.admitted(namespace.wait_released("before")) == {"steady", "changing"}

    fleet.set_features("changing", features())

    namespace.run("after", image)
    assert sandbox.admitted(namespace.wait_released("after")) == {"steady"}


def test_a_new_machine_of_an_old_name_is_unknown_until_described_even_after_a_restart(
    sandbox, fleet, namespace, push, cli
):
    image, report = push(needs("AVX2")), node_feature("node", features("AVX2"))
    fleet.add("node", None)
    worker = namespace.run("worker", push())["metadata"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "worker", "uid": worker["uid"]}
    report["metadata"] |= {"namespace": namespace.name, "ownerReferences": [owner]}
    namespace.wait_bound("worker")
    written = created_at(sandbox.client.create(NODE_FEATURES, report))
    sandbox.settle()
    wait_for(lambda: time.time() > written + 2, "the clock, which counts in seconds, to move on")
    sandbox.client.delete(NODES, "node")
    fleet.add("node", None)

    namespace.run("before", image)
    namespace.wait_event("before", "NoCompatibleNodes", "1 has no NodeFeature")
    sandbox.product.controller.restart().wait_ready()
    namespace.run("after", image)
    namespace.wait_event("after", "NoCompatibleNodes", "1 has no NodeFeature")
    assert "has no NodeFeature" in cli("check", "--spec", EXAMPLES / "x86-64-v3.yaml")

    fleet.set_features("node", features("AVX2", "SHA"), namespace=namespace.name)
    assert namespace.wait_bound("before") == namespace.wait_bound("after") == "node"


def test_a_gpu_that_two_installs_report_counts_once(fleet, namespace, push):
    def gpus(count):
        return node(pci=[{"vendor": "10de"}] * count)

    counting = rule(term("pci.device", "vendor"), varsTemplate="gpus={{ len .pci.device }}")
    fleet.add("node", gpus(1))
    fleet.set_features("node", gpus(3), namespace="default")
    namespace.run("app", push(spec({"rules": [counting, rule(term("rule.matched", "gpus", "Ge", "2"))]})))
    namespace.wait_event("app", "NoCompatibleNodes", "gpus 1")
    fleet.set_features("node", gpus(2))
    assert namespace.wait_bound("app") == "node"


def test_cuda_is_seen_in_every_mode_and_only_a_known_loss_is_drift(sandbox, fleet, namespace, push, cli):
    published = node_feature("object", {}, "nvidia-features-for-object", "default")
    sandbox.client.create(NODE_FEATURES, published | {"spec": {"labels": gfd() | AMPERE}})
    fleet.add("object", features())
    fleet.add("file", node("", {"local.label": gfd() | AMPERE}))
    fleet.add("labels", None, gfd() | AMPERE)
    fleet.add("old", features(), gfd("11.4") | AMPERE)
    image = push((EXAMPLES / "cuda.yaml").read_text())
    namespace.run("app", image)
    assert sandbox.admitted(namespace.wait_released("app")) == {"object", "file", "labels"}
    assert "3 of 4 nodes" in cli("check", "--spec", EXAMPLES / "cuda.yaml")

    for name in ("file", "labels"):
        namespace.run(name, image, nodeSelector={"kubernetes.io/hostname": name})
        namespace.wait_bound(name)
    fleet.set_features("file", features())
    fleet.patch("labels", {"metadata": {"labels": gfd(None)}})
    fleet.patch("labels", {"metadata": {"labels": gfd("11.4")}})
    namespace.wait_event("labels", "NodeCompatibilityDrift", "11.4")
    assert not namespace.events("file", "NodeCompatibilityDrift")


@pytest.mark.profile(sources=["Artifact", "Platform"])
def test_labels_need_no_nfd_and_openshifts_nodefeatures_are_used(sandbox, fleet, namespace, push, cli):
    crd = sandbox.client.get(CRDS, "nodefeatures.nfd.k8s-sigs.io")["spec"] | {"group": "nfd.openshift.io"}
    sandbox.kubectl("delete", "crd", "nodefeatures.nfd.k8s-sigs.io", "nodefeaturegroups.nfd.k8s-sigs.io")
    fleet.add("ssd", None, {"disk": "ssd"})
    fleet.add("fast", None)
    namespace.run("by-flag", push(needs("AVX2")))
    namespace.wait_event("by-flag", "NoCompatibleNodes", "not installed")
    assert re.search("warning +nodes +the cluster has no NodeFeature API", cli("status"))
    namespace.run("by-label", push(spec({"rules": [rule(term("node.label", "disk"))]})))
    assert sandbox.admitted(namespace.wait_released("by-label")) == {"ssd"}

    sandbox.client.create(CRDS, {"metadata": {"name": "nodefeatures.nfd.openshift.io"}, "spec": crd})
    try:
        sandbox.kubectl("wait", "--for=condition=Established", "crd/nodefeatures.nfd.openshift.io")
        report = node_feature("fast", features("AVX2")) | {"apiVersion": OPENSHIFT_NODE_FEATURES.api_version}
        sandbox.client.create(OPENSHIFT_NODE_FEATURES, report)
        assert namespace.wait_bound("by-flag") == "fast"
        assert "1 of 2 nodes have a NodeFeature" in cli("status")
        assert "which is compatible" in cli("explain", "-n", namespace.name, "by-flag")
    finally:
        sandbox.kubectl("delete", "crd", "nodefeatures.nfd.openshift.io")
        sandbox.plane.install_nfd_crds()
        sandbox.product.controller.restart().wait_ready()


def test_others_are_released_while_a_slow_spec_is_being_matched_and_its_own_pod_is_told(
    fleet, namespace, push
):
    modules = features("AVX2")
    modules["flags"]["kernel.enabledmodule"] = {"elements": {f"module_{n}": {} for n in range(20_000)}}
    fleet.add("node", modules)
    patterns = {"op": "InRegexp", "value": [f"^other{n}$" for n in range(5_000)]}
    slow = push(
        json.dumps(
            {
                "version": "v1alpha1",
                "compatibilities": [
                    {"rules": [rule({"feature": "kernel.enabledmodule", "matchName": patterns})]}
                ],
            }
        )
    )
    other = push(needs("AVX2"))

    namespace.run("slow", slow)
    namespace.run("other", other)
    namespace.wait_bound("other")
    assert not namespace.events("slow", "InvalidCompatibilitySpec")
    namespace.wait_event("slow", "InvalidCompatibilitySpec", "over 5 s of CPU")
