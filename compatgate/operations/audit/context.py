"""One state of the cluster, real or imagined, and where pods could go in it."""

import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import cachedmethod

from compatgate.cluster.profiles import NamespaceChoice, chosen_profile
from compatgate.config.model import Configuration, Profile
from compatgate.decision.admit import Admit, admit
from compatgate.decision.cluster import ClusterView
from compatgate.decision.eligibility import Eligibility
from compatgate.decision.families import judge_families
from compatgate.decision.needs import Needs
from compatgate.decision.node_fit import Fails, node_fit, unproven_nodes
from compatgate.decision.outcomes import Hold
from compatgate.decision.replacement import replacement_nodes
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.fleet.candidates import candidates_for
from compatgate.matching.requirement import Requirement
from compatgate.names import SourceName
from compatgate.operations.audit.workloads import NextPod, Workload
from compatgate.placement.constraints import Constraints
from compatgate.placement.view import PodView


@dataclass(frozen=True, slots=True)
class NodesByFit:
    """The names of the nodes that fit a pod, that fail it, and of which that is not known."""

    fit: frozenset[str]
    fail: frozenset[str]
    unknown: frozenset[str]


def _usable_key(_context: "AuditContext", template: NextPod) -> Hashable:
    view = template.view
    return view.node, view.own, view.tolerations, template.devices, template.daemon


def _replacement_key(_context: "AuditContext", template: NextPod, needs: Needs, profile: Profile) -> Hashable:
    view = template.view
    pod = view.own, view.tolerations, view.thresholds, template.devices
    return needs.requirements, needs.known, profile, pod


def _requirements_key(_context: "AuditContext", needs: Needs, *rest: Hashable) -> Hashable:
    return needs.requirements, rest


