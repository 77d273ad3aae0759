import time
import tracemalloc

import pytest

from compatgate.cluster.failed_lookups import FailedLookup, as_note, failed_lookups_on
from compatgate.cluster.profiles import read_choice
from compatgate.config.model import Configuration
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Artifact, Build, FailureCause, ImageFacts, LookupFailure
from compatgate.image.cpu_levels import CpuLevel, CpuNeed
from compatgate.image.scans import BinaryScan
from compatgate.kube.freshness import Staleness
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.names import (
    ENABLED_LABEL,
    FAILED_LOOKUPS_ANNOTATION,
    PROFILE_LABEL,
    STATE_LABEL,
    SourceName,
    State,
)
from compatgate.sources.claims import Claim
from compatgate.spec.parse import parse_spec
from controller.audit.builds import keeping_builds, without_builds
from controller.audit.misplaced import MisplacedReconciler
from controller.needs import NeedsReader
from sandbox import objects
from tests.controller.rig import Rig, see, unsee, work
from tests.decision.cases import AMX, AVX2, DIGEST

NEEDS_AVX = ImageFacts(
    "sha256:1", artifacts={ANY_PLATFORM: Artifact("sha256:2", parse_spec(objects.needs("AVX")))}
)
DOWN = LookupFailure(FailureCause.UNREACHABLE, "it is down", "wait")


class Audit:
    def __init__(self):
        self.rig, self.answer, self.asked = Rig(), NEEDS_AVX, []
        self.pods = self.rig.caches.audited.informer
        self.needs = NeedsReader(self.rig.caches.policies, self.look_up, None)
        self.part = MisplacedReconciler(self.rig.context, self.needs)
        self.part.watch()
        self.rig.node("old")

    def look_up(self, query, _as_of):
        self.asked.append(query)
        return self.answer


@pytest.fixture
def audit():
    return Audit()


@pytest.fixture
def later(monkeypatch):
    def move(seconds):
        monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + seconds)

    return move


def bound(name, image="r.example/app:1"):
    body = objects.pod("app", image, nodeName="old")
    body["metadata"] |= {"name": name, "namespace": "shop", "uid": name.rjust(36)}
    return body


def test_replicas_share_one_look_up_which_is_not_kept_fresh(audit):
    for number in range(50):
        see(audit.pods, bound(f"app-{number}"))
    work(audit.part)
    assert audit.part.count() == 50
    audit.rig.node("old", "AVX")
    audit.part.resume()
    work(audit.part)
    assert (audit.part.count(), len(audit.asked)) == (0, 1)


def test_a_pod_stays_misplaced_through_an_outage_of_its_registry(audit, later):
    see(audit.pods, bound("app"))
    work(audit.part)
    audit.answer = DOWN
    later(1800)
    audit.part.resume()
    work(audit.part)
    assert (audit.part.count(), len(audit.asked)) == (1, 2)
    unsee(audit.pods, bound("app"))
    work(audit.part)
    assert audit.part.count() == 0


def test_what_another_profile_found_is_not_kept_through_an_outage(audit, later):
    see(audit.pods, bound("app"))
    work(audit.part)
    audit.answer = DOWN
    later(1)
    labels = {ENABLED_LABEL: "audit", PROFILE_LABEL: "other"}
    see(audit.rig.caches.profiles.informer, {"metadata": {"name": "shop", "labels": labels}})
    work(audit.part)
    assert audit.part.count() == 0


@pytest.mark.parametrize("first", [None, DOWN])
def test_a_late_answer_is_acted_on(audit, later, first):
    audit.answer = first
    see(audit.pods, bound("app"))
    work(audit.part)
    assert audit.rig.events() == []
    audit.answer = NEEDS_AVX
    later(1)
    audit.needs.answer_changed(audit.asked[0])
    work(audit.part)
    assert audit.rig.reasons() == ["IncompatibleNode"]


