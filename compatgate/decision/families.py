"""What is known of the families of machines that an autoscaler could buy for one pod."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Final

from compatgate.decision.needs import Needs
from compatgate.decision.node_fit import Fails
from compatgate.fleet.autoscaling import INSTANCE_TYPE_LABEL
from compatgate.fleet.candidates import Candidates
from compatgate.fleet.fleet import FleetView
from compatgate.fleet.pool_fit import PoolFit, PoolJudge, PoolMisfit
from compatgate.fleet.room import has_room
from compatgate.placement.nodes import Node, Toleration
from compatgate.placement.resources import Resources, devices_in

CHOSEN_PER_NODE: Final = ("topology.kubernetes.io/zone", "karpenter.sh/capacity-type")
"""An autoscaler chooses these labels for each node, whatever the family's other nodes have."""


@dataclass(frozen=True, slots=True)
class Families:
    """Families by the value of `label`. Of one that is in neither map, not enough is known."""

    label: str
    fitting: Mapping[str, PoolFit]
    unfit: Mapping[str, PoolMisfit]

    def able_to_take(
        self, requests: Resources, dra_resources: Mapping[str, str] | None = None
    ) -> dict[str, PoolFit]:
        """Return the fitting families that have a machine with what a pod requests."""
        # A family comes in many sizes, unless it is named by the instance type.
        wanted = requests if self.label == INSTANCE_TYPE_LABEL else devices_in(requests)
        return {
            name: fit
            for name, fit in self.fitting.items()
            if any(has_room(node, wanted, dra_resources or {}) for node, _ in fit.examples)
        }


def judge_families(
    label: str,
    needs: Needs,
    nodes: Candidates,
    tolerations: tuple[Toleration, ...],
    fleet: FleetView,
    now: float,
) -> Families:
    """Judge each family by those of its nodes, present or past, that a pod like this could be given."""
    architectures = possible_architectures(needs)

    def concerns(node: Node, varied: Set[str]) -> bool:
        if needs.platforms is not None and node.platform not in needs.platforms:
            return False
        if architectures is not None and node.platform.partition("/")[2] not in architectures:
            return False
        own = nodes.own.without({*CHOSEN_PER_NODE, *varied})
        return node.would_accept(tolerations) and own.admits(node)

    judged = PoolJudge(fleet, nodes, now, concerns, awaited_nodes(needs, fleet, now)).judge(label)
    return Families(label, judged.fitting, judged.unfit)


def awaited_nodes(needs: Needs, fleet: FleetView, now: float) -> Set[str]:
    """Return the new nodes that meet an inferred need only because NFD has yet to describe them."""
    if not needs.has_inferred:
        return frozenset()
    return fleet.remember(("awaited", int(now)), lambda: frozenset(filter(fleet.nfd_wait, fleet.nodes)))


def possible_architectures(needs: Needs) -> Set[str] | None:
    """Return the architectures that the declared requirements have a spec for, or None for any."""
    possible = None
    for requirement in needs.beyond_platform:
        architectures = {key.partition("/")[2] for key in requirement.specs}
        if not requirement.inferred and "" not in architectures:
            possible = architectures if possible is None else possible & architectures
    return possible


def ruled_out_note(families: Families, name: str, needs: Needs) -> str:
    """Say why a family is unfit."""
    misfit = families.unfit[name]
    image, claim = next(pair for pair in needs.claims if pair[1].requirement == misfit.requirement)
    return f"A node with {families.label}={name} does not meet {Fails(image, claim, misfit.facts)}"
