import copy
import json

import pytest

from compatgate.decision.admit import admit
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.matching.requirement import Requirement
from compatgate.names import TOLERATIONS_ANNOTATION, SourceName
from compatgate.placement import edits
from compatgate.placement.constraints import PREFERRED, REQUIRED
from compatgate.placement.pods import node_affinity
from compatgate.placement.reapplied import with_additions_kept
from compatgate.placement.view import view_of
from compatgate.sources.claims import Claim
from sandbox import objects
from tests.decision.cases import AVX2, DIGEST, after_admission, decided, needing, profile, released
from tests.fleet.build import World, requirement, stored

ZONES = objects.required(objects.label_in("zone", "a"), objects.label_in("zone", "b"))["nodeAffinity"]
PREFERENCE = {PREFERRED: [{"weight": 5, "preference": objects.label_in("zone", "a")}]}
WEIGHTED = requirement(
    objects.spec(objects.compatibility("AVX2", weight=10), objects.compatibility("SSE4", weight=1))
)


def built_for(*architectures):
    platforms = Requirement.of(dict.fromkeys(f"linux/{name}" for name in architectures))
    return Needs((ImageNeeds("app", claims=(Claim(SourceName.PLATFORM, "x", platforms),)),))


def placed(affinity, *admissions, autoscaled=False, chosen=None, **fields):
    """The pod once it has been admitted with each of these needs in turn, and released if it was gated."""
    body, chosen = (
        stored(objects.pod("p", "app", affinity={"nodeAffinity": affinity}, **fields)),
        chosen or profile(),
    )
    for needs in admissions:
        body = after_admission(body, admit(view_of(body), needs, chosen, autoscaled=autoscaled))
    if not objects.gates(body):
        return body
    world = World()
    world.add("new", objects.features("AVX2"), {"zone": "a"})
    world.add("old", objects.features(), {"zone": "a"})
    world.label_for(*admissions[-1].requirements)
    return released(body, decided(world, admissions[-1], body, chosen))


def applied(body, affinity):
    """An apply replaces the lists that the manifest has, and leaves the others."""
    return edits.with_node_affinity(body, node_affinity(body) | copy.deepcopy(affinity))


@pytest.mark.parametrize("own", [ZONES, PREFERENCE, ZONES | PREFERENCE])
@pytest.mark.parametrize("autoscaled", [False, True])
@pytest.mark.parametrize(
    "admissions",
    [
        [built_for("amd64")],
        [built_for("amd64", "arm64"), built_for("amd64")],
        [needing(AVX2)],
        [needing(WEIGHTED)],
        [built_for("amd64"), Needs((*built_for("amd64").images, *needing(sidecar=AVX2).images))],
    ],
)
def test_an_unchanged_manifest_changes_nothing(own, autoscaled, admissions):
    body = placed(own, *admissions, autoscaled=autoscaled)
    assert node_affinity(body) != own

    assert with_additions_kept(body, applied(body, own)) == body
    assert with_additions_kept(body, edits.with_node_affinity(body, own)) == body


def test_a_node_name_that_became_affinity_counts_as_unchanged():
    body = placed(ZONES, needing(AVX2), chosen=profile(nodeName="Rewrite"), nodeName="new")
    body = edits.with_node_name(body, "new")

    assert with_additions_kept(body, applied(body, ZONES)) == body


@pytest.mark.parametrize("needs", [built_for("amd64", "arm64"), needing(AVX2)])
@pytest.mark.parametrize(
    "clauses",
    [[("zone", "b"), ("kubernetes.io/arch", "amd64")], [("zone", "a")], [("kubernetes.io/arch", "amd64")]],
)
def test_an_edit_of_the_pods_own_terms_is_left_for_kubernetes_to_refuse(needs, clauses):
    def affinity(pairs):
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in pairs]
        return {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}

    body = placed(affinity([("zone", "a"), ("kubernetes.io/arch", "amd64")]), needs)
    edited = applied(body, affinity(clauses))

    assert with_additions_kept(body, edited) == edited


def test_only_the_tolerations_that_thresholds_earned_are_put_back():
    thresholds = json.dumps([{"key": "sla", "operator": "Gt", "value": "900"}])
    own, dropped = ({"key": key, "operator": "Equal", "value": "x"} for key in ("own", "dropped"))
    earned = {"key": "sla", "operator": "Equal", "value": "950"}

    def tolerating(*tolerations):
        return objects.pod(
            "p", "app", annotations={TOLERATIONS_ANNOTATION: thresholds}, tolerations=[*tolerations]
        )

    assert with_additions_kept(tolerating(own, dropped, earned), tolerating(own)) == tolerating(own, earned)


def running(image, setup="setup:1"):
    return stored(objects.pod("p", image, initContainers=[{"name": "setup", "image": setup}]))


def released_with_pins(body):
    needs = Needs(tuple(ImageNeeds(image, DIGEST) for image in view_of(body).images))
    body = edits.with_gate(body)
    return released(body, decided(World(), needs, body, profile(pinDigests=True)))


def with_images_of(manifest, body):
    images = {group: manifest["spec"][group] for group in ("containers", "initContainers")}
    return body | {"spec": body["spec"] | images}


def test_the_digests_that_a_release_pinned_are_kept():
    manifest = running("app:1")
    body = released_with_pins(manifest)
    assert view_of(body).images == [f"app:1@{DIGEST}", f"setup:1@{DIGEST}"]

    assert with_additions_kept(body, with_images_of(manifest, body)) == body


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("app:1", "app:2"),
        ("app:1", "app:1@sha256:" + "b" * 64),
        ("app:1", "setup:1"),
        (f"app:1@{DIGEST}", "app:1"),
    ],
)
def test_an_image_that_the_author_changes_is_changed(first, then):
    body = released_with_pins(running(first))

    kept = with_additions_kept(body, with_images_of(running(then), body))

    assert [each.image for each in view_of(kept).containers] == [then, f"setup:1@{DIGEST}"]
