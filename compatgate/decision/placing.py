"""From a pod's candidate nodes to the form of affinity that it gets."""

from dataclasses import dataclass

from compatgate.config.model import Profile
from compatgate.fleet.candidates import Candidates
from compatgate.fleet.fleet import FleetView
from compatgate.matching.requirement import Requirement
from compatgate.placement.affinity import Narrowing
from compatgate.placement.forms import MOST_NAMES, Form, by_labels, by_pools


@dataclass(frozen=True, slots=True)
class Placement:
    form: Form
    narrowing: Narrowing
    nodes: int
    remark: str = ""
    labels: tuple[Requirement, ...] = ()
    """Those whose node labels it uses, or would have used."""


def place(fleet: FleetView, candidates: Candidates, profile: Profile, now: float) -> Placement | None:
    """None if the pod has nowhere to go."""
    own, requirements, count = candidates.own, candidates.requirements, len(candidates.compatible)
    if own.pinned and own.pinned == candidates.eligible:
        return _by_names(candidates)
    label = profile.pool_label if profile.placement == "Pools" and own.pinned is None else None
    # Pools also change with the clock and with their records, so an answer serves for a second at most.
    if label and (
        pools := fleet.remember(
            (label, candidates, int(now)), lambda: fleet.pools.suitable(label, candidates, now)
        )
    ):
        remark = f"; released toward the pools {', '.join(sorted(pools.scores))}"
        return Placement(Form.POOLS, by_pools(own, label, pools.scores), pools.nodes, remark)
    if not candidates.any_eligible:
        return None
    # Only a list of names can say which nodes are in a NodeFeatureGroup.
    if candidates.within or profile.placement == "Names":
        return _by_names(candidates)
    if profile.placement == "Extender":
        return Placement(Form.EXTENDER, Narrowing(), count)
    if profile.placement != "NodeLabel" and (count <= MOST_NAMES or own.pinned is not None):
        return _by_names(candidates)
    if not all(fleet.labels.ready(requirement.key) for requirement in requirements):
        return _by_names(candidates, requirements)
    scores = {requirement.key: fleet.match(requirement).scores for requirement in requirements}
    return Placement(Form.NODE_LABEL, by_labels(own, scores), count, labels=requirements)


def _by_names(candidates: Candidates, labels: tuple[Requirement, ...] = ()) -> Placement:
    compatible, eligible = len(candidates.compatible), len(candidates.eligible)
    remark = "" if eligible == compatible else f"; the pod's other constraints leave {eligible}"
    return Placement(Form.NAMES, candidates.by_names, compatible, remark, labels)
