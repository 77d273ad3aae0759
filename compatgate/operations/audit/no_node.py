"""Says which of a workload's own constraints leaves it no node, whatever its images need."""

from collections.abc import Iterable

from compatgate.operations.audit.context import AuditContext
from compatgate.operations.audit.workloads import NextPod
from compatgate.placement.constraints import Constraints
from compatgate.placement.nodes import Node, Toleration
from compatgate.text import some


def why_no_node(template: NextPod, context: AuditContext) -> str:
    """Apply the constraints one after another, and name the one that excludes the last node."""
    view, nodes = template.view, context.cluster.fleet.nodes
    if view.node:
        return f"Its nodeName is {view.node}, and there is no such node"
    if not nodes:
        return "There are no nodes"

    selector = Constraints(view.own.selector)
    if not any(map(selector.admits, nodes.values())):
        labels = ",".join(f"{key}={value}" for key, value in view.own.selector)
        return f"No node matches its nodeSelector {labels}"

    selected = frozenset(name for name, node in nodes.items() if view.own.admits(node))
    if not selected and view.own.selector:
        return "No node matches both its nodeSelector and its required node affinity"
    if not selected:
        return "No node matches its required node affinity"

    offering = context.with_devices(template, selected)
    if not offering:
        return f"No node that it selects offers {' and '.join(sorted(template.devices))}"

    if keys := _untolerated_keys((nodes[name] for name in offering), view.tolerations):
        return f"The nodes that it could use have taints that it does not tolerate: {some(keys)}"
    return f"The nodes that it could use are cordoned: {some(sorted(offering))}"


def _untolerated_keys(nodes: Iterable[Node], tolerations: tuple[Toleration, ...]) -> list[str]:
    keys = set()
    for node in nodes:
        for taint in node.taints:
            if taint.effect != "PreferNoSchedule" and not any(own.tolerates(taint) for own in tolerations):
                keys.add(taint.key)
    return sorted(keys)
