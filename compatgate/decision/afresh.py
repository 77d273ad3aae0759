"""Where the replacement of a released pod would go."""

from compatgate.config.model import Profile
from compatgate.decision.cluster import ClusterView
from compatgate.decision.decide import decide
from compatgate.decision.needs import Needs
from compatgate.decision.outcomes import Release
from compatgate.placement.nodes import Node
from compatgate.placement.view import PodView


def afresh(pod: PodView, needs: Needs, profile: Profile, cluster: ClusterView, now: float) -> list[Node]:
    """The present nodes that the scheduler could then choose from, capacity aside."""
    decided = decide(pod, needs, profile, cluster, now)
    if not isinstance(decided, Release):
        return []
    # Some eligible nodes cannot be written into a pod that has terms; evicting for them would never end.
    written = decided.change.narrowing.narrow(pod.own)
    nodes = (cluster.fleet.nodes[name] for name in cluster.candidates(pod, needs, profile).eligible)
    tolerations = (*pod.tolerations, *decided.change.tolerations)
    return [node for node in nodes if node.accepts(tolerations) and written.admits(node)]
