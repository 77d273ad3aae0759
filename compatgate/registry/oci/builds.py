"""An image's builds, and which of them a node runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compatgate.image.answers import Build
from compatgate.registry.failure import bad_response
from compatgate.registry.oci.manifests import INDEX_TYPES, Descriptor, descriptors, section
from compatgate.registry.oci.repository import Repository

_MAX_INDEX_ENTRIES = 128
_MAX_NESTING = 3
_MAX_ENVIRONMENT = 64 << 10
# containerd runs these on the wider architecture if that has no build of its own.
_ALSO_RUNS_ON = {"linux/386": "linux/amd64", "linux/arm": "linux/arm64"}
_ARM_VARIANTS = {"v7": 0, "": 0, "v6": 1, "v5": 2}


@dataclass(frozen=True, slots=True)
class Member:
    """One platform's manifest."""

    platform: str
    variant: str
    os_version: str
    digests: tuple[str, ...]
    """Its own, and then those of the indexes that hold it, from the inside out."""


def members_of(repository: Repository, *digests: str) -> Iterator[Member]:
    """Nothing, unless the first digest is an index. The others are the indexes that hold it."""
    entries = [e for e in descriptors(repository.required(digests[0]), "manifests") if not e.is_attestation]
    if len(entries) > _MAX_INDEX_ENTRIES or len(digests) > _MAX_NESTING:
        raise bad_response(f"the image's index has over {_MAX_INDEX_ENTRIES} entries, or nests too deeply")
    for entry in entries:
        if not entry.digest:
            raise bad_response("the image's index has an entry without a valid digest")
        if entry.media_type in INDEX_TYPES:
            yield from members_of(repository, entry.digest, *digests)
        elif entry.platform:
            yield Member(entry.platform, entry.variant, entry.os_version, (entry.digest, *digests))
        else:
            yield from lone_member(repository, entry.digest, *digests)


def lone_member(repository: Repository, *digests: str) -> Iterator[Member]:
    """A manifest's platform is in its config. Nothing for what states none."""
    stated = Descriptor.of({"platform": repository.config(digests[0])})
    if stated.platform and not stated.is_attestation:
        yield Member(stated.platform, stated.variant, stated.os_version, digests)


def pulled(members: Sequence[Member], nodes: frozenset[str]) -> dict[str, list[Member]]:
    """By node platform, the builds that containerd may pull there, the likeliest first.

    `nodes` are the cluster's platforms, of which those of Windows also come with their build numbers.
    """
    by_platform: dict[str, list[Member]] = {}
    for member in members:
        by_platform.setdefault(member.platform, []).append(member)
    chosen = {platform: _preferred(platform, builds, nodes) for platform, builds in by_platform.items()}
    return {wide: chosen[narrow][:1] for narrow, wide in _ALSO_RUNS_ON.items() if narrow in chosen} | chosen


def windows_versions(nodes: frozenset[str]) -> frozenset[str]:
    """With only these of the cluster's platforms, none is skipped, yet Windows nodes get their own builds."""
    return frozenset(name for name in nodes if name.count("/") == 2)


def _preferred(platform: str, builds: list[Member], nodes: frozenset[str]) -> list[Member]:
    if platform.startswith("windows/"):
        return [build for build in builds if f"{platform}/{build.os_version}" in nodes] or builds
    if platform.endswith("/arm"):
        # Here containerd goes by the processor's variant, which nodes do not report.
        return sorted(builds, key=lambda build: _ARM_VARIANTS.get(build.variant, 3))
    baseline = "v8" if platform.endswith("/arm64") else "v1"
    return [min(builds, key=lambda build: build.variant or baseline)]


def describe_builds(
    repository: Repository, runs: Mapping[str, list[Member]], environment: bool
) -> dict[str, Build]:
    digests = {platform: members[0].digests[0] for platform, members in runs.items()}
    read = list(set(digests.values())) if environment else []
    configs = dict(zip(read, repository.side_by_side(repository.config, read), strict=True))
    return {
        platform: Build(digest, _environment(configs.get(digest, {}))) for platform, digest in digests.items()
    }


def _environment(config: Mapping[str, Any]) -> dict[str, str]:
    lines = section(config, "config").get("Env")
    pairs = (
        line.partition("=")[::2]
        for line in (lines if isinstance(lines, list) else ())
        if isinstance(line, str)
    )
    kept = {name: value for name, value in pairs if name.startswith("NVIDIA_") or name == "CUDA_VERSION"}
    if sum(len(name) + len(value) for name, value in kept.items()) > _MAX_ENVIRONMENT:
        raise bad_response(
            f"the image's NVIDIA_* variables are over {_MAX_ENVIRONMENT >> 10} KiB", "shorten them"
        )
    return kept
