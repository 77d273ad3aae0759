"""Pods whose images the source Binaries has read, has yet to read, or cannot read."""

import pytest

from compatgate.decision.admit import admit
from compatgate.decision.cluster import ClusterView
from compatgate.decision.decide import decide
from compatgate.decision.obstacles import Waited
from compatgate.decision.outcomes import Hold
from compatgate.decision.running import unchecked
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Build, ImageFacts
from compatgate.image.cpu_levels import CpuLevel, CpuNeed
from compatgate.image.gpu_builds import GpuNeed
from compatgate.image.scans import BinaryScan, ScanRequest
from compatgate.names import EventReason, State
from compatgate.placement.view import view_of
from sandbox import objects
from tests.decision.cases import DIGEST, DOWN, gated, profile, resolved

IMAGE = ImageFacts(DIGEST, {"linux/amd64": Build(DIGEST, {})})
NEEDY = BinaryScan({"*": (CpuNeed(CpuLevel.AVX, "/bin/db", "seen"),)})
PROFILE = profile(sources=["Binaries"], binariesWait="30s")


def needs(pod, scan, answer=IMAGE, chosen=PROFILE):
    return resolved(pod.body, {"app": answer}, chosen, scan=scan)


@pytest.mark.parametrize(
    ("scan", "fields", "outcome", "warned"),
    [
        (None, {}, "gated", False),
        (NEEDY, {}, "gated", False),
        (BinaryScan(), {}, "untouched", False),
        (BinaryScan(failure="too large"), {}, "gated", False),
        (BinaryScan(failure="too large"), {"nodeName": "a"}, "unverified", True),
        (None, {"nodeName": "a"}, "unverified", True),
        (NEEDY, {"nodeName": "a"}, "unverified", False),
    ],
)
def test_admission(scan, fields, outcome, warned):
    pod = view_of(objects.pod("p", "app", **fields))

    result = admit(pod, needs(pod, scan), PROFILE)

    assert (result.outcome, bool(getattr(result, "warnings", ()))) == (outcome, warned)


@pytest.mark.parametrize(
    ("scan", "why"),
    [(None, "not been read yet"), (BinaryScan(failure="HTTP 503", retrying=True), "HTTP 503")],
)
def test_a_pod_waits_for_the_profiles_time_and_is_then_told_that_it_goes_on(scan, why):
    pod = view_of(gated())
    unread = needs(pod, scan)

    held, released = (decide(pod, unread, PROFILE, ClusterView(None), 0, Waited(scan=s)) for s in (10, 30))

    assert isinstance(held, Hold)
    assert (held.reason, held.at_most) == (EventReason.CHECK_PENDING, 20)
    assert released.change.state is State.UNVERIFIED
    assert [(reason, why in note) for reason, note in released.notes] == [
        (EventReason.BINARIES_NOT_READ, True)
    ]
    assert [container.image for container in unchecked(pod.body, released.change.receipt)] == ["app"]


def test_the_pod_of_an_unreadable_image_goes_on_at_once_as_unverified():
    pod = view_of(gated())

    released = decide(pod, needs(pod, BinaryScan(failure="too large")), PROFILE, ClusterView(None), 0)

    assert released.change.state is State.UNVERIFIED
    assert [image.unscanned for image in released.change.receipt.images] == [True]
    assert [reason for reason, _ in released.notes] == [EventReason.BINARIES_NOT_READ]


@pytest.mark.parametrize(
    ("answer", "chosen"), [(DOWN, PROFILE), (None, PROFILE), (IMAGE, profile(sources=["Artifact"]))]
)
def test_a_scan_is_used_only_with_the_source_and_a_digest_that_the_pod_resolved(answer, chosen):
    found = needs(view_of(gated()), NEEDY, answer, chosen)

    assert (found.claims, found.scanning) == ([], [])


