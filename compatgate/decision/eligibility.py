"""The first step of placement: which nodes, pools and node labels are open to a pod."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Final, Self

from compatgate.config.model import Profile
from compatgate.decision import wording
from compatgate.decision.cluster import ClusterView
from compatgate.decision.families import CHOSEN_PER_NODE, Families, awaited_nodes, judge_families
from compatgate.decision.needs import Needs
from compatgate.decision.outcomes import Hold
from compatgate.decision.tolerations import threshold_tolerations
from compatgate.fleet.autoscaling import INSTANCE_TYPE_LABEL
from compatgate.fleet.candidates import Candidates
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.pool_fit import PoolJudge
from compatgate.matching.requirement import Requirement
from compatgate.names import Autoscaler, EventReason
from compatgate.placement.nodes import Toleration
from compatgate.placement.resources import Resources, devices_in, requests_of
from compatgate.placement.view import PodView
from compatgate.text import plain

# Each of a pod's own terms gets the whole list of hostnames, and etcd takes 1.5 MB an object.
_MOST_HOSTNAMES: Final = 5000


@dataclass(frozen=True, slots=True)
class EligibleLabels:
    """The node labels that together mark a pod's compatible nodes."""

    requirements: tuple[Requirement, ...]
    misleading: frozenset[str]
    """The nodes that have one of these labels without meeting its requirement."""

    @property
    def keys(self) -> list[str]:
        return [requirement.key for requirement in self.requirements]


@dataclass(frozen=True, slots=True)
class SuitablePools:
    scores: Mapping[str, int]
    """The lowest score among each pool's nodes."""
    nodes: int


