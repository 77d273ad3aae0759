"""The cluster, as a decision sees it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self

from compatgate.config.model import Profile
from compatgate.decision.needs import Needs
from compatgate.fleet.candidates import Candidates, candidates_for
from compatgate.fleet.fleet import Fleet, FleetView
from compatgate.fleet.groups import confinement
from compatgate.placement.view import PodView


@dataclass(slots=True)
class ClusterView:
    """Use it in a `with`. The fleet stands still from its first use, so a pod that needs none never waits."""

    _fleet: Fleet
    group: Callable[[str], frozenset[str] | None] = lambda _name: None
    """The members of a NodeFeatureGroup."""
    nodes_unknown: str = ""
    """What is awaited before the Nodes can be relied on, if anything."""
    features_unknown: str = ""
    """The same for all else that is known of them."""
    without_nfd: bool = False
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
            self._view = self._stack.enter_context(self._fleet.view())
        return self._view

    def awaited(self, needs: Needs) -> str:
        """What must happen before nodes can be judged by these needs, if anything."""
        if needs.beyond_platform:
            return self.nodes_unknown or self.features_unknown
        return self.nodes_unknown if needs.requirements else ""

    def candidates(self, pod: PodView, needs: Needs, profile: Profile) -> Candidates:
        """Where the pod could go. Groups confine only a pod with a declared need."""
        within = confinement(profile.node_feature_groups, self.group) if needs.declared else None
        return candidates_for(self.fleet, needs.requirements, pod.own, within)
