"""Carries an image's specs to a copy of it, each to the place that it had."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from compatgate.image.reference import Reference
from compatgate.registry.oci.attachment import Attachment, CannotAttach, attach_to
from compatgate.registry.oci.builds import Member, lone_member, members_of
from compatgate.registry.oci.manifests import Descriptor, spec_layer
from compatgate.registry.oci.referrers import attached
from compatgate.registry.oci.repository import Repository


@dataclass(frozen=True, slots=True)
class Original:
    reference: Reference
    whole: bytes | None
    """The spec of the index."""
    own: Mapping[str, bytes | None]
    """Each build's own spec, under the digests of its manifest and of its config."""


def read_original(repository: Repository, reference: Reference) -> Original:
    digest, _ = repository.resolve(reference.target)
    members = list(members_of(repository, digest))
    own: dict[str, bytes | None] = {}
    for places in [member.digests[:-1] for member in members] or [(digest,)]:
        spec = next(filter(None, (_spec_on(repository, each) for each in places)), None)
        own |= dict.fromkeys(_identities(repository, places[0]), spec)
    return Original(reference, _spec_on(repository, digest) if members else None, own)


def carry(repository: Repository, reference: Reference, original: Original) -> list[Attachment]:
    """The copy may have fewer builds than the original, but no other. Nothing is pushed unless it fits."""
    digest, media_type = repository.resolve(reference.target)
    members = list(members_of(repository, digest))
    specs = {digest: original.whole}
    for build in members or list(lone_member(repository, digest)) or [Member("only", "", "", (digest,))]:
        subject = build.digests[0]
        known = next((each for each in _identities(repository, subject) if each in original.own), None)
        if known is None:
            raise CannotAttach(
                f"{reference} is not a copy of {original.reference}: its {build.platform} build is another",
                "copy the image first, as with `crane copy`; for a rebuilt image, pipe `show` into `attach`",
            )
        specs[subject] = original.own[known] or specs.get(subject)
    return [
        attach_to(repository, subject, media_type if subject == digest else "", spec, "spec.yaml")
        for subject, spec in reversed(specs.items())
        if spec
    ]


def _identities(repository: Repository, digest: str) -> Iterator[str]:
    """A copy through a container engine has other manifests, but the same configs."""
    yield digest
    if repository.config(digest):
        yield Descriptor.of(repository.required(digest).get("config")).digest


def _spec_on(repository: Repository, subject: str) -> bytes | None:
    found = attached(repository, subject)
    layer = spec_layer(found.manifest) if found else None
    return repository.blob(layer.digest) if layer else None
