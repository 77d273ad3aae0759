"""Which requirements live pods still depend on."""

from compatgate.kube.client import Client
from compatgate.kube.resources import PODS
from compatgate.objects import Json
from compatgate.placement.affinity import named
from compatgate.placement.constraints import required_terms
from compatgate.placement.forms import hashes_in
from compatgate.placement.pods import containers, node_affinity

LIVE_PODS = "status.phase!=Succeeded,status.phase!=Failed"


def labels_in_use(client: Client) -> set[str]:
    """The hashes in the node labels that any live pod requires, whoever wrote its affinity.

    The kubelet checks a running pod's affinity again when it restarts, so these labels must stay.
    """
    return {key for pod in client.items(PODS, fields=LIVE_PODS) for key in labels_required_by(pod)}


def labels_required_by(pod: Json) -> set[str]:
    """A pod that is bound to a node that one of its terms names needs no more than that term does."""
    terms, node = required_terms(node_affinity(pod)), pod["spec"].get("nodeName")
    own_name = named(node)["matchFields"][0]
    binding = [term for term in terms if own_name in (term.get("matchFields") or ())] or terms
    keys = [clause["key"] for term in binding for clause in term.get("matchExpressions") or ()]
    return hashes_in([*keys, *(pod["spec"].get("nodeSelector") or ())])


def images_in_use(client: Client) -> set[str]:
    """As pods name them, and as the digests that kubelets report. A Job that has finished counts too."""
    found = set()
    for pod in client.items(PODS):
        found |= {container.image for container in containers(pod)}
        statuses = pod.get("status", {}).get("containerStatuses") or ()
        found |= {status.get("imageID", "").rpartition("@")[2] for status in statuses}
    return found