def test_each_program_of_an_image_is_asked_for_once_and_a_volume_is_not():
    containers = [{"image": "app", "command": [name]} for name in ("a", "b", "a")]
    body = objects.pod("p", containers=containers, volumes=[{"image": {"reference": "app"}}])

    asked = []
    resolved(body, {"app": IMAGE}, PROFILE, asked=asked)

    query, *scans = asked
    assert (query.reads, [request.launch.command[0] for request in scans]) == ({"platforms"}, ["a", "b"])


@pytest.mark.parametrize(("count", "origins"), [(1, ["a imports torch, which was built for sm_80"]), (0, [])])
def test_a_need_for_a_gpu_counts_only_for_a_container_that_is_given_one(count, origins):
    scan = BinaryScan(gpus={"*": GpuNeed(("sm_80",), None, "/torch.so", "a imports torch")})
    body = objects.pod("p", containers=[{"image": "app", "resources": {"limits": {"nvidia.com/gpu": count}}}])

    (image,) = resolved(body, {"app": IMAGE}, PROFILE, scan=scan).images

    assert [claim.origin for claim in image.claims] == origins


AMD64, ARM64, BOTH = (
    frozenset(f"linux/{name}" for name in names) for names in (["amd64"], ["arm64"], ["amd64", "arm64"])
)
INDEX = ImageFacts(DIGEST, {"linux/amd64": Build("sha256:1", {})})
WITH_GPU = {"containers": [{"image": "app", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
ON_ARM = {"nodeSelector": {"kubernetes.io/arch": "arm64"}}


@pytest.mark.parametrize(
    ("stakes", "image", "fields", "read"),
    [
        (ScanStakes(True, True, AMD64), IMAGE, {}, True),
        (ScanStakes(False, True, AMD64), IMAGE, {}, False),
        (ScanStakes(False, True, AMD64), IMAGE, WITH_GPU, True),
        (ScanStakes(False, False, AMD64), IMAGE, WITH_GPU, False),
        (ScanStakes(False, False, BOTH), IMAGE, {}, False),
        # Its config may be wrong, and would stop the pod.
        (ScanStakes(False, False, ARM64), IMAGE, {}, True),
        (ScanStakes(False, False, BOTH), IMAGE, ON_ARM, True),
        (ScanStakes(False, False, ARM64), INDEX, {}, False),
    ],
)
def test_an_image_is_read_and_its_pod_gated_only_where_a_result_could_matter(stakes, image, fields, read):
    body, asked = objects.pod("p", "app", **fields), []

    found = resolved(body, {"app": image}, profile(), asked=asked, stakes=stakes)

    assert any(isinstance(each, ScanRequest) for each in asked) is read
    assert admit(view_of(body), found, profile()).outcome == ("gated" if read else "placed")


def test_a_recorded_need_that_no_node_could_fail_gates_no_pod():
    body = objects.pod("p", "app")

    found = resolved(body, {"app": IMAGE}, profile(), scan=NEEDY, stakes=ScanStakes(False, True, AMD64))

    assert admit(view_of(body), found, profile()).outcome == "placed"


@pytest.mark.parametrize(
    ("image", "key", "levels", "platforms", "claims"),
    [
        (IMAGE, "*", [CpuLevel.ARM64], ARM64, 0),
        (IMAGE, "*", [CpuLevel.ARM64, CpuLevel.ATOMICS], ARM64, 1),
        (IMAGE, "*", [CpuLevel.ARM64, CpuLevel.X86_64], AMD64, 1),
        (IMAGE, "*", [CpuLevel.AVX], AMD64, 1),
        (INDEX, "linux/amd64", [CpuLevel.ARM64], AMD64, 1),
    ],
)
def test_a_lone_build_is_for_the_architecture_of_its_programs(image, key, levels, platforms, claims):
    scan = BinaryScan({key: tuple(CpuNeed(level, "/bin/app", "seen") for level in levels)})

    found = resolved(objects.pod("p", "app"), {"app": image}, profile(), scan=scan)

    assert (found.platforms, len(found.beyond_platform)) == (platforms, claims)


@pytest.mark.parametrize(
    ("policy", "node_platform", "outcome"),
    [
        ("Reject", "linux/amd64", "unverified"),
        ("Allow", "linux/amd64", "unverified"),
        ("Rewrite", "linux/amd64", "rewritten"),
        ("Reject", "linux/arm64", "rejected"),
    ],
)
def test_an_inferred_need_refuses_no_pod_with_node_name(policy, node_platform, outcome):
    body, chosen = objects.pod("p", "mongo:7", nodeName="a"), profile(nodeName=policy)
    found = resolved(body, {"mongo:7": IMAGE}, chosen, scan=NEEDY)

    result = admit(view_of(body), found, chosen, lambda _node: node_platform)

    assert result.outcome == outcome
    assert outcome != "rejected" or "Platform linux/amd64" in result.message


@pytest.mark.parametrize(
    ("built", "nodes", "unverified"), [(AMD64, BOTH, False), (BOTH, AMD64, False), (BOTH, BOTH, True)]
)
def test_a_build_that_could_not_be_read_counts_only_if_a_node_would_run_it(built, nodes, unverified):
    image = ImageFacts(DIGEST, {platform: Build("sha256:1", {}) for platform in built})
    scan = BinaryScan({"linux/amd64": ()}, failure="linux/arm64: it is missing")

    found = resolved(gated(), {"app": image}, profile(), scan=scan, stakes=ScanStakes(platforms=nodes))

    assert found.images[0].checked().unverified is unverified


CROSSED = BinaryScan({"*": (CpuNeed(CpuLevel.ARM64, "/bin/app", "seen"),)})
WITHOUT_NFD = ScanStakes(False, False, BOTH)


@pytest.mark.parametrize("stakes", [ScanStakes(True, True, BOTH), WITHOUT_NFD])
@pytest.mark.parametrize(
    ("image", "scan", "policy", "outcome"),
    [
        (IMAGE, None, "Reject", "unverified"),
        (IMAGE, BinaryScan(failure="HTTP 503", retrying=True), "Reject", "unverified"),
        (IMAGE, None, "Rewrite", "rewritten"),
        (IMAGE, CROSSED, "Reject", "placed"),
        (IMAGE, BinaryScan(), "Reject", "rejected"),
        (IMAGE, BinaryScan(failure="too large"), "Reject", "rejected"),
        (INDEX, None, "Reject", "rejected"),
    ],
)
def test_a_config_that_a_read_may_refute_refuses_no_pod_with_node_name(stakes, image, scan, policy, outcome):
    body, chosen = objects.pod("p", "app", nodeName="arm"), profile(nodeName=policy)
    found = resolved(body, {"app": image}, chosen, scan=scan, stakes=stakes, node_platforms=ARM64)

    result = admit(view_of(body), found, chosen, lambda _node: "linux/arm64")

    assert result.outcome == outcome
    if outcome == "unverified":
        assert "affinity" not in result.pod["spec"]
        assert "app is not for linux/arm64" in result.warnings[0]


def test_no_read_could_let_a_pod_go_to_a_node_of_a_third_platform():
    body = objects.pod("p", "app", nodeName="a")
    found = resolved(body, {"app": IMAGE}, profile(), node_platforms={"linux/s390x"})

    assert admit(view_of(body), found, profile(), lambda _node: "linux/s390x").outcome == "rejected"


@pytest.mark.parametrize(("platforms", "read"), [(AMD64, False), (ARM64, True), (BOTH, True)])
def test_an_image_is_read_if_its_config_rules_out_a_node_that_the_pod_is_tied_to(platforms, read):
    found = resolved(gated(), {"app": IMAGE}, profile(), stakes=WITHOUT_NFD, node_platforms=platforms)

    assert bool(found.scanning) is read
