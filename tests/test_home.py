import pwd
from pathlib import Path

import pytest

from compatgate.kube.connection import Connection
from compatgate.kube.errors import BadKubeconfig
from compatgate.registry.credentials.docker import docker_credentials
from compatgate.registry.http.deadline import Deadline
from sandbox.helm import CHECKOUT


@pytest.fixture
def homeless(monkeypatch):
    for name in ("HOME", "KUBECONFIG", "DOCKER_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(RuntimeError):
        Path.home()


def test_with_no_home_a_pod_turns_to_its_service_account(homeless, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "")
    with pytest.raises(BadKubeconfig, match="the pod's ServiceAccount"):
        Connection()


def test_with_no_home_there_are_no_docker_credentials(homeless):
    assert list(docker_credentials("registry.example/app", Deadline(5))) == []


def test_nothing_else_in_the_product_asks_for_the_home_folder():
    files = (
        path
        for top in ("compatgate", "webhook", "controller", "certs")
        for path in (CHECKOUT / top).rglob("*.py")
    )
    asking = [
        path.name for path in files if any(call in path.read_text() for call in (".home()", ".expanduser()"))
    ]
    assert asking == ["home.py"]