@pytest.mark.parametrize(
    ("first", "then", "misplaced"),
    [(ImageFacts("sha256:0"), NEEDS_AVX, {"later"}), (NEEDS_AVX, ImageFacts("sha256:0"), {"earlier"})],
)
def test_a_pod_is_never_judged_by_a_build_that_its_tag_moved_to_later(audit, later, first, then, misplaced):
    audit.answer = first
    see(audit.pods, bound("earlier"))
    work(audit.part)
    audit.answer = then
    later(1800)
    audit.part.resume()
    work(audit.part)
    audit.rig.recorder.reset_mock()
    see(audit.pods, bound("later"))
    work(audit.part)
    assert {event.pod.name for event in audit.rig.events()} == misplaced


def test_a_pod_that_admission_placed_is_judged_by_a_build_only_once_its_digest_is_known(audit, later):
    pod = bound("app")
    pod["metadata"]["labels"] = {STATE_LABEL: State.PLACED}
    see(audit.pods, pod)
    work(audit.part)
    assert audit.rig.events() == []
    later(1)
    status = {"name": pod["spec"]["containers"][0]["name"], "imageID": f"r.example/app@{DIGEST}"}
    see(audit.pods, pod | {"status": {"containerStatuses": [status]}})
    work(audit.part)
    assert audit.rig.reasons() == ["IncompatibleNode"]


def test_a_new_policy_counts_whichever_build_a_pod_runs():
    policy, artifact = Claim(SourceName.POLICY, "p", AMX), Claim(SourceName.ARTIFACT, "a", AVX2)
    needs = Needs((ImageNeeds("app", "sha256:new", claims=(artifact, policy)),))
    assert without_builds(needs).claims == [("app", policy)]
    assert keeping_builds(needs, Needs((ImageNeeds("app", "sha256:old"),))).claims == [("app", policy)]


def test_a_pod_is_judged_again_if_a_cache_lapsed_in_mid_pass(audit):
    see(audit.pods, bound("app"))
    audit.rig.caches.features.staleness = lambda: Staleness(1.1, "behind")
    work(audit.part)
    assert audit.rig.events() == []
    audit.rig.caches.features.staleness = lambda: None
    work(audit.part)
    assert audit.rig.reasons() == ["IncompatibleNode"]


def test_many_images_are_asked_for_a_few_at_a_time(audit, later, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic(): now)  # noqa: B008
    for number in range(100):
        see(audit.pods, bound(f"app-{number}", f"r.example/app:{number}"))
    work(audit.part)
    later(1.01)
    audit.part.resume()
    work(audit.part)
    assert len(audit.asked) == 21


def test_a_pod_takes_under_two_kilobytes(audit):
    tracemalloc.start()
    for number in range(2000):
        see(audit.pods, bound(f"app-{number}", f"r.example/app:{number // 10}"))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(audit.pods) == 2000
    assert size / 2000 < 2048


def test_bound_pods_are_watched_only_while_a_namespace_wants_it(audit):
    assert audit.pods.wanted()
    see(audit.rig.caches.profiles.informer, {"metadata": {"name": "shop"}})
    assert not audit.pods.wanted()


@pytest.mark.parametrize(
    ("default", "name", "value", "enforced", "audited"),
    [
        ("Ignore", "shop", None, False, False),
        ("Ignore", "shop", "audit", False, True),
        ("Audit", "shop", None, False, True),
        ("Audit", "shop", "true", True, False),
        ("Audit", "shop", "false", False, False),
        ("Enforce", "shop", "False", True, False),
        ("Enforce", "shop", "audit", False, True),
        ("Enforce", "kube-system", "true", False, False),
        ("Audit", "ours", None, False, False),
    ],
)
def test_a_label_beats_the_default_mode(default, name, value, enforced, audited):
    namespace = {"metadata": {"name": name, "labels": {ENABLED_LABEL: value} if value else {}}}
    choice = read_choice(namespace, Configuration.model_validate({"defaultMode": default}), "ours")
    assert (choice.enabled, choice.audited) == (enforced, audited)


def noted(audit):
    lease = {"metadata": {"annotations": audit.part.lease_note()}}
    return failed_lookups_on(lease)


