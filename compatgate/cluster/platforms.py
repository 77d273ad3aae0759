"""The platforms of the cluster's nodes: of each one, and of all that a pod might land on."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from compatgate.config.model import Configuration
from compatgate.kube.client import Client
from compatgate.kube.informer import Informer, Selection
from compatgate.kube.resources import NODES
from compatgate.objects import Key
from compatgate.placement.nodes import Node, read_node
from compatgate.registry.oci.builds import windows_versions


class NodeKind(NamedTuple):
    platform: str
    """Empty if the node does not say."""
    windows_build: str
    provisioned: bool
    """By Karpenter, which may choose any architecture for the next node."""


def kind_of(node: Node) -> NodeKind:
    return NodeKind(
        node.platform,
        node.labels.get("node.kubernetes.io/windows-build", ""),
        "karpenter.sh/nodepool" in node.labels,
    )


class NodePlatforms:
    def __init__(self, nodes: Informer[Any], kind: Callable[[Any], NodeKind], config: Configuration) -> None:
        """Make it before `nodes` starts."""
        self.informer = nodes
        self._kind = kind
        self._seen: frozenset[str] = frozenset()
        # A pool that is empty now may be of any platform.
        self._open = config.registries.all_platforms or bool(config.pool_labels)
        nodes.on_change(self._changed)

    @classmethod
    def watching(cls, client: Client, config: Configuration) -> Self:
        """For a program that has no cache of nodes. The caller starts `informer`."""
        nodes = Informer(client, Selection(NODES, page_size=250), lambda node: kind_of(read_node(node)))
        return cls(nodes, lambda kind: kind, config)

    def of(self, node_name: str) -> str | None:
        """Such as `linux/amd64`. None for a node that is not known, or that does not say."""
        node = self.informer.get(Key("", node_name))
        return None if node is None else self._kind(node).platform or None

    def all(self) -> frozenset[str]:
        """Only the Windows versions if a pod might land on any platform, or nodes may have joined unseen.

        Windows is listed with each build number too. A platform stays once its last node has gone, since an
        autoscaler may bring it back.
        """
        return self._seen if self.informer.current() and not self._open else windows_versions(self._seen)

    def _changed(self, _key: Key, _old: object, node: object) -> None:
        if node is None:
            return
        platform, build, provisioned = self._kind(node)
        self._open |= provisioned or not platform
        if not (names := {platform, f"{platform}/{build}".rstrip("/")}) <= self._seen:
            self._seen |= names
