"""The platforms of the cluster's nodes: of each one, and of all that a pod might land on."""

from collections.abc import Callable, Mapping
from sys import intern
from typing import Any, NamedTuple, Self

from compatgate.config.model import Configuration
from compatgate.kube.client import Client
from compatgate.kube.informer import Informer, Selection
from compatgate.kube.resources import NODES
from compatgate.objects import Key, labels_of


class NodeKind(NamedTuple):
    platform: str
    """Empty if the node does not say."""
    windows_build: str
    provisioned: bool
    """By Karpenter, which may choose any architecture for the next node."""


def kind_of(labels: Mapping[str, str]) -> NodeKind:
    system, architecture = labels.get("kubernetes.io/os"), labels.get("kubernetes.io/arch")
    return NodeKind(
        intern(f"{system}/{architecture}") if system and architecture else "",
        labels.get("node.kubernetes.io/windows-build", ""),
        "karpenter.sh/nodepool" in labels,
    )


class NodePlatforms:
    def __init__(self, nodes: Informer[Any], kind: Callable[[Any], NodeKind], config: Configuration) -> None:
        """Make it before `nodes` starts."""
        self.informer = nodes
        self._kind = kind
        self._seen: frozenset[str] = frozenset()
        # A pool that is empty now may be of any platform.
        self._open = config.registries.all_platforms or any(each.pool_label for each in config.profiles)
        nodes.on_change(self._changed)

    @classmethod
    def watching(cls, client: Client, config: Configuration) -> Self:
        """For a program that has no cache of nodes. The caller starts `informer`."""
        nodes = Informer(client, Selection(NODES), lambda node: kind_of(labels_of(node)))
        return cls(nodes, lambda kind: kind, config)

    def of(self, node_name: str) -> str | None:
        """Such as `linux/amd64`. None for a node that is not known, or that does not say."""
        node = self.informer.get(Key("", node_name))
        return None if node is None else self._kind(node).platform or None

    def all(self) -> frozenset[str]:
        """Empty if a pod might land on any. Windows is listed with each build number too.

        A platform stays once its last node has gone, since an autoscaler may bring it back.
        """
        return self._seen if self.informer.synced.is_set() and not self._open else frozenset()

    def _changed(self, _key: Key, _old: object, node: object) -> None:
        if node is None:
            return
        platform, build, provisioned = self._kind(node)
        self._open |= provisioned or not platform
        if not (names := {platform, f"{platform}/{build}".rstrip("/")}) <= self._seen:
            self._seen |= names
