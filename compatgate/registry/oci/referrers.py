"""Which of the things attached to a manifest is its compatibility artifact."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from compatgate.image.answers import FailureCause
from compatgate.registry.failure import OUTAGES, RegistryError, bad_response
from compatgate.registry.oci.listings import api_referrers, tagged_referrers
from compatgate.registry.oci.manifests import (
    ARTIFACT_TYPE,
    UNDATED,
    Descriptor,
    created,
    is_index,
    is_ours,
    section,
)
from compatgate.registry.oci.repository import Repository

_MAX_OPENED = 256


class Dangling(RegistryError):
    """The artifact that should apply is listed, but is gone or belongs to another image."""

    def __init__(self, detail: str, date: float) -> None:
        remedy = "run `compatgate attach` again, or `compatgate detach` if the image needs no spec"
        super().__init__(FailureCause.BAD_RESPONSE, detail, remedy)
        self.date = date
        """What a new artifact must be later than."""


@dataclass(frozen=True, slots=True)
class Attached:
    digest: str
    date: float
    manifest: Mapping[str, Any]


@dataclass(slots=True)
class _Findings:
    """What the listed referrers turned out to be."""

    newest: Attached | None = None
    missing: list[Descriptor] = field(default_factory=list)
    """The artifacts that are listed, but that the registry does not have."""
    misplaced: list[Descriptor] = field(default_factory=list)
    """The artifacts whose subject is another image."""


def attached(repository: Repository, subject: str) -> Attached | None:
    """Return the artifact in force on the manifest `subject`, if it has one.

    Both lists are read, since some registries have the API and yet leave referrers to the fallback tag.
    """

    def try_listing(
        read: Callable[[Repository, str], list[Descriptor] | None],
    ) -> list[Descriptor] | RegistryError | None:
        try:
            return read(repository, subject)
        except RegistryError as failure:
            return failure

    from_tag, from_api = repository.map_in_parallel(try_listing, [tagged_referrers, api_referrers])
    tagged = from_tag if isinstance(from_tag, list) else []
    if isinstance(from_api, RegistryError):
        if isinstance(from_tag, RegistryError) and from_tag.cause is FailureCause.DENIED:
            raise from_tag
        # The fallback tag can show that there is an artifact, but not that there is none.
        with suppress(RegistryError):
            if artifact := _newest(repository, subject, None, tagged):
                return artifact
        raise from_api
    artifact = _newest(repository, subject, from_api, tagged)
    if (
        artifact is None
        and isinstance(from_tag, RegistryError)
        and (from_api is None or from_tag.cause in OUTAGES)
    ):
        raise from_tag
    return artifact


def _newest(
    repository: Repository, subject: str, from_api: Sequence[Descriptor] | None, tagged: Sequence[Descriptor]
) -> Attached | None:
    """Return the newest artifact of both lists, or raise `Dangling`. `from_api` is None without the API."""
    api_entries = from_api or ()
    api_digests = {entry.digest for entry in api_entries}
    candidates = {entry.digest: entry for entry in (*tagged, *api_entries) if entry.may_be_ours}
    findings = _examine(repository, subject, list(candidates.values()), api_digests)
    newest = findings.newest
    if from_api is not None and (newest is None or newest.digest in api_digests):
        # The API is in charge here, and clients that delete through it leave the tag as it was.
        findings.missing = [entry for entry in findings.missing if entry.digest in api_digests]
        findings.misplaced = [entry for entry in findings.misplaced if entry.digest in api_digests]
    _check_newest_is_not_missing(repository.host, findings, api_digests)
    if findings.misplaced and newest is None:
        digest = findings.misplaced[0].digest
        raise Dangling(f"the subject of the listed artifact {digest} is not this image", UNDATED)
    return newest


def _examine(
    repository: Repository, subject: str, candidates: list[Descriptor], api_digests: set[str]
) -> _Findings:
    """Open the candidates from the newest down, until none of the rest can beat the best so far."""
    undated = _open_undated(repository, candidates)
    findings = _Findings()
    for opened, entry in enumerate(sorted(candidates, key=_highest_possible_rank, reverse=True)):
        if findings.newest and _highest_possible_rank(entry) < _rank(findings.newest):
            break
        if opened == _MAX_OPENED:
            raise _too_many()
        manifest = undated[entry.digest] if entry.digest in undated else repository.manifest(entry.digest)
        if manifest is not None and (is_index(manifest) or not is_ours(manifest)):
            continue
        # A tag's list outlives what it names, and so does our copy of that.
        if manifest is None or not (entry.digest in api_digests or repository.has(entry.digest)):
            if entry.artifact_type == ARTIFACT_TYPE:
                findings.missing.append(entry)
        elif section(manifest, "subject").get("digest") != subject:
            findings.misplaced.append(entry)
        else:
            artifact = Attached(entry.digest, _date_of(manifest, entry), manifest)
            if findings.newest is None or _rank(artifact) > _rank(findings.newest):
                findings.newest = artifact
    return findings


def _open_undated(repository: Repository, candidates: list[Descriptor]) -> dict[str, dict[str, Any] | None]:
    """Fetch the manifests of the undated candidates in parallel, since every one of them is needed."""
    digests = [entry.digest for entry in candidates if created(entry.annotations) == UNDATED]
    if len(digests) > _MAX_OPENED:
        raise _too_many()
    return dict(zip(digests, repository.map_in_parallel(repository.manifest, digests), strict=True))


def _check_newest_is_not_missing(host: str, findings: _Findings, api_digests: set[str]) -> None:
    """Raise `Dangling` if an artifact that is gone may have been the one in force."""
    newest_date = findings.newest.date if findings.newest else UNDATED
    dates = [created(entry.annotations) for entry in findings.missing]
    for entry, date in zip(findings.missing, dates, strict=True):
        # An undated one may have been the newest. `attach` takes it off the tag, but not the API's list.
        if date >= newest_date or (date == UNDATED and entry.digest not in api_digests):
            detail = f"{host} lists the artifact {entry.digest} but does not have it"
            raise Dangling(detail, max(newest_date, *dates))


def _date_of(manifest: Mapping[str, Any], entry: Descriptor) -> float:
    date = created(section(manifest, "annotations"))
    return created(entry.annotations) if date == UNDATED else date


def _rank(artifact: Attached) -> tuple[float, str]:
    """Order artifacts by date. An undated one is the oldest, and a tie goes to the greater digest."""
    return artifact.date, artifact.digest


def _highest_possible_rank(entry: Descriptor) -> tuple[float, str]:
    """Return the best rank that an entry's manifest can have. An undated one may be the newest of all."""
    date = created(entry.annotations)
    if date == UNDATED:
        date = math.inf
    return date, entry.digest


def _too_many() -> RegistryError:
    return bad_response(
        f"the image has over {_MAX_OPENED} referrers that must be opened to tell their type or age",
        "delete referrers that are no longer needed",
    )
