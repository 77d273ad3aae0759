"""What an audit makes of containers that crashed as if on the wrong CPU."""

import json

import pytest

from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.matching.derived import X86_64_LEVELS
from compatgate.matching.features import read_features
from compatgate.objects import Key
from compatgate.operations.audit.crash_policy import policy_for
from compatgate.operations.audit.crashes import CrashLog
from compatgate.operations.audit.grid import kinds_of_node
from compatgate.placement.nodes import Node
from compatgate.policies.files import read_policy_file
from tests.operations.audit.rig import app, cluster, run, running

SIGILL = {"state": {"terminated": {"exitCode": 132}}}
EXEC_FORMAT = {"state": {"waiting": {"message": "exec /a: exec format error"}}}
RUNNING = {"state": {"running": {}}}


@pytest.mark.parametrize(
    ("node", "status", "cause", "flags", "platforms"),
    [
        (
            "old",
            {"lastState": {"terminated": {"exitCode": 132}}, "state": {"running": {}}},
            "SIGILL",
            ["AVX"],
            [],
        ),
        (
            "arm",
            {"state": {"waiting": {"message": "exec /a: exec format error"}}},
            "exec",
            [],
            ["linux/arm64"],
        ),
    ],
)
def test_a_crash_is_set_against_where_the_image_runs(node, status, cause, flags, platforms):
    report = run(
        running("plain", node, "bad", **status),
        running("plain", "new", "good", state={"running": {}}),
        running("plain", "new", "killed", state={"terminated": {"exitCode": 137}}),
    )
    (crash,) = report.crashes
    assert (crash.cause.split()[0], crash.flags, crash.platforms) == (cause, flags, platforms)
    assert [row.now.key.name for row in report.rows if row.now.status == "Crashed"] == ["bad"]


def as_applied(policy):
    """Read a policy as the API server and the controller would."""
    read = read_policy_file(json.dumps(policy).encode())
    assert read.findings == []
    return read.policies[0]


def test_a_crash_is_its_own_status_until_a_policy_explains_it():
    objects = app("plain"), running("plain", "old", owner=("Deployment", "app"), **SIGILL)
    (row,) = run(*objects).rows
    (policy,) = row.now.policies
    assert (row.now.status, row.now.fits) == ("Crashed", 2)
    kinds = kinds_of_node([row.now], cluster().fleet.nodes.values())
    assert [kind.nodes for kind in kinds if kind.cells == ("crashed",)] == [["old"]]

    (row,) = run(*objects, sources=("Policy",), policies=[as_applied(policy)]).rows

    assert (row.now.status, row.now.policies, row.now.nodes.fail) == ("Misplaced", [], {"old"})


def test_a_policy_that_would_leave_no_node_says_so():
    pinned = app("plain", nodeSelector={"name": "old"})
    (row,) = run(pinned, running("plain", "old", owner=("Deployment", "app"), **SIGILL)).rows
    assert (row.now.fits, "excludes all that it may use" in row.now.step) == (0, True)


def flags_up_to(level):
    return set().union(*list(X86_64_LEVELS.values())[:level])


MACHINES = {
    "v2": ("amd64", flags_up_to(2)),
    "v2-twin": ("amd64", flags_up_to(2)),
    "v3": ("amd64", flags_up_to(3)),
    "v4": ("amd64", flags_up_to(4) | {"SGX"}),
    "amx": ("amd64", flags_up_to(4) | {"SGX", "AMXTILE"}),
    "arm": ("arm64", {"ASIMD"}),
    "bare": ("amd64", None),
}


@pytest.mark.parametrize(
    ("crashed", "how", "runs", "left"),
    [
        ("v2", SIGILL, "v4", {"v3", "v4", "amx", "arm"}),
        ("v2", SIGILL, None, {"v3", "v4", "amx", "arm"}),
        ("v3", SIGILL, "arm", {"v4", "amx", "arm"}),
        ("v4", SIGILL, "amx", {"amx", "arm"}),
        ("v2", SIGILL, "v2-twin", MACHINES.keys() - {"v2"}),
        ("bare", SIGILL, "v3", MACHINES.keys() - {"bare"}),
        ("arm", EXEC_FORMAT, None, MACHINES.keys() - {"arm"}),
        ("v2", EXEC_FORMAT, "v3", None),
    ],
)
def test_the_policy_keeps_an_image_off_such_nodes_and_few_others(crashed, how, runs, left):
    fleet = Fleet()
    for name, (architecture, flags) in MACHINES.items():
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/arch": architecture}
        fleet.set_node(Key("", name), None, Node(name, labels, name, f"linux/{architecture}"))
        if flags:
            published = read_features({"flags": {"cpu.cpuid": {"elements": dict.fromkeys(flags)}}})
            fleet.set_report(Key("", name), None, FeatureReport(name, (False, name, ""), published, True))
    log = CrashLog()
    log.add(running("plain", crashed, **how))
    log.add(running("plain", runs, **RUNNING))

    with fleet.view() as view:
        (crash,) = log.compare_nodes(view)
        policy = policy_for(crash, "shop")

        assert (policy and set(view.match(as_applied(policy).requirement()).nodes)) == left
