"""Attaches a spec to an image so that every client finds it, and finds it newest."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

import oras.defaults
import oras.oci

from compatgate.image.reference import Reference
from compatgate.objects import Json
from compatgate.registry.decoding import json_object
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.oci.builds import pulled_builds
from compatgate.registry.oci.index import builds_in_index, single_build
from compatgate.registry.oci.listings import api_referrers, fallback_content
from compatgate.registry.oci.manifests import (
    ARTIFACT_TYPE,
    INDEX_TYPES,
    SPEC_TYPE,
    UNDATED,
    Descriptor,
    descriptors,
    digest_of,
    fallback_tag,
    is_index,
)
from compatgate.registry.oci.referrers import Dangling, attached
from compatgate.registry.oci.repository import Repository
from compatgate.registry.oci.writes import push_blob, push_manifest
from compatgate.spec.bundle import BundledSpec

TAG_WRITES: Final = 4
_LAST_DATE: Final = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Attachment:
    subject: str
    artifact: str
    changed: bool
    """Whether anything was pushed. Nothing is if the same spec was in force already."""


class CannotAttach(Exception):
    """A spec cannot be attached with any credential. The arguments are the fault and its remedy."""


def attach(
    repository: Repository, reference: Reference, specs: Sequence[BundledSpec], title: str, one_build: bool
) -> list[tuple[str, Attachment]]:
    """Attach each spec to its platforms' builds or to the image, and return each platform and attachment.

    Nothing is pushed unless the image has every platform.
    """
    digest, media_type = repository.resolve(reference.target)
    by_subject: dict[str, tuple[str, bytes]] = {}
    for spec in specs:
        for platform in spec.platforms:
            for subject in builds_for(repository, reference, digest, platform, one_build):
                by_subject.setdefault(subject, (platform, spec.data))
    # The index last, or its spec would for a moment govern builds that are to get their own.
    for spec in specs:
        if not spec.platforms:
            by_subject.setdefault(digest, ("", spec.data))

    attachments = []
    for subject, (platform, data) in by_subject.items():
        subject_type = media_type if subject == digest else ""
        attachments.append((platform, attach_to(repository, subject, subject_type, data, title)))
    return attachments


def attach_to(repository: Repository, subject: str, media_type: str, spec: bytes, title: str) -> Attachment:
    """Attach a spec to one manifest, unless it is in force there. `media_type` is the subject's, if known."""
    try:
        former = attached(repository, subject)
        newest_date = former.date if former else UNDATED
    except Dangling as dangling:
        former = None
        newest_date = dangling.date
    if former and [layer.digest for layer in descriptors(former.manifest, "layers")] == [digest_of(spec)]:
        return Attachment(subject, former.digest, changed=False)
    has_api = api_referrers(repository, subject) is not None
    if not has_api:
        fallback_index(repository, subject)  # Fails before anything is pushed, if it is going to.

    artifact = _push_artifact(
        repository, subject, media_type, spec, title, date_after(newest_date, time.time())
    )
    # Quay caches the API's list for a minute, so a new artifact may be missing from it.
    if not (has_api and _is_listed_by_api(repository, subject, artifact["digest"])):
        try:
            _list_under_tag(repository, subject, artifact)
        except (RegistryError, CannotAttach):
            # A registry that took note of the subject lists it once its own cache expires.
            if not (has_api and repository.tracks_referrers):
                raise
    return Attachment(subject, artifact["digest"], changed=True)


def _push_artifact(
    repository: Repository, subject: str, media_type: str, spec: bytes, title: str, date: str
) -> Json:
    """Push an artifact, and return its descriptor for a list of referrers."""
    listing: Json = {"artifactType": ARTIFACT_TYPE, "annotations": {"org.opencontainers.image.created": date}}
    layer = push_blob(repository, spec, SPEC_TYPE) | {"annotations": {oras.defaults.annotation_title: title}}
    manifest = oras.oci.NewManifest() | listing
    manifest["config"] = push_blob(repository, b"{}", "application/vnd.oci.empty.v1+json")
    manifest["layers"] = [layer]
    manifest["subject"] = repository.describe(subject, media_type or manifest["mediaType"])
    return push_manifest(repository, manifest) | listing


def _is_listed_by_api(repository: Repository, subject: str, artifact: str) -> bool:
    return any(entry.digest == artifact for entry in api_referrers(repository, subject) or ())


def builds_for(
    repository: Repository, reference: Reference, digest: str, platform: str, one_build: bool = False
) -> list[str]:
    """Return the digests of the builds for `os/architecture[/variant]`, or raise `CannotAttach`.

    With `one_build`, there must be just one. Without it, a platform that has no build of its own gets the
    build that its nodes run.
    """
    builds = builds_in_index(repository, digest) or single_build(repository, digest)
    named = [(f"{build.platform}/{build.variant}".rstrip("/"), build) for build in builds]
    chosen = [build for name, build in named if f"{name}/".startswith(f"{platform}/")]
    if one_build:
        exact = [build for name, build in named if name == platform]
        chosen = exact or chosen
    elif not chosen:
        chosen = pulled_builds(builds).get(platform, [])

    digests = list(dict.fromkeys(build.digest for build in chosen))
    available = "it has " + (", ".join(name for name, _ in named) or "none")
    if not digests:
        raise CannotAttach(f"{reference} has no {platform} build", available)
    if one_build and len(digests) > 1:
        fault = f"{reference} has several builds for {platform}; name one by its variant or digest"
        raise CannotAttach(fault, available)
    return digests


def date_after(newest: float, now: float) -> str:
    """Return a date later than the newest artifact's, whatever its author's clock said.

    It lags by a second because `oras attach` rounds its dates down to one, and must win if it comes later.
    """
    if newest >= _LAST_DATE:
        raise bad_response("an artifact of the image is dated so late that none can follow it")
    moment = datetime.fromtimestamp(max(now - 1, newest + 0.002), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def fallback_index(repository: Repository, subject: str) -> Json:
    """Return the index under the fallback tag, or an empty one if there is no such tag."""
    if (content := fallback_content(repository, subject)) is None:
        return {"schemaVersion": 2, "mediaType": INDEX_TYPES[0], "manifests": []}
    if (index := json_object(content)) is None or not is_index(index):
        raise CannotAttach(
            f"the tag {fallback_tag(subject)} should list the image's referrers, but is not an index",
            "it was left as it is; move or delete that tag, and attach again",
        )
    return index | {"mediaType": INDEX_TYPES[0], "manifests": index.get("manifests") or []}


def existing_entries(repository: Repository, entries: list[Json]) -> list[Json]:
    """Return the entries whose manifests exist. Distribution refuses an index that names any other."""
    existing = []
    for entry in entries:
        digest = Descriptor.of(entry).digest
        if digest and repository.has(digest):
            existing.append(entry)
    return existing


def _list_under_tag(repository: Repository, subject: str, descriptor: Json) -> None:
    """Add an artifact to the index under the fallback tag.

    Registries cannot lock a tag, so it is read back, in case another writer came between.
    """
    for _ in range(TAG_WRITES):
        index = fallback_index(repository, subject)
        if descriptor["digest"] in {entry.digest for entry in descriptors(index, "manifests")}:
            return
        kept = existing_entries(repository, index["manifests"])
        push_manifest(repository, index | {"manifests": [*kept, descriptor]}, fallback_tag(subject))
    raise bad_response(f"the tag {fallback_tag(subject)} keeps losing the artifact that was added to it")
