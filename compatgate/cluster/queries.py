"""From a pod to the look-ups that it needs."""

from compatgate.image.answers import Query
from compatgate.kube.client import Client
from compatgate.kube.resources import SECRETS
from compatgate.objects import Json
from compatgate.placement.constraints import Constraints
from compatgate.placement.view import PodView


def queries_for(pod: PodView, namespace: str) -> list[Query]:
    anywhere = _names_a_platform(pod.own)
    return [Query(image, namespace, pod.pull_secrets, all_platforms=anywhere) for image in pod.images]


def _names_a_platform(own: Constraints) -> bool:
    """Such a pod may be waiting for a kind of node that the cluster has never had."""
    clauses = (clause for term in own.terms for clause in term.expressions)
    asked = [*own.selector, *((clause.key, value) for clause in clauses for value in clause.values)]
    return any(key.endswith("kubernetes.io/arch") or value == "windows" for key, value in asked)


def find_secret(client: Client, namespace: str, name: str) -> Json | None:
    """A pod may give any text as a pull secret's name."""
    return (
        None
        if name in ("", ".", "..") or "/" in name or "%" in name
        else client.find(SECRETS, name, namespace)
    )