@dataclass(frozen=True)
class Eligibility:
    """Where a pod may go. Each part is worked out when first asked for, and is valid inside the view."""

    pod: PodView
    needs: Needs
    profile: Profile
    cluster: ClusterView
    nodes: Candidates
    now: float
    autoscaler: Autoscaler | None
    """The autoscaler that is to buy nodes for this pod, if any."""

    @classmethod
    def of(cls, pod: PodView, needs: Needs, profile: Profile, cluster: ClusterView, now: float) -> Self:
        autoscaler = pod.steered_for
        if autoscaler is None and profile.is_steered and pod.own.pinned is None:
            autoscaler = cluster.autoscaler
        return cls(pod, needs, profile, cluster, cluster.candidates(pod, needs, profile), now, autoscaler)

    @property
    def fleet(self) -> FleetView:
        return self.cluster.fleet

    @cached_property
    def tolerations(self) -> tuple[Toleration, ...]:
        """The pod's tolerations, with those that its release would add."""
        return (*self.pod.tolerations, *threshold_tolerations(self.pod, self.profile, self.cluster))

    @cached_property
    def requests(self) -> Resources:
        return requests_of(self.pod.body)

    @cached_property
    def dra_resources(self) -> Mapping[str, str]:
        """The extended resources that DRA provides, with their drivers, if the pod requests any device."""
        return self.cluster.dra_resources() if devices_in(self.requests) else {}

    @cached_property
    def pool_label(self) -> str | None:
        """The label that names pools, if the profile places by pool, or families if they can be bought."""
        if self.autoscaler:
            return self.profile.pool_label or self.fleet.pools.family_label(self.now) or INSTANCE_TYPE_LABEL
        return self.profile.pool_label if self.profile.placement == "Pools" else None

    @cached_property
    def families(self) -> Families | None:
        """What is known of the machines that the autoscaler could buy, if there is an autoscaler."""
        if self.autoscaler is None or self.pool_label is None:
            return None
        arguments = (self.pool_label, self.needs, self.nodes, self.tolerations)
        # Pools also change with the clock and with their records, so an answer serves for a second at most.
        return self.fleet.remember(
            ("families", *arguments, int(self.now)), lambda: judge_families(*arguments, self.fleet, self.now)
        )

    @property
    def awaited(self) -> Set[str]:
        """The eligible nodes that the pod keeps off until NFD has described them."""
        return awaited_nodes(self.needs, self.fleet, self.now)

    @cached_property
    def pools(self) -> SuitablePools | None:
        """The pools whose every known node fits, if the pod goes by pool and admits one."""
        label = self.pool_label
        if label is None:
            return None
        return self.fleet.remember(("pools", label, self.nodes, int(self.now)), lambda: self._suitable(label))

    @cached_property
    def failing(self) -> frozenset[str]:
        """The nodes that fail the pod, though its platforms and its own constraints admit them."""
        return self.fleet.remember(("failing", self.nodes, self.needs.beyond_platform), self._find_failing)

    @property
    def too_many_names(self) -> bool:
        """Whether a list of hostnames in each of the pod's terms would make it too large to store."""
        terms = len(self.pod.own.terms)
        return terms > 1 and terms * len(self.nodes.eligible) > _MOST_HOSTNAMES

    @cached_property
    def labels(self) -> EligibleLabels | None:
        """The node labels that the pod may go by, written yet or not. None if it must go by names."""
        # Only a list of names can say which nodes are in a NodeFeatureGroup.
        if self.nodes.within or not self.fleet.labels.capacity:
            return None
        if self.profile.placement == "Names" and not self.too_many_names:
            return None
        requirements = tuple(filter(self._needs_label, self.needs.beyond_platform))
        if not requirements:
            return None
        return EligibleLabels(requirements, self.misleading(requirements))

    def misleading(self, requirements: tuple[Requirement, ...]) -> frozenset[str]:
        """Return the nodes that have one of these requirements' labels without meeting it."""
        return self.fleet.remember(("misleading", requirements), lambda: self._misleading(requirements))

    def nowhere(self, remark: str = "") -> Hold:
        """Hold the pod because no present node will do, and say why each fails."""
        needs, fleet = self.needs, self.fleet
        if self.nodes.any_eligible:
            note = wording.none_can_take(needs, len(self.nodes.eligible), len(fleet.nodes))
        else:
            note = wording.nowhere(needs, self.nodes)
        # Finding out why each node fails can itself prove slow, and is then finished in the background.
        for image, claim in needs.claims:
            if claim.requirement.key in fleet.behind:
                return Hold.waiting_for(wording.slow_matching(image), needs.requirements)
        if self.pod.daemon_set and fleet.labels.capacity:
            note = wording.for_daemon_set(note, self.pod.daemon_set)
        if remark:
            note = f"{plain(note, 650)}. {remark}"
        return Hold.because(EventReason.NO_COMPATIBLE_NODES, note, needs.requirements)

    def _suitable(self, label: str) -> SuitablePools | None:
        fitting = PoolJudge(self.fleet, self.nodes, self.now).judge(label).fitting
        # Not every pool can grow into every zone, so that is hoped for only if no present node will do.
        own = self.pod.own if self.nodes.any_eligible else self.pod.own.without(CHOSEN_PER_NODE)
        if not any(own.admits(node) for fit in fitting.values() for node, _ in fit.examples):
            return None
        scores = {name: fit.score for name, fit in fitting.items()}
        return SuitablePools(scores, sum(fit.nodes for fit in fitting.values()))

    def _find_failing(self) -> frozenset[str]:
        platforms = self.needs.platforms
        failing = set()
        for name in self.fleet.nodes.keys() - self.nodes.compatible:
            node = self.fleet.nodes[name]
            if (platforms is None or node.platform in platforms) and self.pod.own.admits(node):
                failing.add(name)
        return frozenset(failing)

    def _needs_label(self, requirement: Requirement) -> bool:
        """Whether a requirement needs a label. An inferred one that all nodes meet alike does not."""
        match = self.fleet.match(requirement)
        return not requirement.inferred or len(match.nodes) < len(self.fleet.nodes) or len(match.scores) > 1

    def _misleading(self, requirements: tuple[Requirement, ...]) -> frozenset[str]:
        nodes: set[str] = set()
        for requirement in requirements:
            nodes |= self.fleet.labels.carriers(requirement.key) - self.fleet.match(requirement).nodes
        return frozenset(nodes)
