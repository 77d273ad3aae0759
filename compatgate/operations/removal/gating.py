"""The objects through which the API server gates new pods."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from compatgate.kube.client import Client
from compatgate.kube.errors import NotFound
from compatgate.kube.resources import WEBHOOK_CONFIGURATIONS, Resource
from compatgate.operations.removal.retries import patiently

_BINDINGS = "mutatingadmissionpolicybindings"
_VERSIONS = ("admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1")


def gating_resources(client: Client) -> Iterator[Resource]:
    """Those that this cluster serves. The policy comes first: without the webhook it would gate every pod."""
    for version in _VERSIONS:
        with suppress(NotFound):
            served = patiently(partial(client.request, "GET", f"/apis/{version}"))["resources"]
            if any(each["name"] == _BINDINGS for each in served):
                yield Resource(version, _BINDINGS)
                break
    yield WEBHOOK_CONFIGURATIONS
