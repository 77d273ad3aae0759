"""The cluster, as a decision sees it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from compatgate.decision.needs import Needs
from compatgate.fleet.candidates import Candidates, candidates_for
from compatgate.fleet.fleet import Fleet, FleetView
from compatgate.fleet.groups import confinement
from compatgate.fleet.stakes import ScanStakes, stakes_in
from compatgate.matching.requirement import Requirement
from compatgate.names import Autoscaler
from compatgate.placement.nodes import Puller
from compatgate.placement.view import PodView

if TYPE_CHECKING:  # pydantic is slow to import, and a check of files does without it.
    from compatgate.config.model import Profile


@dataclass(frozen=True, slots=True)
class RecordFailure:
    """The last write of a requirement's record failed."""

    message: str
    refused: bool
    """Whether the API server will not have it, as for a quota, so that waiting would not help."""


@dataclass(slots=True)
class ClusterView:
    """The nodes and all else that a decision reads, for use in a `with`.

    The fleet is locked from its first use to the end of the block, so a pod that needs no node never waits.
    """

    _fleet: Fleet
    group: Callable[[str], frozenset[str] | None] = lambda _name: None
    """Gives the members of a NodeFeatureGroup."""
    nodes_unknown: Callable[[], str] = lambda: ""
    """Gives what is awaited before the Nodes can be relied on, if anything. It can change at any moment."""
    features_unknown: Callable[[], str] = lambda: ""
    """Gives the same for all else that is known of the nodes."""
    without_nfd: bool = False
    recorded: Callable[[Requirement], bool | RecordFailure] = lambda _requirement: True
    """Gives whether a requirement's record is stored, or why it could not be."""
    autoscaler: Autoscaler | None = None
    may_search: Callable[[PodView, Needs], bool] = lambda _pod, _needs: True
    """Gives whether the autoscaler is to try machines for this pod, and not for another like it."""
    trusts_families: Callable[[Needs], bool] = lambda _needs: True
    """Gives False if the families that are known to meet these needs have lately brought no node."""
    dra_resources: Callable[[], Mapping[str, str]] = dict
    """Gives the extended resources that DeviceClasses provide, each with its class's driver."""
    _view: FleetView | None = None
    _stack: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._view = None
        self._stack.close()

    @property
    def fleet(self) -> FleetView:
        if self._view is None:
            self._view = self._fleet.unshared_view or self._stack.enter_context(self._fleet.view())
        return self._view

    def awaited(self, needs: Needs) -> str:
        """Return what must happen before nodes can be judged by these needs, if anything."""
        if needs.beyond_platform:
            return self.nodes_unknown() or self.features_unknown()
        if needs.requirements:
            return self.nodes_unknown()
        return ""

    def stakes(self) -> ScanStakes:
        """Work out what a read of binaries could change here. This visits every node."""
        return stakes_in(self.fleet, self.autoscaler is not None)

    def pullers(self) -> frozenset[Puller]:
        """Work out how the nodes pull images. This visits every node."""
        return frozenset(node.puller for node in self.fleet.nodes.values())

    def candidates(self, pod: PodView, needs: Needs, profile: "Profile") -> Candidates:
        """Return the nodes that the pod could go to. Groups confine only a pod with a declared need."""
        within = confinement(profile.node_feature_groups, self.group) if needs.declared else None
        return candidates_for(self.fleet, needs.requirements, pod.own, within)
