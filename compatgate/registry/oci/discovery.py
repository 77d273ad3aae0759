"""From an image's digest to the artifact in force on each of its platforms."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from compatgate import SpecError, parse_spec
from compatgate.image.answers import Absent, Artifact, FailureCause, Found, Invalid
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.session import MAX_BODY, json_object
from compatgate.registry.memo import BoundedCache
from compatgate.registry.oci.manifests import (
    ARTIFACT_TYPE,
    INDEX_TYPES,
    MANIFEST_TYPES,
    SPEC_TYPE,
    UNDATED,
    Descriptor,
    created,
    descriptors,
    is_index,
    is_ours,
    section,
)
from compatgate.registry.oci.repository import Repository
from compatgate.spec.model import Spec

_MAX_OPENED = 32
_MAX_INDEX_ENTRIES = 128
_MAX_NESTING = 3


class Dangling(RegistryError):
    """Artifacts are listed, but each is gone or belongs to another image."""


@dataclass(frozen=True, slots=True)
class Attached:
    digest: str
    date: float
    manifest: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Member:
    """One platform's manifest."""

    platform: str
    variant: str
    digests: tuple[str, ...]
    """Its own, and then those of the indexes that hold it, from the inside out."""


def discover(
    repository: Repository, digest: str, media_type: str, specs: BoundedCache[Spec | str]
) -> Found | Absent | Invalid:
    """`specs` holds what each layer parsed to, or its fault."""
    members = [] if media_type in MANIFEST_TYPES else list(members_of(repository, digest))
    subjects = dict.fromkeys([digest, *(each for member in members for each in member.digests)])
    own = {subject: _attached(repository, subject) for subject in subjects}
    in_force: dict[str, Attached | None] = {} if members else {ANY_PLATFORM: own[digest]}
    # Nodes do not report a variant. Prefer the one that runtimes pull: arm's highest, else the baseline.
    for platform in dict.fromkeys(member.platform for member in members):
        builds = sorted(
            (m for m in members if m.platform == platform),
            key=lambda m: m.variant,
            reverse=platform.endswith("/arm"),
        )
        in_force[platform] = next(
            (own[each] for build in builds for each in build.digests if own[each]), None
        )
    if not any(in_force.values()):
        return Absent(digest)

    artifacts: dict[str, Artifact | None] = dict.fromkeys(in_force)
    for platform, attached in in_force.items():
        if attached:
            spec = _spec(repository, attached, specs)
            if isinstance(spec, str):
                return Invalid(digest, attached.digest, spec)
            artifacts[platform] = Artifact(attached.digest, spec)
    return Found(digest, artifacts)


def members_of(repository: Repository, *digests: str) -> Iterator[Member]:
    """Nothing, unless the first digest is an index. The others are the indexes that hold it."""
    entries = [e for e in descriptors(_required(repository, digests[0]), "manifests") if not e.is_attestation]
    if len(entries) > _MAX_INDEX_ENTRIES or len(digests) > _MAX_NESTING:
        raise bad_response(f"the image's index has over {_MAX_INDEX_ENTRIES} entries, or nests too deeply")
    for entry in entries:
        if not entry.digest:
            raise bad_response("the image's index has an entry without a valid digest")
        if entry.media_type in INDEX_TYPES:
            yield from members_of(repository, entry.digest, *digests)
        elif entry.platform:
            yield Member(entry.platform, entry.variant, (entry.digest, *digests))
        else:
            yield from lone_member(repository, entry.digest, *digests)


def lone_member(repository: Repository, *digests: str) -> Iterator[Member]:
    """A manifest's platform is in its config. Nothing for what is not an image."""
    config = Descriptor.of(_required(repository, digests[0]).get("config"))
    if config.media_type.endswith(("image.config.v1+json", "container.image.v1+json")):
        stated = Descriptor.of({"platform": json_object(repository.blob(config.digest))})
        if stated.platform:
            yield Member(stated.platform, stated.variant, digests)


def _required(repository: Repository, digest: str) -> Mapping[str, Any]:
    if (manifest := repository.manifest(digest)) is None:
        raise RegistryError(
            FailureCause.NOT_FOUND, f"manifest {digest} of the image not found at {repository.host}"
        )
    return manifest


def _attached(repository: Repository, subject: str) -> Attached | None:
    try:
        listed = repository.referrers(subject)
    except RegistryError as failure:
        # The fallback tag can show that there is an artifact, but not that there is none.
        try:
            if tagged := newest(repository, subject, repository.tagged_referrers(subject)):
                return tagged
        except RegistryError as second:
            if second.cause is FailureCause.DENIED:
                raise
        raise failure
    return newest(repository, subject, repository.tagged_referrers(subject) if listed is None else listed)


def newest(repository: Repository, subject: str, listed: list[Descriptor]) -> Attached | None:
    # An undated descriptor may stand for the newest manifest of all, so those are opened first.
    def latest_possible(entry: Descriptor) -> tuple[float, str]:
        return math.inf if (date := created(entry.annotations)) == UNDATED else date, entry.digest

    candidates = {entry.digest: entry for entry in listed if entry.may_be_ours}.values()
    best, best_rank, doubt = None, (UNDATED, ""), ""
    for opened, entry in enumerate(sorted(candidates, key=latest_possible, reverse=True)):
        if best and latest_possible(entry) < best_rank:
            break
        if opened == _MAX_OPENED:
            raise bad_response(
                f"the image has over {_MAX_OPENED} referrers that must be opened to tell their type or age",
                "delete referrers that are no longer needed",
            )
        manifest = repository.manifest(entry.digest)
        if manifest is None:
            if entry.artifact_type == ARTIFACT_TYPE:
                doubt = f"{repository.host} lists the artifact {entry.digest} but does not have it"
        elif is_ours(manifest) and not is_index(manifest):
            date = created(section(manifest, "annotations"))
            rank = (created(entry.annotations) if date == UNDATED else date, entry.digest)
            if section(manifest, "subject").get("digest") != subject:
                doubt = f"the subject of the listed artifact {entry.digest} is not this image"
            elif rank > best_rank:
                best, best_rank = Attached(entry.digest, rank[0], manifest), rank
    if doubt and not best:
        raise Dangling(
            FailureCause.BAD_RESPONSE,
            doubt,
            "attach the artifact again, or remove it from the image's referrers",
        )
    return best


def _spec(repository: Repository, attached: Attached, specs: BoundedCache[Spec | str]) -> Spec | str:
    if not (layers := descriptors(attached.manifest, "layers")):
        return "the artifact has no layer"
    layer = next((layer for layer in layers if layer.media_type == SPEC_TYPE), layers[0])
    if layer.size > MAX_BODY:
        return f"the spec is larger than {MAX_BODY >> 20} MiB"
    # Read first, even if it is parsed already: naming a digest must not be enough to see its content.
    content = repository.blob(layer.digest)
    if (spec := specs.get(layer.digest)) is None:
        try:
            spec = parse_spec(content)
        except SpecError as error:
            spec = str(error)
        specs.put(layer.digest, spec, weight=1024 + (spec.footprint if isinstance(spec, Spec) else 0))
    return spec
