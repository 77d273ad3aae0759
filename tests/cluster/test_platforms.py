import threading

import pytest

from compatgate.cluster.platforms import NodePlatforms
from compatgate.config.load import parse_config
from compatgate.kube.client import Client
from compatgate.kube.resources import NODES
from sandbox.waiting import wait_for
from tests.e2e.api_proxy import proxied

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

    def start(labels, config="{}", through=client):
        client.create(
            NODES, {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}}
        )
        platforms = NodePlatforms.watching(through, parse_config(config))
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


def test_windows_versions_count_even_where_any_platform_might_come(watch):
    assert watch(WINDOWS, "registries: {allPlatforms: true}").all() == {"windows/amd64/10.0.20348"}


def test_no_platform_is_ruled_out_while_the_watch_is_broken(watch, control_plane):
    with proxied(control_plane) as proxy:
        platforms = watch(ARM, through=proxy.client)
        wait_for(lambda: proxy.watched() and platforms.all() == {"linux/arm64"}, "a watch")
        proxy.refuse = lambda *_: (403, None)
        wait_for(lambda: proxy.expire_watches() or not platforms.all(), "the break to be noticed")
        proxy.refuse = lambda *_: None
        assert wait_for(platforms.all, "it to catch up") == {"linux/arm64"}
