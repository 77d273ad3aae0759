"""Audits of a cluster as it would be after a change."""

import re
import time

import pytest

from compatgate.cli.audit.changes import checked_change
from compatgate.cli.errors import CommandError
from compatgate.decision.cluster import ClusterView
from compatgate.fleet.fleet import Fleet
from compatgate.fleet.node_features import FeatureReport
from compatgate.matching.features import read_features
from compatgate.objects import Key
from compatgate.operations.audit.status import Status
from compatgate.operations.audit.whatif import Alteration, alter, parse_edit
from compatgate.placement.nodes import Node
from compatgate.placement.selector import parse_selector
from sandbox.objects import features
from tests.operations.audit.rig import BUILD, app, cluster, run, running


def edited(*texts, start=None):
    view = start or cluster()
    edits = [parse_edit(text.lstrip("-"), text.startswith("-")) for text in texts]
    return alter(view, Alteration(edits=edits))


@pytest.mark.parametrize(
    ("edits", "cuda"),
    [
        (["driver=470.82.01"], "11.4"),
        (["driver=900.1"], "13.3"),
        (["cuda=12.2", "driver=470.82.01"], "12.2"),
        (["compute=9.0"], "13.0"),
    ],
)
def test_another_driver_brings_its_own_cuda_version(edits, cuda):
    fleet = Fleet()
    labels = {"nvidia.com/cuda.runtime-version.full": "13.0"}
    fleet.set_node(Key("", "gpu"), None, Node("gpu", labels, "gpu", "linux/amd64"))

    altered = edited(*(f"gpu.nvidia.{edit}" for edit in edits), start=ClusterView(fleet))

    assert altered.cluster.fleet.facts("gpu").gpu.attributes()["cuda"] == cuda


def test_an_edit_keeps_what_follows_from_it_in_step():
    def elements(altered, feature):
        return altered.cluster.fleet.facts("new").elements(feature)

    kernel = elements(edited("kernel.version.full=5.4.0-1"), "kernel.version").attributes
    assert kernel == {"full": "5.4.0-1", "major": "5", "minor": "4", "revision": "0"}
    assert elements(edited("kernel.version.major=5"), "kernel.version").attributes["full"] == "5.8.0"
    raised = edited("cpu.cpuid.CMOV", "cpu.cpuid.SSE", "cpu.cpuid.SSE2")
    assert "X86_64_V1" in elements(raised, "cpu.cpuid").flags
    assert "X86_64_V1" not in elements(edited("-cpu.cpuid.SSE", start=raised.cluster), "cpu.cpuid").flags
    device = edited("pci.device.vendor=10de", "pci.device.class=0302")
    assert elements(device, "pci.device").instances == ({"vendor": "10de", "class": "0302"},)
    assert elements(edited("-pci.device.vendor=10de", start=device.cluster), "pci.device").instances == ()
    assert elements(edited("node.label.a.example/b=c"), "node.label").attributes["a.example/b"] == "c"
    assert list(map(str, edited("-cpu.cpuid.avx", "-cpu.cpuid.AVX").idle)) == ["--unset cpu.cpuid.avx"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("AVX2", "expected FEATURE.ELEMENT=VALUE"),
        ("cpu.cpuidd.AVX2", "did you mean cpu.cpuid"),
        ("cpu.cpuid.AVX2=3", "is a flag"),
        ("kernel.version.major", "needs a value"),
        ("node.label.kubernetes.io/arch=aarch64", "did you mean arm64"),
        ("node.label.kubernetes.io/os=Linux", "did you mean linux"),
    ],
)
def test_a_misshapen_edit_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse_edit(text, removes=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cpu.cpuid.avx", "no node publishes (did you mean AVX?)"),
        ("cpu.cpuid.AMXTILE", "no node publishes;"),
        ("kernel.version.Major=5", "did you mean major?"),
        ("-cpu.cpuid.avx", "changes no node (did you mean AVX?)"),
        ("cpu.cpuid.AVX", ""),
        ("pci.device.vendor=10de", ""),
    ],
)
def test_an_edit_of_a_name_that_no_node_publishes_gets_a_warning(text, words, capsys):
    checked_change(cluster(), Alteration(edits=[parse_edit(text.lstrip("-"), text.startswith("-"))]))
    warned = capsys.readouterr().err
    assert (words in warned, warned.count("warning")) == (True, bool(words))


@pytest.mark.parametrize("text", ["pool=zzz", "pool in (a,b),name!=old", "pool,!name", "size>3"])
def test_a_selector_of_no_node_is_quoted_whole(text):
    with pytest.raises(CommandError, match=re.escape(f"--without {text} selects no node")):
        checked_change(cluster(), Alteration(without=[parse_selector(text)]))


