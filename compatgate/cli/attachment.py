"""Attaches a spec to an image so that every client finds it, and finds it newest."""

import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Final

from compatgate.cli import errors
from compatgate.cli.inputs.registries import for_the_user
from compatgate.cli.pusher import Pusher
from compatgate.config.registries import Registries
from compatgate.image.answers import FailureCause
from compatgate.image.reference import DOCKER_HUB, Reference
from compatgate.objects import Json
from compatgate.registry.credentials.cluster import Skipped
from compatgate.registry.credentials.keyring import ANONYMOUS
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.network import Network
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Session, json_object
from compatgate.registry.local import docker_credentials
from compatgate.registry.oci.manifests import (
    ARTIFACT_TYPE,
    INDEX_TYPES,
    MANIFEST_TYPES,
    SPEC_TYPE,
    UNDATED,
    created,
    descriptors,
    digest_of,
    is_index,
    is_ours,
    platform_of,
    section,
)
from compatgate.registry.oci.repository import Access, Repository, Stores

_SECONDS: Final = 120.0
_TAG_WRITES: Final = 4
_LAST_DATE: Final = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Attachment:
    subject: str
    artifact: str
    changed: bool
    """False if the same spec was in force already, so that nothing was pushed."""


def attach(
    reference: Reference, spec: bytes, title: str, platform: str | None, settings: Registries
) -> Attachment:
    """Tries each of the user's credentials until one may push."""
    entry = settings.for_host(reference.registry)
    host = "registry-1.docker.io" if reference.registry == DOCKER_HUB else reference.registry
    origin = Url.parse(f"{'http' if entry and entry.plain_http else 'https'}://{host}").origin
    deadline = Deadline(_SECONDS)
    failures: list[RegistryError] = []
    tried = []
    with closing(Session(Network(settings))) as session:
        for credential in chain(docker_credentials(reference.name, deadline), [ANONYMOUS]):
            if isinstance(credential, Skipped):
                tried.append(f"{credential.source} ({credential.why})")
                continue
            tried.append(credential.source)
            access = Access(origin, reference.repository, credential)
            repository = Repository(access, session, Stores(), deadline)
            try:
                subject = _subject(repository, reference, platform)
                return _attach(repository, Pusher(access, session, deadline), subject, spec, title)
            except RegistryError as failure:
                failures.append(failure)
                if failure.cause not in (FailureCause.DENIED, FailureCause.NOT_FOUND):
                    failures = [failure]
                    break
    answer = for_the_user(failures[0].answer, reference)
    credentials = f"; tried {', '.join(tried)}" if answer.cause is FailureCause.DENIED else ""
    raise errors.CommandError(f"cannot attach to {reference}: {answer.detail}{credentials}", answer.remedy)


def _subject(repository: Repository, reference: Reference, platform: str | None) -> str:
    digest, _ = repository.resolve(reference.target)
    if platform is None:
        return digest
    builds = _builds(repository, digest)
    fitting = {build for name, build in builds if f"{name}/".startswith(f"{platform}/")}
    exact = {build for name, build in builds if name == platform}
    if len(chosen := exact or fitting) == 1:
        return chosen.pop()
    fault = (
        f"several builds for {platform}; name one by its variant or digest"
        if chosen
        else f"no {platform} build"
    )
    raise errors.CommandError(
        f"{reference} has {fault}", f"it has {', '.join(name for name, _ in builds) or 'none'}"
    )


def _builds(repository: Repository, digest: str, depth: int = 3) -> list[tuple[str, str]]:
    """Each `os/architecture[/variant]` with its manifest's digest."""
    manifest = repository.manifest(digest) or {}
    if not is_index(manifest):
        config = json_object(repository.blob(str(section(manifest, "config").get("digest", "")))) or {}
        return [(f"{platform_of(config)}/{config.get('variant', '')}".rstrip("/"), digest)]
    builds = []
    for entry in descriptors(manifest, "manifests"):
        if entry.platform and not entry.is_attestation and entry.media_type not in INDEX_TYPES:
            builds.append((f"{entry.platform}/{entry.variant}".rstrip("/"), entry.digest))
        elif depth and not entry.is_attestation:
            builds += _builds(repository, entry.digest, depth - 1)
    return builds


