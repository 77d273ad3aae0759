"""Whether the next node of each pool can be expected to fit a pod, or to fail it."""

from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from compatgate.fleet.candidates import Candidates
from compatgate.fleet.drivers import DRIVER_FEATURES, may_get_driver
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.pools import BOOT_SECONDS, DRIVER_SECONDS, Pool
from compatgate.fleet.samples import Sample
from compatgate.matching.cpu_budget import OutOfTime, cpu_budget
from compatgate.matching.facts import NODE_LABEL, NodeFacts
from compatgate.matching.features import LOCAL_LABEL
from compatgate.matching.requirement import Requirement
from compatgate.placement.nodes import Node

LABELS_SECONDS: Final = 30.0
"""How long after its NodeFeature a new node's labels may still be on their way."""

Concerns = Callable[[Node, Set[str]], bool]
"""Tells whether a node is of a sort that the pod could be given, whatever it has under these label keys."""


@dataclass(frozen=True, slots=True)
class PoolFit:
    score: int
    """The lowest score among the pool's nodes."""
    nodes: int
    examples: list[tuple[Node, Set[str]]]
    """The present and expected nodes that stand for the pool, each with the label keys that vary."""


@dataclass(frozen=True, slots=True)
class PoolMisfit:
    """A node that the pool has, or had, and the requirement that it fails."""

    requirement: Requirement
    facts: NodeFacts


@dataclass(frozen=True, slots=True)
class JudgedPools:
    """Pools by name. Of one that is in neither map, not enough is known."""

    fitting: Mapping[str, PoolFit]
    unfit: Mapping[str, PoolMisfit]


@dataclass(frozen=True)
class PoolJudge:
    fleet: FleetView
    candidates: Candidates
    now: float
    concerns: Concerns = lambda _node, _varied: True
    awaited: Set[str] = frozenset()
    """The nodes that do not count as fitting until NFD has described them."""

    def judge(self, label: str) -> JudgedPools:
        """Judge every pool that this label names."""
        fitting, unfit = {}, {}
        with cpu_budget(self.fleet.cpu_seconds * 4):
            for name, pool in self.fleet.pools.named_by(label).items():
                # A pool that there is no time to judge is not known either way.
                with suppress(OutOfTime):
                    members = {each for each in pool.members if self.concerns(self.fleet.nodes[each], set())}
                    if fit := self._fit(pool, members):
                        fitting[name] = fit
                    elif misfit := self._present_misfit(pool, members) or self._past_misfit(pool, members):
                        unfit[name] = misfit
        return JudgedPools(fitting, unfit)

    def _fit(self, pool: Pool, members: set[str]) -> PoolFit | None:
        """Return how the pool suits the pod, or None if its next node might not."""
        fitting = (members & self.candidates.compatible) - self.awaited
        if not all(map(self._booting, (members & pool.undescribed) - fitting)):
            return None
        # A NodeFeatureGroup lists only present nodes, so a pod that is confined to one gets no empty pool.
        within = self.candidates.within
        if within and not (fitting and (fitting | pool.described) <= within.nodes):
            return None

        samples = self._absent_kinds(pool, members)
        if failing := (members & pool.described) - fitting:
            with_drivers = self.fleet.pools.once_drivers_arrive(pool, failing, fitting, self.now)
            if with_drivers is None:
                return None
            samples += with_drivers
        if not fitting and not samples:
            return None

        total = 0
        for requirement in self.candidates.requirements:
            score = self._lowest_score(requirement, fitting, samples)
            if score is None:
                return None
            total += score
        examples: list[tuple[Node, Set[str]]] = [(self.fleet.nodes[name], frozenset()) for name in fitting]
        examples += [(sample.as_node(), sample.varied) for sample in samples]
        return PoolFit(total, len(fitting), examples)

    def _absent_kinds(self, pool: Pool, members: set[str]) -> list[Sample]:
        """Return the nodes that have left, and still say what the pool's next one may be like."""
        if members & pool.described:
            samples = self.fleet.pools.latest_departed(pool, self.now)
        elif pool.by_labels_alone and members - self.awaited:
            return []
        else:
            # A node that NFD has yet to describe says less about its pool than the last ones did.
            record = self.fleet.pools.remembered(pool, self.now)
            samples = record.samples if record else frozenset()
        if self.fleet.expects_nfd() and any(each.inferred for each in self.candidates.requirements):
            # Any node meets an inferred need until it is described, so such a sample proves nothing.
            samples = frozenset(sample for sample in samples if sample.features)
        return [sample for sample in samples if self.concerns(sample.as_node(), sample.varied)]

    def _lowest_score(
        self, requirement: Requirement, nodes: set[str], samples: Iterable[Sample]
    ) -> int | None:
        """Return the lowest score among some fitting nodes and samples, or None if a sample fails."""
        scores = []
        for sample in samples:
            score = sample.score(requirement)
            if score is None:
                return None
            scores.append(score)
        for score, scored in self.fleet.match(requirement).scores.items():
            if not scored.isdisjoint(nodes):
                scores.append(score)
        return min(scores)

    def _booting(self, name: str) -> bool:
        """Whether a node is new, and may yet fit once NFD has described it."""
        fleet = self.fleet
        return self.now - fleet.nodes[name].created <= BOOT_SECONDS and all(
            fleet.score(requirement, name) is not None or fleet.in_doubt(requirement, name)
            for requirement in self.candidates.requirements
        )

    def _present_misfit(self, pool: Pool, members: set[str]) -> PoolMisfit | None:
        for name in sorted(members - self.candidates.compatible):
            for requirement in self.candidates.requirements:
                if self.fleet.score(requirement, name) is None and self._settled(pool, name, requirement):
                    return PoolMisfit(requirement, self.fleet.facts(name))
        return None

    def _settled(self, pool: Pool, name: str, requirement: Requirement) -> bool:
        """Whether a node has had time to get all that a requirement reads."""
        node, facts = self.fleet.nodes[name], self.fleet.facts(name)
        age = self.now - node.created
        if name in pool.undescribed:
            return age > BOOT_SECONDS
        if (age <= DRIVER_SECONDS or node.is_leaving) and _lacks_driver(requirement, facts):
            return False
        if age <= DRIVER_SECONDS and not requirement.reads.features.isdisjoint((NODE_LABEL, LOCAL_LABEL)):
            return self.now - pool.described_at[name] > LABELS_SECONDS
        return True

    def _past_misfit(self, pool: Pool, members: set[str]) -> PoolMisfit | None:
        for sample in self._absent_kinds(pool, members):
            for requirement in self.candidates.requirements:
                facts = sample.facts()
                # The node may have left before it had all that it was going to have.
                in_doubt = not sample.features or _lacks_driver(requirement, facts)
                if not in_doubt and not sample.varies_in(requirement) and sample.score(requirement) is None:
                    return PoolMisfit(requirement, facts)
        return None


def _lacks_driver(requirement: Requirement, facts: NodeFacts) -> bool:
    """Whether the requirement reads what a GPU's driver brings, and the node has yet to get one."""
    return not requirement.reads.features.isdisjoint(DRIVER_FEATURES) and may_get_driver(facts)
