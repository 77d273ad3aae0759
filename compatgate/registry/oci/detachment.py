"""Takes every compatibility artifact off an image, so that no older one comes into force."""

from contextlib import suppress
from dataclasses import dataclass

from compatgate.image.reference import Reference
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.oci.attachment import TAG_WRITES, builds_for, fallback_index
from compatgate.registry.oci.builds import members_of
from compatgate.registry.oci.manifests import (
    ARTIFACT_TYPE,
    Descriptor,
    created,
    fallback_tag,
    is_index,
    is_ours,
    section,
)
from compatgate.registry.oci.repository import Repository


@dataclass(frozen=True, slots=True)
class Detachment:
    subject: str
    artifact: str
    deleted: bool
    """False if the registry keeps its manifest, which nothing lists any more."""


def detach(
    repository: Repository, reference: Reference, platform: str | None, dry_run: bool
) -> list[Detachment]:
    digest, _ = repository.resolve(reference.target)
    if platform:
        subjects = builds_for(repository, reference, digest, platform)
    else:
        # From the outside in, or the index's spec would for a moment take the place of a build's.
        members = members_of(repository, digest)
        subjects = [digest, *(each for member in members for each in reversed(member.digests))]
    return [each for subject in dict.fromkeys(subjects) for each in _clear(repository, subject, dry_run)]


def _clear(repository: Repository, subject: str, dry_run: bool) -> list[Detachment]:
    listed, tagged = repository.referrers(subject) or [], repository.tagged_referrers(subject)
    ours = {entry.digest: entry for entry in (*tagged, *listed) if _is_artifact(repository, entry)}
    oldest_first = sorted(ours, key=lambda digest: created(ours[digest].annotations))
    if dry_run:
        return [Detachment(subject, digest, deleted=False) for digest in oldest_first]
    if any(entry.digest in ours for entry in tagged):
        _unlist(repository, subject, set(ours))
    by_api = {entry.digest for entry in listed}
    return [
        Detachment(subject, each, _delete(repository, subject, each, each in by_api)) for each in oldest_first
    ]


def _is_artifact(repository: Repository, entry: Descriptor) -> bool:
    """Even one that is gone, since its entry holds pods."""
    if not entry.digest or not entry.may_be_ours:
        return False
    if (manifest := repository.manifest(entry.digest)) is None:
        return entry.artifact_type == ARTIFACT_TYPE
    return is_ours(manifest) and not is_index(manifest)


def _unlist(repository: Repository, subject: str, digests: set[str]) -> None:
    for _ in range(TAG_WRITES):
        index = fallback_index(repository, subject)
        entries = [(entry, Descriptor.of(entry).digest) for entry in index["manifests"]]
        if digests.isdisjoint(digest for _, digest in entries):
            return
        kept = [
            entry for entry, digest in entries if digest and digest not in digests and repository.has(digest)
        ]
        repository.push_manifest(index | {"manifests": kept}, fallback_tag(subject))
    raise bad_response(f"the tag {fallback_tag(subject)} still lists the artifact that was taken off it")


def _delete(repository: Repository, subject: str, digest: str, listed_by_api: bool) -> bool:
    """The Referrers API lists an artifact for as long as it exists; a tag has already let go of it."""
    manifest = repository.manifest(digest)
    if manifest and section(manifest, "subject").get("digest") != subject:
        return False  # It was listed here by mistake, and is another image's.
    with suppress(*() if listed_by_api else (RegistryError,)):
        repository.delete_manifest(digest)
        return True
    return False
