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
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.session import json_object
from compatgate.registry.oci.builds import lone_member, members_of, pulled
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
from compatgate.spec.bundle import BundledSpec

TAG_WRITES: Final = 4
_LAST_DATE: Final = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Attachment:
    subject: str
    artifact: str
    changed: bool
    """False if the same spec was in force already, so that nothing was pushed."""


class CannotAttach(Exception):
    """What is wrong, and what to do about it. No other credential would fare better."""


def attach(
    repository: Repository, reference: Reference, specs: Sequence[BundledSpec], title: str, one_build: bool
) -> list[tuple[str, Attachment]]:
    """Each attachment with its platform, if any. Nothing is pushed unless the image has every platform."""
    digest, media_type = repository.resolve(reference.target)
    places: dict[str, tuple[str, bytes]] = {}
    # The index last, or its spec would for a moment govern builds that are to get their own.
    for spec in sorted(specs, key=lambda spec: not spec.platforms):
        for platform in spec.platforms or [""]:
            subjects = (
                builds_for(repository, reference, digest, platform, one_build) if platform else [digest]
            )
            for subject in subjects:
                places.setdefault(subject, (platform, spec.data))
    return [
        (platform, attach_to(repository, subject, media_type if subject == digest else "", data, title))
        for subject, (platform, data) in places.items()
    ]


def attach_to(repository: Repository, subject: str, media_type: str, spec: bytes, title: str) -> Attachment:
    """`media_type` is the subject's, if it is known."""
    try:
        former = attached(repository, subject)
        newest = former.date if former else UNDATED
    except Dangling as lost:
        former, newest = None, lost.date
    if former and [layer.digest for layer in descriptors(former.manifest, "layers")] == [digest_of(spec)]:
        return Attachment(subject, former.digest, changed=False)
    if not (has_api := repository.referrers(subject) is not None):
        fallback_index(repository, subject)  # Fails before anything is pushed, if it is going to.

    date = date_after(newest, time.time())
    listing: Json = {"artifactType": ARTIFACT_TYPE, "annotations": {"org.opencontainers.image.created": date}}
    layer = repository.push_blob(spec, SPEC_TYPE) | {"annotations": {oras.defaults.annotation_title: title}}
    manifest = oras.oci.NewManifest() | listing
    manifest["config"] = repository.push_blob(b"{}", "application/vnd.oci.empty.v1+json")
    manifest["layers"] = [layer]
    manifest["subject"] = repository.describe(subject, media_type or manifest["mediaType"])
    artifact = repository.push_manifest(manifest) | listing
    if not has_api or artifact["digest"] not in {e.digest for e in repository.referrers(subject) or ()}:
        try:
            _list_under_tag(repository, subject, artifact)
        except (RegistryError, CannotAttach):
            # A registry that took note of the subject lists it once its own cache expires.
            if not (has_api and repository.tracks_referrers):
                raise
    return Attachment(subject, artifact["digest"], changed=True)


def builds_for(
    repository: Repository, reference: Reference, digest: str, platform: str, one_build: bool = False
) -> list[str]:
    """The manifests for `os/architecture[/variant]`. Unless `one_build`, else what such nodes run."""
    members = list(members_of(repository, digest)) or list(lone_member(repository, digest))
    builds = [(f"{member.platform}/{member.variant}".rstrip("/"), member.digests[0]) for member in members]
    chosen = [build for name, build in builds if f"{name}/".startswith(f"{platform}/")]
    if one_build:
        chosen = [build for name, build in builds if name == platform] or chosen
    elif not chosen:
        chosen = [member.digests[0] for member in pulled(members, frozenset()).get(platform, ())]
    if chosen and not (one_build and len(set(chosen)) > 1):
        return list(dict.fromkeys(chosen))
    several = f"several builds for {platform}; name one by its variant or digest"
    names = ", ".join(name for name, _ in builds) or "none"
    raise CannotAttach(f"{reference} has {several if chosen else f'no {platform} build'}", f"it has {names}")


def date_after(newest: float, now: float) -> str:
    """A date later than the newest artifact's, whatever its author's clock said.

    It lags by a second because `oras attach` rounds its dates down to one, and must win if it comes later.
    """
    if newest >= _LAST_DATE:
        raise bad_response("an artifact of the image is dated so late that none can follow it")
    moment = datetime.fromtimestamp(max(now - 1, newest + 0.002), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def fallback_index(repository: Repository, subject: str) -> Json:
    if (content := repository.fallback(subject)) is None:
        return {"schemaVersion": 2, "mediaType": INDEX_TYPES[0], "manifests": []}
    if (index := json_object(content)) is None or not is_index(index):
        raise CannotAttach(
            f"the tag {fallback_tag(subject)} should list the image's referrers, but is not an index",
            "it was left as it is; move or delete that tag, and attach again",
        )
    return index | {"mediaType": INDEX_TYPES[0], "manifests": index.get("manifests") or []}


def _list_under_tag(repository: Repository, subject: str, descriptor: Json) -> None:
    """Registries cannot lock a tag, so it is read back, in case another writer came between."""
    for _ in range(TAG_WRITES):
        index = fallback_index(repository, subject)
        if descriptor["digest"] in {entry.digest for entry in descriptors(index, "manifests")}:
            return
        # Distribution refuses an index that names a manifest which is gone.
        kept = [
            e for e in index["manifests"] if (digest := Descriptor.of(e).digest) and repository.has(digest)
        ]
        repository.push_manifest(index | {"manifests": [*kept, descriptor]}, fallback_tag(subject))
    raise bad_response(f"the tag {fallback_tag(subject)} keeps losing the artifact that was added to it")
