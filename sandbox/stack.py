"""The whole sandbox, wired together."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from compatgate.cluster.stakes_record import STAKES_KEY, STAKES_RECORD
from compatgate.fleet.stakes import ScanStakes
from compatgate.kube.client import Client
from compatgate.kube.errors import NotFound
from compatgate.kube.resources import CLUSTER_POLICIES, CONFIG_MAPS, NODE_FEATURES, NODES, POLICIES, Resource
from compatgate.names import DEFAULT_NAMESPACE
from compatgate.objects import Json
from sandbox.affinity import admits
from sandbox.binaries import ensure_binaries
from sandbox.control_plane import NFD_NAMESPACE, ControlPlane
from sandbox.fleet import Fleet
from sandbox.images import Registry
from sandbox.namespace import Namespace
from sandbox.processes import Process, Supervisor
from sandbox.product import Product
from sandbox.waiting import wait_for


class Sandbox:
    def __init__(self, plane: ControlPlane, client: Client, registry: Registry, product: Product) -> None:
        self.plane = plane
        self.client = client
        self.registry = registry
        self.product = product
        self.fleet = Fleet(client, self.settle)
        self.supervisor = plane.supervisor
        self.processes = plane.supervisor.processes
        self.kubectl = plane.kubectl

    def namespace(
        self, name: str | None = None, profile: str | None = None, enabled: bool = True
    ) -> Namespace:
        return Namespace.new(self.client, name, profile, enabled)

    def admitted(self, pod: Json) -> set[str]:
        """The present nodes that a pod's selector and required affinity admit."""
        return {node["metadata"]["name"] for node in self.client.items(NODES) if admits(pod, node)}

    def settle(self, *resources: Resource) -> None:
        """Wait until every running controller has seen these kinds as they are, and each webhook the Nodes.

        By default, the Nodes and the NodeFeatures.
        """
        for controller in self.product.replicas("controller"):
            for resource in resources or (NODES, NODE_FEATURES):
                caught_up = partial(self._caught_up, controller, resource)
                controller.wait_for(caught_up, f"{controller.name} to see all {resource.plural}")
        for webhook in self.product.replicas("webhook") if NODES in (resources or (NODES,)) else ():
            webhook.wait_for(partial(self._caught_up, webhook, NODES), f"{webhook.name} to see all nodes")

    def settle_policies(self) -> None:
        """The same for policies, which the webhooks watch too."""
        for server in (*self.product.replicas("controller"), *self.product.replicas("webhook")):
            for resource in (CLUSTER_POLICIES, POLICIES):
                server.wait_for(
                    partial(self._caught_up, server, resource), f"{server.name} to see all policies"
                )

    def settle_stakes(self, hold: Callable[[ScanStakes], bool]) -> None:
        """Wait until the recorded stakes of reading binaries are as expected, and webhooks have them."""

        def recorded() -> Json | None:
            found = self.client.find(CONFIG_MAPS, STAKES_RECORD.name(STAKES_KEY), DEFAULT_NAMESPACE)
            return found if found and hold(STAKES_RECORD.from_config_map(found)) else None

        version = int(wait_for(recorded, "the stakes to be recorded")["metadata"]["resourceVersion"])

        def has_it(webhook: Process) -> bool:
            seen = webhook.ops.metrics().get(
                "compatgate_informer_resource_version", resource="stakes-records"
            )
            return (seen or 0) >= version

        for webhook in self.product.replicas("webhook"):
            webhook.wait_for(partial(has_it, webhook), f"{webhook.name} to see the stakes")

    def _caught_up(self, server: Process, resource: Resource) -> bool:
        try:
            versions = [int(item["metadata"]["resourceVersion"]) for item in self.client.items(resource)]
        except NotFound:
            return True
        # A deletion has no version that a list would show, but it shows in the count.
        read = partial(server.ops.metrics().get, resource=resource.plural)
        count, version = read("compatgate_informer_objects"), read("compatgate_informer_resource_version")
        return count == len(versions) and (version or 0) >= max(versions, default=0)


@contextmanager
def start_sandbox(
    values: Json | None = None, *, nfd_crds: bool = True, programs: Path | None = None
) -> Iterator[Sandbox]:
    """A control plane and a registry with compatgate installed, ready, and with no nodes.

    `values` are the chart's; its configuration file is their `config`. `programs` is a folder with
    the compatgate programs to run, if not those of this Python environment.
    """
    binaries = ensure_binaries()
    with ExitStack() as cleanup:
        supervisor = cleanup.enter_context(Supervisor())
        plane = ControlPlane(supervisor, binaries)
        registry = Registry(supervisor, binaries)
        plane.wait_ready()
        others = [registry.process, plane.start_scheduler(), plane.start_controller_manager()]
        client = Client.connect(plane.kubeconfig, agent="sandbox")
        Namespace.new(client, NFD_NAMESPACE, enabled=False)
        if nfd_crds:
            plane.install_nfd_crds()
        product = cleanup.enter_context(
            closing(Product(plane, client, f"{registry.address}/compatgate", programs))
        )
        product.upgrade(values or {})
        for process in others:
            process.wait_ready()
        yield Sandbox(plane, client, registry, product)
