"""Which requirements live pods still depend on."""

from compatgate.kube.client import Client
from compatgate.kube.resources import PODS
from compatgate.objects import Json
from compatgate.placement.constraints import required_terms
from compatgate.placement.forms import hashes_in
from compatgate.placement.pods import node_affinity

LIVE_PODS = "status.phase!=Succeeded,status.phase!=Failed"


def labels_in_use(client: Client) -> set[str]:
    """The hashes in the node labels that any live pod requires, whoever wrote its affinity.

    The kubelet checks a running pod's affinity again when it restarts, so these labels must stay.
    """
    return {key for pod in client.items(PODS, fields=LIVE_PODS) for key in labels_required_by(pod)}


def labels_required_by(pod: Json) -> set[str]:
    terms = required_terms(node_affinity(pod))
    keys = [clause["key"] for term in terms for clause in term.get("matchExpressions") or ()]
    keys += pod["spec"].get("nodeSelector") or ()
    return hashes_in(keys)
