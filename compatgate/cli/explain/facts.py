"""All that was read about one pod, or about a workload."""

from collections.abc import Sequence
from dataclasses import dataclass

from compatgate.cluster.profiles import NamespaceChoice
from compatgate.config.model import Profile
from compatgate.decision.cluster import ClusterView
from compatgate.decision.needs import Needs
from compatgate.decision.node_fit import Fails
from compatgate.names import DEFAULT_NAMESPACE
from compatgate.objects import Json
from compatgate.operations.audit.crashes import Crash
from compatgate.placement.receipt import Receipt
from compatgate.placement.view import PodView


@dataclass(frozen=True, slots=True, kw_only=True)
class NamespaceFacts:
    """What can be read of a pod with rights in its namespace alone."""

    pod: PodView
    receipt: Receipt | None
    choice: NamespaceChoice | None
    """What the pod's namespace has chosen, or None if the namespace could not be read."""
    events: Sequence[Json] = ()
    crashes: Sequence[Crash] = ()
    known_cause: Fails | None = None
    """What a pod that crashed would fail on its node, by what its sources say now."""
    install_namespace: str = DEFAULT_NAMESPACE
    forbidden: Sequence[str] = ()
    """What the user may not read, by the names in `rights.py`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PodFacts(NamespaceFacts):
    """Enough to make the controller's decision again."""

    profile: Profile
    needs: Needs
    cluster: ClusterView


@dataclass(frozen=True, slots=True)
class WorkloadFacts:
    body: Json
    pods: Sequence[Json]
    short_of_pods: bool
    """Whether it, or a ReplicaSet or Job of it, has fewer pods than it wants."""
    events: Sequence[Json]
    """Its own warnings, and those of its ReplicaSets and Jobs that are short of pods."""
