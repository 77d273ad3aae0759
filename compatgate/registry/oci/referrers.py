"""Which of the things attached to a manifest is its compatibility artifact."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from compatgate.image.answers import FailureCause
from compatgate.registry.failure import OUTAGES, RegistryError, bad_response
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


def attached(repository: Repository, subject: str) -> Attached | None:
    """The artifact in force. Some registries have the API and yet leave referrers to the fallback tag."""

    def listing(api: bool) -> list[Descriptor] | RegistryError | None:
        try:
            return repository.referrers(subject) if api else repository.tagged_referrers(subject)
        except RegistryError as failure:
            return failure

    tagged, listed = repository.side_by_side(listing, [False, True])
    by_tag = tagged if isinstance(tagged, list) else []
    if isinstance(listed, RegistryError):
        if isinstance(tagged, RegistryError) and tagged.cause is FailureCause.DENIED:
            raise tagged
        # The fallback tag can show that there is an artifact, but not that there is none.
        with suppress(RegistryError):
            if found := _newest(repository, subject, None, by_tag):
                return found
        raise listed
    found = _newest(repository, subject, listed, by_tag)
    if isinstance(tagged, RegistryError) and not found and (listed is None or tagged.cause in OUTAGES):
        raise tagged
    return found


def _newest(
    repository: Repository, subject: str, listed: Sequence[Descriptor] | None, tagged: Sequence[Descriptor]
) -> Attached | None:
    """`listed` is None without the API."""
    candidates = {entry.digest: entry for entry in (*tagged, *(listed or ())) if entry.may_be_ours}
    vouched_for = {entry.digest for entry in listed or ()}
    undated = [digest for digest, entry in candidates.items() if created(entry.annotations) == UNDATED]
    if len(undated) > _MAX_OPENED:
        raise _too_many()
    opened = dict(zip(undated, repository.side_by_side(repository.manifest, undated), strict=True))
    best, lost, strays = None, [], []
    for number, entry in enumerate(sorted(candidates.values(), key=_latest_possible, reverse=True)):
        if best and _latest_possible(entry) < (best.date, best.digest):
            break
        if number == _MAX_OPENED:
            raise _too_many()
        manifest = opened[entry.digest] if entry.digest in opened else repository.manifest(entry.digest)
        if manifest is not None and (is_index(manifest) or not is_ours(manifest)):
            continue
        # A tag's list outlives what it names, and so does our copy of that.
        if manifest is None or not (entry.digest in vouched_for or repository.has(entry.digest)):
            if entry.artifact_type == ARTIFACT_TYPE:
                lost.append(entry)
        elif section(manifest, "subject").get("digest") != subject:
            strays.append(entry)
        else:
            date = created(section(manifest, "annotations"))
            date = created(entry.annotations) if date == UNDATED else date
            if not best or (date, entry.digest) > (best.date, best.digest):
                best = Attached(entry.digest, date, manifest)
    if listed is not None and (not best or best.digest in vouched_for):
        # The API is in charge here, and clients that delete through it leave the tag as it was.
        lost, strays = ([e for e in each if e.digest in vouched_for] for each in (lost, strays))
    for entry in lost:
        date = created(entry.annotations)
        # An undated one may have been the newest. `attach` takes it off the tag, but not the API's list.
        if not best or date >= best.date or (date == UNDATED and entry.digest not in vouched_for):
            detail = f"{repository.host} lists the artifact {entry.digest} but does not have it"
            raise Dangling(
                detail, max(best.date if best else UNDATED, *(created(e.annotations) for e in lost))
            )
    if strays and not best:
        raise Dangling(f"the subject of the listed artifact {strays[0].digest} is not this image", UNDATED)
    return best


def _latest_possible(entry: Descriptor) -> tuple[float, str]:
    """An undated descriptor may stand for the newest manifest of all."""
    return math.inf if (date := created(entry.annotations)) == UNDATED else date, entry.digest


def _too_many() -> RegistryError:
    return bad_response(
        f"the image has over {_MAX_OPENED} referrers that must be opened to tell their type or age",
        "delete referrers that are no longer needed",
    )
