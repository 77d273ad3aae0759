"""One cluster with a real kubelet for all these tests. Only `make test-node` runs them."""

import pytest

from sandbox.errors import SandboxError
from sandbox.helm import CHECKOUT
from sandbox.namespace import Namespace
from sandbox.node.cluster import start_node_cluster


@pytest.fixture(scope="session")
def cluster():
    with start_node_cluster() as started:
        yield started


@pytest.fixture(scope="session")
def image(cluster):
    """The Dockerfile's image, built from this checkout."""
    return cluster.builder.product(CHECKOUT, "current")


@pytest.fixture
def new_namespace(cluster):
    """Makes opted-in namespaces, which are deleted after the test."""
    made = []

    def make(**options):
        made.append(Namespace.new(cluster.client, **options))
        return made[-1]

    yield make
    for namespace in made:
        namespace.delete()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := item.funcargs.get("cluster")):
        logs = ("logs", "-n", "compatgate-system", "-l", "app.kubernetes.io/name=compatgate", "--prefix")
        for arguments in (
            ("get", "pods", "-A"),
            ("get", "events", "-A", "--field-selector=type=Warning"),
            logs,
        ):
            try:
                printed = cluster.kubectl(*arguments)
            except SandboxError as error:
                printed = str(error)
            report.sections.append((f"kubectl {' '.join(arguments)}", printed))
        report.sections.append(("log of the kubelet", cluster.processes["kubelet"].tail(5)))
    return report
