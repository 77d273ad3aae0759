import pytest

from compatgate import parse_spec
from compatgate.cluster.profiles import UnknownProfile
from compatgate.config.model import Profile
from compatgate.image.answers import Absent, Artifact, FailureCause, Found, Invalid, Unknown
from controller.gate.images import Needs, assess
from sandbox.objects import needs, pod

DIGEST = "sha256:" + "a" * 64
FOUND = Found(DIGEST, {"*": Artifact("sha256:" + "b" * 64, parse_spec(needs("AVX2")))})
PLAIN, BROKEN = Absent(DIGEST), Invalid(DIGEST, DIGEST, "line 3: no such op")
DOWN = Unknown(FailureCause.TIMEOUT, "it timed out", "wait")
HOLD, RELEASE = Profile(name="p"), Profile(name="p", onLookupFailure="Release", releaseAfter="30s")
MISSING = UnknownProfile("no such profile")


def assessed(answers, profile, failing_for=0, policy="IfNotPresent"):
    images = {f"app{number}:v1": answer for number, answer in enumerate(answers)}
    body = pod("p", *images)
    body["spec"]["containers"][-1]["imagePullPolicy"] = policy
    return assess(body, images, profile, failing_for)


@pytest.mark.parametrize(
    ("answers", "profile", "failing_for", "reasons"),
    [
        ([FOUND, None], RELEASE, 999, ["CompatibilityCheckPending"]),
        ([FOUND, DOWN], HOLD, 999, ["CompatibilityLookupFailed"]),
        ([DOWN], RELEASE, 29, ["CompatibilityLookupFailed"]),
        ([BROKEN, DOWN], RELEASE, 999, ["InvalidCompatibilitySpec"]),
        ([None, DOWN, BROKEN], HOLD, 0, ["InvalidCompatibilitySpec", "CompatibilityLookupFailed"]),
        ([FOUND], MISSING, 0, ["UnknownProfile"]),
    ],
)
def test_a_pod_waits_and_is_told_of_every_obstacle(answers, profile, failing_for, reasons):
    assert [reason for reason, _ in assessed(answers, profile, failing_for).notes] == reasons


def test_a_pod_in_its_grace_is_looked_at_again_when_the_grace_ends():
    assert assessed([DOWN], RELEASE, failing_for=29).at_most == 1


@pytest.mark.parametrize(("profile", "policy"), [(RELEASE, "Always"), (HOLD, "Never")])
def test_giving_up_on_one_image_keeps_the_requirements_of_the_others(profile, policy):
    result = assessed([FOUND, DOWN], profile, 30, policy)
    assert list(result.requirements) == ["app0:v1"]
    assert [image.unverified for image in result.checked] == [False, True]


def test_plain_images_need_no_profile():
    assert isinstance(assessed([PLAIN], MISSING), Needs)


def test_only_images_that_were_resolved_and_can_be_pulled_are_pinned():
    result = assessed([FOUND, PLAIN, Absent(None), FOUND], Profile(name="p", pinDigests=True), policy="Never")
    assert result.pins == {"app0:v1": f"app0:v1@{DIGEST}", "app1:v1": f"app1:v1@{DIGEST}"}