@dataclass(frozen=True)
class AuditContext:
    """Answers an audit's questions about one state of the cluster.

    Workloads are many but alike, so each answer is cached, by only what it depends on.
    """

    cluster: ClusterView
    devices: Mapping[str, Set[str]]
    """The nodes that offer each extended resource."""
    facts: FactProvider
    chosen: tuple[SourceName, ...]
    config: Configuration
    namespaces: Mapping[str, NamespaceChoice]
    installed: bool
    features_hidden: bool = False
    """Whether the user may not list NodeFeatures."""
    replaced: frozenset[str] = frozenset()
    """The nodes that stand for new machines of another platform. The pods that were on them are gone."""
    now: float = field(default_factory=time.time)
    _caches: defaultdict[str, dict[Hashable, Any]] = field(
        default_factory=lambda: defaultdict(dict), init=False
    )

    def platforms_of(self, workload: Workload) -> frozenset[str]:
        """Return the platforms of the nodes that a workload's pods run on, or name."""
        names = {pod.node for pod in workload.pods}.union(
            *(each.view.named_nodes for each in workload.templates)
        )
        nodes = self.cluster.fleet.nodes
        return frozenset(nodes[name].platform for name in names if name in nodes)

    def facts_on(self, platforms: frozenset[str]) -> FactProvider:
        """Return the provider for a workload whose pods are tied to nodes of these platforms."""
        return replace(self.facts, node_platforms=lambda: platforms)

    def needs(
        self,
        namespace: str,
        view: PodView,
        platforms: frozenset[str],
        among: tuple[SourceName, ...] | None = None,
    ) -> Needs:
        """Return what a pod needs, by the chosen sources or by those of them that are also `among`."""
        sources = self.chosen if among is None else tuple(name for name in self.chosen if name in among)
        return self._resolve(namespace, view, platforms, sources)

    @cachedmethod(lambda self: self._caches["needs"])
    def _resolve(
        self, namespace: str, view: PodView, platforms: frozenset[str], sources: tuple[SourceName, ...]
    ) -> Needs:
        return resolve_needs(view, namespace, sources, self.facts_on(platforms))

    def enforced_profile(self, namespace: str) -> Profile | None:
        """Return the profile that compatgate enforces in a namespace, if any."""
        choice = self.namespaces.get(namespace, NamespaceChoice())
        if not (self.installed and choice.enabled):
            return None
        return chosen_profile(self.config, namespace, choice)

    @cachedmethod(lambda self: self._caches["nodes_by_fit"], key=_requirements_key)
    def nodes_by_fit(self, needs: Needs, among: frozenset[str]) -> NodesByFit:
        """Sort these nodes by whether they meet the claims that are known."""
        every = self._all_nodes_by_fit(needs)
        return NodesByFit(every.fit & among, every.fail & among, every.unknown & among)

    @cachedmethod(lambda self: self._caches["all_nodes_by_fit"], key=_requirements_key)
    def _all_nodes_by_fit(self, needs: Needs) -> NodesByFit:
        fleet = self.cluster.fleet
        fit = frozenset(candidates_for(fleet, needs.requirements, Constraints()).compatible)
        rest = fleet.nodes.keys() - fit
        fail = frozenset(name for name in rest if isinstance(node_fit(needs, name, self.cluster), Fails))
        return NodesByFit(fit, fail, frozenset(rest - fail))

    @cachedmethod(lambda self: self._caches["unproven"])
    def unproven(self, inferred: Requirement) -> frozenset[str]:
        return unproven_nodes(inferred, self.cluster.fleet)

    @cachedmethod(lambda self: self._caches["causes"])
    def causes(self, requirement: Requirement, failing: frozenset[str]) -> str:
        """Say why these nodes fail a requirement."""
        return "; ".join(self.cluster.fleet.causes(requirement, failing))

    @cachedmethod(lambda self: self._caches["usable"], key=_usable_key)
    def usable(self, template: NextPod) -> frozenset[str]:
        """Return the nodes that the scheduler could put a template's pod on, capacity aside."""
        view = template.view
        nodes = list(self.cluster.fleet.nodes.values())
        if view.node:
            return frozenset(node.name for node in nodes if node.name == view.node)
        if template.daemon:
            nodes = [replace(node, cordoned=False) for node in nodes]
        names = (node.name for node in nodes if view.own.admits(node) and node.accepts(view.tolerations))
        return self.with_devices(template, frozenset(names))

    def fitting_families(self, namespace: str, template: NextPod, needs: Needs) -> list[str]:
        """Return the pools or families, as `LABEL=NAME`, of which a new node would fit a template's pod."""
        if template.view.node or template.daemon or not needs.known:
            return []
        profile = chosen_profile(self.config, namespace, self.namespaces.get(namespace, NamespaceChoice()))
        eligible = Eligibility.of(template.view, needs, profile, self.cluster, self.now)
        if eligible.pool_label is None:
            return []
        fleet = self.cluster.fleet
        families = judge_families(
            eligible.pool_label, needs, eligible.nodes, eligible.tolerations, fleet, self.now
        )
        devices = frozenset((device, 1.0) for device in template.devices)
        return [
            f"{families.label}={name}"
            for name in sorted(families.able_to_take(devices, self.cluster.dra_resources()))
        ]

    def released_to(
        self, namespace: str, template: NextPod, platforms: frozenset[str]
    ) -> frozenset[str] | None:
        """Return the nodes that compatgate would let a template's pod go to, or None if it would not act."""
        view = template.view
        profile = self.enforced_profile(namespace)
        if profile is None or view.skipped:
            return None
        needs = self.needs(namespace, view, platforms, profile.sources)
        admitted = admit(view, needs, profile)
        if isinstance(admitted, Admit) and admitted.outcome in ("untouched", "unverified"):
            return None
        return self._replacement_nodes(template, needs, profile)

    @cachedmethod(lambda self: self._caches["replacement_nodes"], key=_replacement_key)
    def _replacement_nodes(self, template: NextPod, needs: Needs, profile: Profile) -> frozenset[str]:
        # With no time of failure, a pod whose look-up fails counts as held, whatever the clock says.
        nodes = replacement_nodes(template.view, needs, profile, self.cluster, 0)
        if isinstance(nodes, Hold):
            return frozenset()
        return self.with_devices(template, frozenset(node.name for node in nodes))

    def with_devices(self, template: NextPod, names: frozenset[str]) -> frozenset[str]:
        """Return those of the nodes that offer every device that a template asks for.

        A device that no node offers is left out of account: its plugin may be yet to come.
        """
        offering = [self.devices[device] for device in template.devices if device in self.devices]
        return names.intersection(*offering)