def test_workloads_whose_images_cannot_be_looked_up_are_noted_until_they_can(audit, later):
    audit.answer = DOWN
    replica, preloaded = bound("web-abc-1"), bound("preloaded", "r.example/local:1")
    replica["metadata"]["labels"] = {"pod-template-hash": "abc"}
    replica["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web-abc", "controller": True}]
    preloaded["spec"]["containers"][0]["imagePullPolicy"] = "Never"
    for body in (replica, bound("bare"), preloaded):
        see(audit.pods, body)
    work(audit.part)
    later(1)
    audit.part.resume()
    work(audit.part)
    names = ("shop/Deployment/web", "shop/Pod/bare")
    assert noted(audit) == ([(name, "it is down", "wait") for name in names], 0)

    audit.answer = NEEDS_AVX
    later(3600)
    for _ in range(2):
        audit.part.resume()
        work(audit.part)
        later(1)
    assert noted(audit) == ([], 0)


def test_the_note_of_failed_look_ups_is_bounded_and_counts_the_rest():
    failures = [
        FailedLookup(f"shop/Pod/{number}", f"cause {number % 50}", "x" * 900) for number in range(5000)
    ]

    note = as_note(failures)

    read = failed_lookups_on({"metadata": {"annotations": {FAILED_LOOKUPS_ANNOTATION: note}}})
    assert (len(read.named), read.unnamed) == (200, 4800)
    assert len(note) < 20_000


@pytest.mark.parametrize(("level", "misplaced"), [(CpuLevel.ARM64, 0), (CpuLevel.AVX, 1)])
def test_a_pod_on_the_other_architecture_is_judged_only_once_its_image_is_read(
    audit, later, level, misplaced
):
    audit.rig.node("old", "ATOMICS", labels={"kubernetes.io/arch": "arm64"})
    audit.answer, requests = ImageFacts(DIGEST, {"linux/amd64": Build(DIGEST, {})}), []
    audit.needs.stakes = lambda: ScanStakes(False, False, frozenset({"linux/amd64", "linux/arm64"}))
    audit.needs.platform_of = audit.rig.caches.platforms.of
    audit.needs.scan = requests.append

    see(audit.pods, bound("app"))
    work(audit.part)
    assert (len(requests), audit.part.count()) == (1, 0)

    audit.needs.scan = lambda _request: BinaryScan({ANY_PLATFORM: (CpuNeed(level, "/app", "seen"),)})
    later(1)
    audit.needs.answer_changed(requests[0])
    work(audit.part)
    assert audit.part.count() == misplaced


def test_a_pod_that_goes_unverified_to_the_other_architecture_starts_a_read_for_its_group(audit, later):
    audit.rig.node("arm", "ATOMICS", labels={"kubernetes.io/arch": "arm64"})
    audit.answer, requests = ImageFacts(DIGEST, {"linux/amd64": Build(DIGEST, {})}), []
    audit.needs.stakes = lambda: ScanStakes(False, False, frozenset({"linux/amd64", "linux/arm64"}))
    audit.needs.platform_of = audit.rig.caches.platforms.of
    audit.needs.scan = requests.append
    see(audit.pods, bound("first"))
    work(audit.part)
    assert not requests

    second = bound("second")
    second["spec"]["nodeName"] = "arm"
    second["metadata"]["labels"] = {STATE_LABEL: State.UNVERIFIED.value}
    later(1)
    see(audit.pods, second)
    work(audit.part)

    assert (len(requests), audit.part.count()) == (1, 0)


def test_the_note_of_failed_look_ups_is_encoded_only_when_they_change(audit):
    audit.answer = DOWN
    see(audit.pods, bound("app"))
    work(audit.part)
    first = audit.part.lease_note()[FAILED_LOOKUPS_ANNOTATION]

    audit.part.resume()
    work(audit.part)
    assert audit.part.lease_note()[FAILED_LOOKUPS_ANNOTATION] is first

    unsee(audit.pods, bound("app"))
    work(audit.part)
    assert audit.part.lease_note()[FAILED_LOOKUPS_ANNOTATION] is None
