import os

import pytest

from sandbox.errors import SandboxError
from sandbox.node.__main__ import main
from sandbox.node.cluster import start_node_cluster
from sandbox.node.kubelet import ADDRESS_VARIABLE


def test_without_root_it_says_so(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SandboxError, match="needs root"):
        main([])


def test_no_kubelet_starts_outside_its_namespaces(monkeypatch):
    monkeypatch.delenv(ADDRESS_VARIABLE, raising=False)
    monkeypatch.setattr("sandbox.node.cluster.ensure_supplies", lambda: pytest.fail("it went ahead"))
    with pytest.raises(SandboxError, match="make test-node"), start_node_cluster():
        pass
