"""Answers, pods and needs for the tables."""

from dataclasses import replace

import jsonpatch

from compatgate import parse_spec
from compatgate.cluster.profiles import NamespaceChoice, chosen_profile
from compatgate.config.model import Configuration, Profile
from compatgate.decision.decide import decide
from compatgate.decision.needs import ImageNeeds, Needs
from compatgate.decision.obstacles import NOT_YET
from compatgate.decision.resolver import FactProvider, resolve_needs
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import (
    Artifact,
    Detail,
    FailureCause,
    ImageFacts,
    InvalidArtifact,
    LookupFailure,
)
from compatgate.names import GATE, SourceName
from compatgate.placement.patch import pod_patch, release_patch
from compatgate.placement.view import view_of
from compatgate.policies.model import PolicySet
from compatgate.policies.parse import read_policy
from compatgate.sources.claims import Claim
from sandbox import objects
from sandbox.affinity import admits
from tests.fleet.build import requirement, stored

DIGEST = "sha256:" + "a" * 64
AVX2, AMX = requirement(objects.needs("AVX2")), requirement(objects.needs("AMX"))
FOUND = ImageFacts(DIGEST, artifacts={"*": Artifact("sha256:" + "b" * 64, parse_spec(objects.needs("AVX2")))})
PLAIN, BROKEN = ImageFacts(DIGEST), ImageFacts(DIGEST, invalid=InvalidArtifact(DIGEST, "line 3: no such op"))
DOWN = LookupFailure(FailureCause.TIMEOUT, "it timed out", "wait")
MISSING = chosen_profile(Configuration(), "shop", NamespaceChoice(True, "gpu"))


def profile(**fields):
    return Profile(name="p", **fields)


def gated(*images, **fields):
    return stored(objects.pod("p", *images or ["app"], schedulingGates=[{"name": GATE}], **fields))


def needing(*requirements, source=SourceName.ARTIFACT, **by_image):
    """Of the image `app`, and of others by name."""
    images = ({"app": requirements} if requirements else {}) | {i: (r,) for i, r in by_image.items()}
    return Needs(
        tuple(ImageNeeds(i, claims=tuple(Claim(source, "x", r) for r in each)) for i, each in images.items())
    )


def resolved(
    body, answers, chosen, policies=(), scan=None, asked=None, stakes=None, node_platforms=frozenset()
):
    """The real resolver on given facts. `answers` is by image, and `asked` collects what is looked up."""
    asked = [] if asked is None else asked

    def look_up(queries):
        asked.extend(queries)
        return {query: as_far_as_read(answers.get(query.image.partition("@")[0]), query) for query in queries}

    def scanned(request):
        asked.append(request)
        return scan

    policy_set = None if policies is None else PolicySet(map(read_policy, policies))
    provider = FactProvider(
        policy_set, look_up, scanned, stakes or ScanStakes(), node_platforms=lambda: node_platforms
    )
    return resolve_needs(view_of(body), "shop", chosen.sources, provider)


def as_far_as_read(answer, query):
    """A registry tells only what it is asked."""
    if isinstance(answer, ImageFacts) and Detail.ARTIFACTS not in query.reads:
        answer = replace(answer, artifacts={}, invalid=None)
    if isinstance(answer, ImageFacts) and not query.reads - {Detail.ARTIFACTS}:
        answer = replace(answer, builds={})
    return answer


def after_admission(body, result):
    """The pod as the API server would have it, once it has applied the webhook's patch."""
    edited = getattr(result, "pod", None)
    return jsonpatch.apply_patch(body, pod_patch(body, edited)) if edited else body


def decided(world, needs, body=None, chosen=None, waited=NOT_YET, **state):
    with world.view(**state) as cluster:
        return decide(view_of(body or gated()), needs, chosen or profile(), cluster, world.now, waited)


def released(body, release):
    return jsonpatch.apply_patch(body, release_patch(body, release.change))


def admitted_nodes(world, body):
    return {name for name, node in world.nodes.items() if admits(body, node)}
