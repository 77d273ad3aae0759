"""From a pod to the look-ups that it needs."""

from compatgate.image.answers import Query
from compatgate.kube.client import Client
from compatgate.kube.resources import SECRETS
from compatgate.objects import Json
from compatgate.placement.view import PodView


def queries_for(pod: PodView, namespace: str) -> list[Query]:
    return [Query(image, namespace, pod.pull_secrets) for image in pod.images]


def find_secret(client: Client, namespace: str, name: str) -> Json | None:
    """A pod may give any text as a pull secret's name."""
    return (
        None
        if name in ("", ".", "..") or "/" in name or "%" in name
        else client.find(SECRETS, name, namespace)
    )
