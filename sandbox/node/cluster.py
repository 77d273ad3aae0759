"""A control plane, a registry and one real node, on which the chart runs unchanged."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from compatgate.kube.client import Client
from compatgate.kube.resources import NODES, PODS
from compatgate.names import DEFAULT_NAMESPACE, HOSTNAME_LABEL
from compatgate.objects import Json
from sandbox.configuration import overlay
from sandbox.control_plane import NFD_NAMESPACE, ControlPlane
from sandbox.errors import SandboxError
from sandbox.fleet import Fleet
from sandbox.helm import CHART, RELEASE, Helm
from sandbox.images import Registry
from sandbox.namespace import Namespace
from sandbox.node.building import Builder
from sandbox.node.kubelet import ADDRESS, ADDRESS_VARIABLE, NODE, start_containerd, start_kubelet
from sandbox.node.supplies import Supplies, ensure_supplies
from sandbox.processes import Supervisor

_CONTROLLERS: Final = (
    "endpoints-controller",
    "endpointslice-controller",
    "root-ca-certificate-publisher-controller",
)
_PATIENCE: Final = "--timeout=8m"


class NodeCluster:
    def __init__(self, plane: ControlPlane, registry: Registry, supplies: Supplies) -> None:
        self.plane = plane
        self.registry = registry
        self.supplies = supplies
        self.processes = plane.supervisor.processes
        self.kubectl = plane.kubectl
        self.client = Client.connect(plane.kubeconfig, agent="sandbox")
        self.builder = Builder(supplies, registry.address, plane.folder)
        self.fleet = Fleet(self.client)
        self.helm = Helm(plane)

    def install(self, image: str, values: Json | None = None, chart: Path = CHART) -> None:
        """Install or upgrade, and wait until only the new pods are left."""
        repository, _, tag = image.rpartition(":")
        needed = {
            "image": {"repository": repository, "tag": tag},
            # The tests add nodes that have no kubelet.
            "nodeSelector": {HOSTNAME_LABEL: NODE},
            "config": {"registries": {"hosts": [{"host": self.registry.address, "plainHTTP": True}]}},
        }
        self.helm.upgrade(overlay(needed, values or {}), "--wait", _PATIENCE, chart=chart)
        self.processes["kubelet"].wait_for(
            lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self.own_pods()),
            "the old pods to end",
        )

    def uninstall(self) -> None:
        self.helm("uninstall", RELEASE, "--ignore-not-found", "--wait", _PATIENCE)

    def push(self, spec: str | None = None) -> str:
        """A new image that sleeps, and carries the spec if there is one."""
        image = self.builder.sleeper()
        if spec is not None:
            self.registry.attach(image, spec)
        return image

    def own_pods(self, component: str = "") -> list[Json]:
        labels = component and f"app.kubernetes.io/component={component}"
        return list(self.client.items(PODS, DEFAULT_NAMESPACE, labels))

    def execute(self, pod: Json, *command: str) -> str:
        """What a command prints in a pod's first container."""
        return self.kubectl(
            "exec", "-n", pod["metadata"]["namespace"], pod["metadata"]["name"], "--", *command
        )

    def node_is_ready(self) -> bool:
        node = self.client.find(NODES, NODE) or {}
        conditions = node.get("status", {}).get("conditions", ())
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


@contextmanager
def start_node_cluster() -> Iterator[NodeCluster]:
    if os.environ.get(ADDRESS_VARIABLE) != ADDRESS:
        raise SandboxError("a kubelet would change this machine: run these tests with `make test-node`")
    supplies = ensure_supplies()
    with Supervisor() as supervisor:
        # With no kube-proxy, the API server must call a webhook's pods and not its Service.
        flags = ["--enable-aggregator-routing", "--kubelet-preferred-address-types=InternalIP"]
        services = f"--service-cluster-ip-range={ADDRESS}/16"
        plane = ControlPlane(supervisor, supplies.binaries, [*flags, services], f"{ADDRESS}:443")
        registry = Registry(supervisor, supplies.binaries, f"{ADDRESS}:5000")
        plane.wait_ready()
        registry.process.wait_ready()
        cluster = NodeCluster(plane, registry, supplies)
        others = [plane.start_scheduler(), plane.start_controller_manager(more_controllers=_CONTROLLERS)]
        start_containerd(supervisor, supplies, registry.address, cluster.builder.sleeper()).wait_ready()
        kubelet = start_kubelet(plane, supplies)
        Namespace.new(cluster.client, NFD_NAMESPACE, enabled=False)
        plane.install_nfd_crds()
        for process in others:
            process.wait_ready()
        kubelet.wait_for(cluster.node_is_ready, "the node to be ready")
        yield cluster
