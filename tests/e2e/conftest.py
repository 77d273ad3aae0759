"""One sandbox for all the end-to-end tests, put back in order before each.

A test, or a module through `pytestmark`, asks for what it needs with two marks:

    @pytest.mark.profile(nodeName="Rewrite")                     the profile of its `namespace`
    @pytest.mark.values(config={"controller": {"workers": 1}})   chart values

Profiles are free, since all of them are installed at the start. Other values cost a `helm upgrade`.

Unless a profile names its sources, they are `Artifact` and `Policy`, so that no test waits for a read
of binaries that it is not about. The profile `no-settings` has the product's defaults.
"""

import hashlib
import json
import os
import secrets
import signal

import pytest

from compatgate.cluster.stakes_record import STAKES_KEY, STAKES_RECORD
from compatgate.kube.resources import CONFIG_MAPS, Resource
from compatgate.names import DEFAULT_NAMESPACE, RECORD_LABEL
from sandbox.configuration import overlay
from sandbox.layered import OciLayout
from sandbox.product import PROGRAMS
from sandbox.registry_front import Front
from sandbox.stack import start_sandbox
from sandbox.waiting import wait_for
from tests.cli.running import cli

CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
LOG_STARTS = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "profile(**fields): the profile of the test's namespace")
    config.addinivalue_line("markers", "values(**values): the chart values that the test needs")


def marked(item, name):
    """The keywords of an item's marks of one name, the nearest on top."""
    merged = {}
    for mark in reversed(list(item.iter_markers(name))):
        merged = overlay(merged, mark.kwargs)
    return merged


def profile_of(item):
    if not (fields := marked(item, "profile")):
        return None
    return {
        "name": "p" + hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:8],
        **fields,
    }


def values_for(item):
    """The item's own values, with the profiles of the whole session."""
    profiles = {profile["name"]: profile for profile in map(profile_of, item.session.items) if profile}
    own = marked(item, "values")
    listed = [*own.get("config", {}).get("profiles", ()), *profiles.values()]
    if all(profile["name"] != "default" for profile in listed):
        listed.insert(0, {"name": "default"})
    listed = [{"sources": ["Artifact", "Policy"], **profile} for profile in listed]
    listed.append({"name": "no-settings"})
    brisk = {"config": {"controller": {"evictions": {"settle": "1s"}}}}
    return overlay(overlay(brisk, own), {"config": {"profiles": listed}})


class Shared:
    """Remembers the servers as they were last left in order, and restores those that a test disturbed."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.programs = sandbox.product.programs
        self.pids = self.running()

    def running(self):
        return {name: process.pid for name, process in self.sandbox.processes.items() if process.running}

    def restore(self, values):
        box = self.sandbox
        disturbed = {name for name, _ in self.running().items() ^ self.pids.items()}
        for name in disturbed - self.pids.keys():
            box.processes[name].kill()
        for process in box.processes.values():
            process.signal(signal.SIGCONT)
        for name in ("etcd", "apiserver", "registry", "controller-manager"):
            if name in disturbed:
                box.processes[name].start().wait_ready()
        if "scheduler" in disturbed:
            box.plane.start_scheduler().wait_ready()
        if not box.client.find(CRDS, "nodefeatures.nfd.k8s-sigs.io"):
            box.plane.install_nfd_crds()
        box.product.programs = self.programs
        if values != box.product.values:
            box.product.upgrade(values)
        else:
            box.product.restart(disturbed & set(PROGRAMS))
            if disturbed - self.pids.keys():
                box.product.free_lease()
        box.fleet.clear()
        self.pids = self.running()


@pytest.fixture(scope="session")
def shared(request, binaries):
    first = next(item for item in request.session.items if "shared" in getattr(item, "fixturenames", ()))
    with start_sandbox(values_for(first)) as sandbox:
        yield Shared(sandbox)


@pytest.fixture
def sandbox(shared, request):
    """The sandbox with no nodes and one process of each program. A test may stop, replace or add servers."""
    processes = shared.sandbox.processes
    starts = {name: len(process.log()) for name, process in processes.items()}
    request.node.stash[LOG_STARTS] = processes, starts
    shared.restore(values_for(request.node))
    return shared.sandbox


@pytest.fixture(autouse=True)
def own_scan_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("compatgate.inspect.disk_cache.cache_folder", lambda: tmp_path / "scans")


@pytest.fixture
def fleet(sandbox):
    return sandbox.fleet


@pytest.fixture
def no_stakes(sandbox):
    """Forgets the pools of earlier tests, whose machines would count toward reading binaries."""

    def forgotten():
        pools = f"{CONFIG_MAPS.path(DEFAULT_NAMESPACE)}?labelSelector={RECORD_LABEL}%3Dpool"
        sandbox.client.request("DELETE", pools)
        stakes = STAKES_RECORD.find(sandbox.client, DEFAULT_NAMESPACE, STAKES_KEY)
        return stakes and not stakes.platforms

    wait_for(forgotten, "the controller to know of no machine")
    sandbox.settle_stakes(lambda stakes: not stakes.platforms)


@pytest.fixture
def push(sandbox):
    """`push(spec)` gives a new image that carries the spec; `push()` one with no artifact."""
    return sandbox.registry.push


@pytest.fixture
def front(sandbox):
    with Front(sandbox.registry.address) as made:
        yield made


@pytest.fixture
def push_files(sandbox, front, tmp_path):
    """Gives an image of a new digest that starts `app`, and a pattern for the requests of its layer."""

    def push(layer):
        layout = OciLayout(tmp_path / secrets.token_hex(4))
        manifest = layout.image(layer, Cmd=["app"], Labels={"unique": layout.folder.name})
        digest = json.loads(layout.path_of(manifest["digest"]).read_text())["layers"][0]["digest"]
        return front.image(sandbox.registry.push_layout(layout.folder)), f"GET .*/blobs/{digest}"

    return push


@pytest.fixture
def new_namespace(sandbox):
    """`sandbox.namespace`, but what it makes is deleted after the test."""
    made = []

    def make(**options):
        made.append(sandbox.namespace(**options))
        return made[-1]

    yield make
    for namespace in made:
        namespace.delete()


@pytest.fixture
def namespace(new_namespace, request):
    """An opted-in namespace of the test's own."""
    profile = profile_of(request.node)
    return new_namespace(profile=profile and profile["name"])


@pytest.fixture
def as_the_admin(sandbox, tmp_path, monkeypatch):
    """Points the CLI at the sandbox, and away from the user's Docker logins."""
    monkeypatch.setenv("KUBECONFIG", str(sandbox.plane.kubeconfig))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


@pytest.fixture
def explain(as_the_admin, namespace):
    return lambda *arguments: cli("explain", "-n", namespace.name, *arguments)


def refuse_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"An end-to-end test may not be skipped in CI: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = refuse_skip_in_ci((yield))
    if report.failed:
        processes, starts = item.stash.get(LOG_STARTS, ({}, {}))
        for name, process in processes.items():
            most = 60 if name.startswith(PROGRAMS) else 8
            if lines := process.log()[starts.get(name, 0) :].splitlines()[-most:]:
                report.sections.append((f"log of {name}", "\n".join(line[:2000] for line in lines)))
    return report