def test_a_what_if_keeps_the_remembered_families_unless_it_retires_them():
    fleet = Fleet({"pool"}, pool_ttl=3600)
    report = FeatureReport("gone", (False, "gone", ""), read_features(features("AVX")), True)
    fleet.set_report(report.key, None, report)
    fleet.set_node(Key("", "gone"), None, Node("gone", {"pool": "p"}, "gone", "linux/amd64"))
    fleet.set_node(Key("", "gone"), None, None)

    def remembered(without):
        altered = alter(ClusterView(fleet), Alteration(without=[parse_selector(without)]))
        return [record.pool.name for record in altered.cluster.fleet.pools.empty(time.time())]

    assert (remembered("pool=other"), remembered("pool=p")) == (["p"], [])


def to_arm(*on):
    edit = parse_edit("node.label.kubernetes.io/arch=arm64", removes=False)
    return Alteration(edits=[edit], on=[parse_selector(selector) for selector in on])


ONLY_AMD64 = {"nodeSelector": {"kubernetes.io/arch": "amd64"}}


@pytest.mark.parametrize(
    ("obj", "on", "enforced", "status", "images", "words"),
    [
        (app("amd64"), (), False, "Blocked", ["amd64"], "built for linux/amd64"),
        (app("amd64 plain legacy"), (), False, "Blocked", ["amd64", "legacy"], "legacy"),
        (app("avx-anywhere"), (), False, "Blocked", ["avx-anywhere"], "AVX"),
        (app("amd64", **ONLY_AMD64), (), False, "Blocked", ["amd64"], "built for linux/amd64"),
        (app("plain", **ONLY_AMD64), (), False, "Blocked", [], "its images would run there"),
        (app("plain", "DaemonSet", **ONLY_AMD64), (), False, "Blocked", [], "its own nodeSelector"),
        (app("avx-anywhere", nodeSelector={"name": "old"}), (), False, "Blocked", ["avx-anywhere"], "AVX"),
        (app("amd64", "DaemonSet"), ("name=old",), False, "Misplaced", ["amd64"], "would get a pod"),
        (running("amd64", "new"), (), False, "Blocked", ["amd64"], "No node"),
        (app("amd64"), ("name=old",), False, "Exposed", ["amd64"], "Nothing keeps it off"),
        (app("avx-anywhere"), ("name=new",), True, "Blocked", ["avx-anywhere"], "AVX"),
        (app("amd64", **ONLY_AMD64), ("name=old",), False, "Safe", ["amd64"], "could not move to 1 "),
    ],
)
def test_a_move_to_arm64_names_what_could_not_move(obj, on, enforced, status, images, words):
    report = run(obj, change=to_arm(*on), enforced=enforced)
    (row,) = report.rows
    assert row.now.status == status
    assert report.blocking_images == [(f"r.example/{image}:1", 1) for image in images]
    assert words in " ".join(trouble.reason for trouble in row.now.troubles)


def test_a_pod_that_runs_one_build_of_an_index_can_move():
    bound = running("plain", "new", owner=("Deployment", "app"), imageID=f"r.example/plain@{BUILD}")
    report = run(app("plain"), bound, change=to_arm())
    assert (report.rows, [row.now.fits for row in report.unchanged]) == ([], [3])


def test_a_workload_that_cannot_be_judged_is_not_said_to_stay_the_same():
    report = run(app("gone"), change=to_arm())
    assert [(row.now.status, row.changes) for row in report.rows] == [("Unknown", False)]
    assert report.fails(Status.UNKNOWN)


def test_a_new_architecture_brings_a_cpu_that_other_edits_then_describe():
    fleet = Fleet()
    labels = {"beta.kubernetes.io/arch": "amd64", "feature.node.kubernetes.io/cpu-cpuid.AVX": "true"}
    fleet.set_node(Key("", "a"), None, Node("a", labels, "a", "linux/amd64"))
    report = FeatureReport("a", (False, "a", ""), read_features(features("AVX")), True)
    fleet.set_report(report.key, None, report)

    altered = edited("cpu.cpuid.SVE", "node.label.kubernetes.io/arch=arm64", start=ClusterView(fleet))

    facts = altered.cluster.fleet.facts("a")
    assert facts.platform == "linux/arm64"
    assert facts.labels == {"beta.kubernetes.io/arch": "arm64", "kubernetes.io/arch": "arm64"}
    assert set(facts.elements("cpu.cpuid").flags) & {"AVX", "ATOMICS", "SVE"} == {"ATOMICS", "SVE"}
    assert facts.elements("kernel.version").attributes["full"] == "6.8.0"


def test_new_machines_are_like_the_clusters_own_of_that_architecture():
    fleet = edited("node.label.kubernetes.io/arch=arm64").cluster.fleet
    assert fleet.facts("new").elements("cpu.cpuid") == fleet.facts("arm").elements("cpu.cpuid")


def test_windows_nodes_keep_their_architecture():
    fleet = Fleet()
    fleet.set_node(Key("", "w"), None, Node("w", {}, "w", "windows/amd64"))
    assert edited("node.label.kubernetes.io/arch=arm64", start=ClusterView(fleet)).changed == 0
