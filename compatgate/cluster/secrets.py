"""Pull secrets."""

from compatgate.kube.client import Client
from compatgate.kube.resources import SECRETS
from compatgate.objects import Json


def find_secret(client: Client, namespace: str, name: str) -> Json | None:
    """A pod may give any text as a pull secret's name."""
    return (
        None
        if name in ("", ".", "..") or "/" in name or "%" in name
        else client.find(SECRETS, name, namespace)
    )
