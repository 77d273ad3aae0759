"""What a look-up is asked, and what it can answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final

from compatgate.spec.model import Spec


class Detail(StrEnum):
    """What a look-up reads of an image, beside its digest."""

    ARTIFACTS = "artifacts"
    PLATFORMS = "platforms"
    ENVIRONMENT = "environment"


DEFAULT_READS: Final = frozenset({Detail.ARTIFACTS})


@dataclass(frozen=True, slots=True)
class Query:
    image: str
    """As written in the pod; not yet validated."""
    namespace: str = ""
    pull_secrets: tuple[str, ...] = ()
    reads: frozenset[Detail] = DEFAULT_READS
    all_platforms: bool = False
    """Look for artifacts even on platforms that no node has."""


@dataclass(frozen=True, slots=True)
class Build:
    digest: str
    """Of one platform's manifest."""
    environment: Mapping[str, str]
    """Only `NVIDIA_*` and `CUDA_VERSION`, and only if `ENVIRONMENT` is read."""


@dataclass(frozen=True, slots=True)
class Artifact:
    digest: str
    """Of the artifact's manifest."""
    spec: Spec = field(compare=False, repr=False)
    subject: str = field(default="", compare=False)
    """The digest of the index or the build that it is attached to."""


@dataclass(frozen=True, slots=True)
class Found:
    """At least one artifact applies, and all that apply are valid."""

    digest: str
    """Of the image's manifest or index."""
    artifacts: Mapping[str, Artifact | None]
    """The artifact in force for each platform, keyed like `Requirement.specs`."""
    builds: Mapping[str, Build] = field(default_factory=dict)
    """By the platform of the nodes that would run it, if `PLATFORMS` or `ENVIRONMENT` is read.

    Empty for a thing that states no platform.
    """

    @property
    def specs(self) -> dict[str, Spec | None]:
        return {platform: found.spec if found else None for platform, found in self.artifacts.items()}


@dataclass(frozen=True, slots=True)
class Absent:
    """There is certainly no artifact for any node, or `ARTIFACTS` was not read."""

    digest: str | None
    """None if the operator has us ignore the registry, so that nothing was resolved."""
    builds: Mapping[str, Build] = field(default_factory=dict)
    """As in `Found`."""


@dataclass(frozen=True, slots=True)
class Invalid:
    """An artifact applies, but its spec cannot be read."""

    digest: str
    artifact: str
    fault: str


class FailureCause(StrEnum):
    """A bounded set, fit for a metric's label."""

    BAD_REFERENCE = "bad_reference"
    NOT_ALLOWED = "not_allowed"
    NOT_FOUND = "not_found"
    DENIED = "denied"
    TLS = "tls"
    RATE_LIMITED = "rate_limited"
    TIMEOUT = "timeout"
    UNREACHABLE = "unreachable"
    SERVER_ERROR = "server_error"
    BAD_RESPONSE = "bad_response"


@dataclass(frozen=True, slots=True)
class Unknown:
    """The look-up failed. The texts hold no credential, no response body and nothing that varies by try."""

    cause: FailureCause
    detail: str
    remedy: str


Answer = Found | Absent | Invalid | Unknown


def weight_of(answer: Answer | None) -> int:
    """How many of `cache.maxEntries` it takes up: one, and one more for every 16 KiB that it holds.

    It is capped, so that one monstrous spec cannot push every other answer out each time that it is read.
    """
    specs = set(filter(None, answer.specs.values())) if isinstance(answer, Found) else ()
    builds = answer.builds.values() if isinstance(answer, Found | Absent) else ()
    size = sum(spec.footprint for spec in specs) + sum(len(str(build.environment)) for build in builds)
    return min(1 + size // 16384, 2000)
