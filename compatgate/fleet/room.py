"""Whether an empty node would have room for a pod, counting the extended resources that DRA provides."""

from collections.abc import Mapping

from compatgate.fleet.gpu_slices import DRIVER
from compatgate.placement.nodes import Node
from compatgate.placement.resources import Resources, covers


def has_room(node: Node, requests: Resources, dra_resources: Mapping[str, str]) -> bool:
    """Tell whether the node could allocate these requests. `dra_resources` gives each one's driver."""
    if dra_resources:
        listed = dict(node.allocatable)
        offered = offered_through_dra(node, dra_resources)
        requests = frozenset(
            (name, amount) for name, amount in requests if name in listed or name not in offered
        )
    return covers(node.allocatable, requests)


def offered_through_dra(node: Node, dra_resources: Mapping[str, str]) -> set[str]:
    """Return the extended resources that DRA may provide on a node, which its Node does not list.

    Only of NVIDIA's driver is it known which nodes have it.
    """
    return {name for name, driver in dra_resources.items() if driver != DRIVER or node.gpu}
