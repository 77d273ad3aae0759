"""From a pod's candidate nodes to the form of affinity that it gets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from compatgate.config.model import Profile
from compatgate.decision.candidates import Candidates
from compatgate.fleet.fleet import Fleet
from compatgate.matching.requirement import Requirement
from compatgate.placement.affinity import Narrowing
from compatgate.placement.forms import MOST_NAMES, Form, by_labels, by_pools
from controller.pools.book import PoolBook, SuitablePools


@dataclass(frozen=True, slots=True)
class Placement:
    form: Form
    narrowing: Narrowing
    nodes: int
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Placer:
    """Needs the fleet's lock."""

    fleet: Fleet
    pools: PoolBook
    labels_usable: Callable[[Iterable[Requirement]], bool]

    def place(self, candidates: Candidates, profile: Profile, now: float) -> Placement | None:
        """None if the pod has nowhere to go."""
        own, confined = candidates.own, candidates.within is not None
        if own.pinned is not None and own.pinned == candidates.eligible and own.pinned:
            return self._by_names(candidates)
        label = profile.pool_label if profile.placement == "Pools" and own.pinned is None else None
        if label and (pools := self._pools(label, candidates, now)):
            remark = f"; released toward the pools {', '.join(sorted(pools.scores))}"
            return Placement(Form.POOLS, by_pools(own, label, pools.scores), pools.nodes, remark)
        if not candidates.any_eligible:
            return None
        # Only a list of names can say which nodes are in a NodeFeatureGroup.
        if confined or profile.placement == "Names":
            return self._by_names(candidates)
        if profile.placement == "Extender":
            return Placement(Form.EXTENDER, Narrowing(), len(candidates.compatible))
        large = len(candidates.compatible) > MOST_NAMES and own.pinned is None
        if (large or profile.placement == "NodeLabel") and self.labels_usable(candidates.requirements):
            scores = {r.key: self.fleet.match(r).scores for r in candidates.requirements}
            return Placement(Form.NODE_LABEL, by_labels(own, scores), len(candidates.compatible))
        return self._by_names(candidates)

    def _pools(self, label: str, candidates: Candidates, now: float) -> SuitablePools | None:
        # Pools also change with the clock and with their records, so an answer serves for a second at most.
        return self.fleet.remember(
            (label, candidates, int(now)), lambda: self.pools.suitable(label, candidates, now)
        )

    def _by_names(self, candidates: Candidates) -> Placement:
        compatible, eligible = len(candidates.compatible), len(candidates.eligible)
        remark = "" if eligible == compatible else f"; the pod's other constraints leave {eligible}"
        return Placement(Form.NAMES, candidates.by_names, compatible, remark)
