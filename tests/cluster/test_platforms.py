import threading

import pytest

from compatgate.cluster.platforms import NodePlatforms
from compatgate.config.load import parse_config
from compatgate.kube.client import Client
from compatgate.kube.resources import NODES
from sandbox.waiting import wait_for

ARM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
WINDOWS = {
    "kubernetes.io/os": "windows",
    "kubernetes.io/arch": "amd64",
    "node.kubernetes.io/windows-build": "10.0.20348",
}


@pytest.fixture
def client(control_plane):
    return Client.connect(control_plane.kubeconfig)


@pytest.fixture
def watch(client):
    """Gives the platforms of a cluster that has one node, `n`."""
    stop = threading.Event()

    def start(labels, config="{}"):
        client.create(
            NODES, {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}}
        )
        platforms = NodePlatforms.watching(client, parse_config(config))
        assert platforms.all() == frozenset()
        platforms.informer.start(stop)
        wait_for(platforms.informer.current, "the nodes to be listed")
        return platforms

    yield start
    stop.set()
    if client.find(NODES, "n"):
        client.delete(NODES, "n")


def test_a_platform_outlasts_its_last_node(watch, client):
    platforms = watch(WINDOWS)
    assert (platforms.of("n"), platforms.of("other")) == ("windows/amd64", None)
    client.delete(NODES, "n")
    wait_for(lambda: platforms.of("n") is None, "the node to go")
    assert platforms.all() == {"windows/amd64", "windows/amd64/10.0.20348"}


@pytest.mark.parametrize(
    ("labels", "config"),
    [
        ({}, "{}"),
        ({**ARM, "karpenter.sh/nodepool": "a"}, "{}"),
        (ARM, "profiles: [{name: p, placement: Pools, poolLabel: pool}]"),
        (ARM, "registries: {allPlatforms: true}"),
    ],
)
def test_no_platform_is_ruled_out_where_any_might_come(watch, labels, config):
    assert watch(labels, config).all() == frozenset()
