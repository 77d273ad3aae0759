"""The source Platform, and the platform of a lone manifest."""

import pytest

from compatgate.kube.errors import Forbidden
from compatgate.names import GATE, PLATFORMS_ANNOTATION
from sandbox.objects import features, gates, needs
from sandbox.waiting import wait_for
from tests.e2e.conftest import CRDS

ARM, WINDOWS = {"kubernetes.io/arch": "arm64"}, {"kubernetes.io/os": "windows"}


def test_a_lone_manifest_with_an_artifact_keeps_to_its_platform(sandbox, fleet, namespace, push):
    fleet.add("intel", features("GPU"))
    fleet.add("arm", features("GPU"), ARM)
    namespace.run("app", push(needs("GPU")))
    assert sandbox.admitted(namespace.wait_released("app")) == {"intel"}


@pytest.mark.profile(sources=["Artifact", "Policy", "Platform"])
def test_platform_needs_neither_nfd_nor_the_gate(sandbox, fleet, namespace, push):
    sandbox.client.delete(CRDS, "nodefeatures.nfd.k8s-sigs.io")
    wait_for(lambda: not sandbox.client.find(CRDS, "nodefeatures.nfd.k8s-sigs.io"), "NFD to be gone")
    for name, labels in {"intel": {}, "arm": ARM, "windows": WINDOWS}.items():
        fleet.add(name, None, labels)
    image, names = push(), (f"app-{number}" for number in range(1000))

    late = namespace.run("late", image, schedulingGates=[{"name": GATE}])
    assert "(by Platform linux/amd64)" in namespace.wait_event("late", "CompatibleNodesFound")
    cached = wait_for(
        lambda: (lambda made: not gates(made) and made)(namespace.run(next(names), image)), "no gate"
    )
    assert cached["spec"]["affinity"] == namespace.pod(late["metadata"]["name"])["spec"]["affinity"]
    assert cached["metadata"]["annotations"][PLATFORMS_ANNOTATION] == "linux/amd64"
    assert sandbox.admitted(cached) == {"intel"}
    assert namespace.wait_bound(cached["metadata"]["name"]) == "intel"

    namespace.run("conflict", image, nodeSelector=ARM)
    namespace.wait_event("conflict", "NoCompatibleNodes", "the image is built for linux/amd64")
    namespace.run("by-hostname", image, nodeSelector={"kubernetes.io/hostname": "arm"})
    namespace.wait_event("by-hostname", "NoCompatibleNodes", "are built for (linux/amd64)")
    namespace.run("debug", image, nodeName="intel")
    with pytest.raises(Forbidden, match="Platform linux/amd64"):
        namespace.run("wrong", image, nodeName="arm")