def _attach(repository: Repository, pusher: Pusher, subject: str, spec: bytes, title: str) -> Attachment:
    listed = repository.referrers(subject)
    candidates = repository.tagged_referrers(subject) if listed is None else listed
    newest_date, newest, layers = UNDATED, "", []
    for entry in candidates:
        dated = created(entry.annotations)
        if entry.may_be_ours and (dated == UNDATED or dated >= newest_date):
            manifest = repository.manifest(entry.digest) or {}
            date = max(dated, created(section(manifest, "annotations")))
            if is_ours(manifest) and (date, entry.digest) > (newest_date, newest):
                newest_date, newest, layers = date, entry.digest, descriptors(manifest, "layers")
    if [layer.digest for layer in layers] == [digest_of(spec)]:
        return Attachment(subject, newest, changed=False)
    if listed is None:
        _fallback_index(pusher, subject)  # Fails before anything is pushed, if it is going to.

    annotations = {"org.opencontainers.image.created": date_after(newest_date, time.time())}
    layer = pusher.push_blob(spec, SPEC_TYPE) | {"annotations": {"org.opencontainers.image.title": title}}
    descriptor, tracked = pusher.push_manifest(
        {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPES[0],
            "artifactType": ARTIFACT_TYPE,
            "config": pusher.push_blob(b"{}", "application/vnd.oci.empty.v1+json"),
            "layers": [layer],
            "subject": _describe_subject(pusher, subject),
            "annotations": annotations,
        }
    )
    artifact = descriptor["digest"]
    if listed is None or not (tracked or artifact in {e.digest for e in repository.referrers(subject) or ()}):
        _list_under_tag(
            pusher, subject, descriptor | {"artifactType": ARTIFACT_TYPE, "annotations": annotations}
        )
    return Attachment(subject, artifact, changed=True)


def date_after(newest: float, now: float) -> str:
    """A date later than the newest artifact's, whatever its author's clock said.

    It lags by a second because `oras attach` rounds its dates down to one, and must win if it comes later.
    """
    if newest >= _LAST_DATE:
        raise bad_response("an artifact of the image is dated so late that none can follow it")
    moment = datetime.fromtimestamp(max(now - 1, newest + 0.002), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _describe_subject(pusher: Pusher, digest: str) -> Json:
    response = pusher.fetch(digest)
    if response is None or digest_of(response.body, digest) != digest:
        raise bad_response(f"the registry does not serve the manifest {digest}")
    media_type = (json_object(response.body) or {}).get("mediaType") or response.media_type
    return {"mediaType": media_type, "digest": digest, "size": len(response.body)}


def _fallback_tag(subject: str) -> str:
    algorithm, _, hexadecimal = subject.partition(":")
    return f"{algorithm}-{hexadecimal[:64]}"


def _fallback_index(pusher: Pusher, subject: str) -> Json:
    if (response := pusher.fetch(_fallback_tag(subject))) is None:
        return {"schemaVersion": 2, "mediaType": INDEX_TYPES[0], "manifests": []}
    if (index := json_object(response.body)) is None or not is_index(index):
        raise errors.CommandError(
            f"the tag {_fallback_tag(subject)} should list the image's referrers, but is not an index",
            "it was left as it is; move or delete that tag, and attach again",
        )
    return index | {"mediaType": INDEX_TYPES[0], "manifests": index.get("manifests") or []}


def _list_under_tag(pusher: Pusher, subject: str, descriptor: Json) -> None:
    """Registries cannot lock a tag, so it is read back, in case another writer came between."""
    for _ in range(_TAG_WRITES):
        index = _fallback_index(pusher, subject)
        if descriptor["digest"] in {entry.digest for entry in descriptors(index, "manifests")}:
            return
        pusher.push_index(_fallback_tag(subject), index | {"manifests": [*index["manifests"], descriptor]})
    raise bad_response(f"the tag {_fallback_tag(subject)} keeps losing the artifact that was added to it")
