import pytest

from compatgate.kube.client import Client
from tests.e2e.api_proxy import proxied


@pytest.fixture
def client(control_plane):
    return Client.connect(control_plane.kubeconfig)


@pytest.fixture
def proxy(control_plane):
    with proxied(control_plane) as running:
        yield running
