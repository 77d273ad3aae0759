"""The platforms of the cluster's nodes: of each one, and of all that a pod might land on."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from compatgate.config.model import Configuration
from compatgate.fleet.autoscaling import NODE_POOL_LABEL
from compatgate.kube.client import Client
from compatgate.kube.informer import Informer, Selection
from compatgate.kube.resources import NODES
from compatgate.objects import Key
from compatgate.placement.nodes import Node, Puller, read_node
from compatgate.registry.oci.builds import windows_versions


class NodeKind(NamedTuple):
    puller: Puller
    provisioned: bool
    """Whether Karpenter made the node."""


def kind_of(node: Node) -> NodeKind:
    return NodeKind(node.puller, NODE_POOL_LABEL in node.labels)


class NodePlatforms:
    """Follows the platforms of an informer's nodes. It must be made before that informer starts."""

    def __init__(self, nodes: Informer[Any], kind: Callable[[Any], NodeKind], config: Configuration) -> None:
        self.informer = nodes
        self.provisioned: set[str] = set()
        """The present nodes that Karpenter made."""
        self.autoscaled: Callable[[], bool] = lambda: bool(self.provisioned)
        """Tells whether there is an autoscaler, which may choose any architecture for the next node."""
        self.pullers: frozenset[Puller] = frozenset()
        """The ways of pulling images that nodes have had."""
        self._kind = kind
        self._seen: frozenset[str] = frozenset()
        # A pool that is empty now may be of any platform.
        self._any_platform = config.registries.all_platforms or bool(config.pool_labels)
        nodes.on_change(self._changed)

    @classmethod
    def watching(cls, client: Client, config: Configuration) -> Self:
        """Return an instance with an informer of its own, which the caller starts."""
        nodes = Informer(client, Selection(NODES, page_size=250), lambda node: kind_of(read_node(node)))
        return cls(nodes, lambda kind: kind, config)

    def of(self, node_name: str) -> str | None:
        """Return the node's platform, such as `linux/amd64`, or None if it is not known."""
        node = self.informer.get(Key("", node_name))
        if node is None:
            return None
        return self._kind(node).puller.platform or None

    def all(self) -> frozenset[str]:
        """Return the platforms that nodes have had, with Windows also listed by build number.

        If a pod might land on any platform, or nodes may have joined unseen, only the Windows versions are
        returned. A platform stays once its last node has gone, since an autoscaler may bring it back.
        """
        if self._any_platform or self.autoscaled() or not self.informer.current():
            return windows_versions(self._seen)
        return self._seen

    def _changed(self, key: Key, _old: object, node: object) -> None:
        if node is None:
            self.provisioned.discard(key.name)
            return
        kind = self._kind(node)
        if kind.provisioned:
            self.provisioned.add(key.name)
        puller = kind.puller
        if not puller.platform:
            self._any_platform = True
        if puller not in self.pullers:
            self.pullers |= {puller}
        names = {puller.platform}
        if puller.windows_build:
            names.add(f"{puller.platform}/{puller.windows_build}")
        if not names <= self._seen:
            self._seen |= names
