"""The source Binaries: what was read of an image's programs, as claims."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from typing import Final, NamedTuple

import orjson

from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.names import Source
from compatgate.objects import Json
from compatgate.placement.launch import Launch
from compatgate.sources.claims import Claim
from compatgate.sources.cpu_levels import CpuLevel, CpuNeed, rule_lines, strongest
from compatgate.spec.model import Spec
from compatgate.spec.parse import parse_spec
from compatgate.text import plain

ANY_NAME: Final = "*"


@dataclass(frozen=True, slots=True)
class Reading:
    """Of one image, for one way to start it."""

    needs: Mapping[str, tuple[CpuNeed, ...]] = field(default_factory=dict)
    """By platform, keyed like `Requirement.specs`."""
    runnable: str = ""
    """The first arguments that would start one more program: names between slashes, or `ANY_NAME`."""
    failure: str = ""
    """Why it, or one of its builds, could not be read."""

    def would_run(self, argument: str) -> bool:
        return self.runnable == ANY_NAME or f"/{posixpath.basename(argument)}/" in self.runnable

    def as_json(self) -> Json:
        needs = {
            platform: [{"level": need.level, "file": need.file, "evidence": need.evidence} for need in found]
            for platform, found in self.needs.items()
        }
        return {"needs": needs, "runnable": self.runnable, "failure": self.failure}

    @classmethod
    def from_json(cls, stored: Json) -> "Reading":
        needs = {
            platform: tuple(
                CpuNeed(CpuLevel(need["level"]), plain(need["file"], 300), plain(need["evidence"], 300))
                for need in found
            )
            for platform, found in stored["needs"].items()
        }
        return cls(needs, str(stored["runnable"]), plain(stored["failure"], 600))


Readings = Callable[[str], Reading | None]
"""By the keys of `ReadRequest`."""


@dataclass(frozen=True, slots=True)
class ReadRequest:
    """Made only from a digest that the pod's own look-up resolved, which is its proof of access."""

    image: str
    digest: str
    launch: Launch
    namespace: str = ""

    @property
    def key(self) -> str:
        """32 hex digits. Records are named by it, so its derivation is a format."""
        return _hash(self.digest, astuple(self.launch))

    @property
    def general(self) -> "ReadRequest":
        """Most arguments are not programs, and one reading serves all of those."""
        return replace(self, launch=replace(self.launch, argument=""))

    @property
    def failure_key(self) -> str:
        """A failure may be due to the credential or the registry, so it counts for no other namespace."""
        return _hash(self.general.key, self.image, self.namespace)

    def failed(self, why: str) -> dict[str, Reading]:
        return {self.failure_key: Reading(failure=plain(why, 600))}

    def answer(self, readings: Readings) -> Reading | None:
        if exact := readings(self.key):
            return exact
        argument, general = self.launch.argument, readings(self.general.key)
        if argument and general and not general.would_run(argument):
            return general
        return readings(self.failure_key)


class BinariesAnswer(NamedTuple):
    claims: tuple[Claim, ...]
    unread: tuple[ReadRequest, ...]
    failure: str


def binaries_of(requests: Iterable[ReadRequest], readings: Readings) -> BinariesAnswer:
    """For the containers of one image."""
    answers = {request: request.answer(readings) for request in requests}
    found = list(filter(None, answers.values()))
    return BinariesAnswer(
        claims_of(found),
        tuple(request for request, reading in answers.items() if reading is None),
        next((reading.failure for reading in found if reading.failure), ""),
    )


def claims_of(readings: Iterable[Reading]) -> tuple[Claim, ...]:
    found: dict[str, list[CpuNeed]] = {}
    for reading in readings:
        for platform, needs in reading.needs.items():
            found.setdefault(platform, []).extend(needs)
    kept = {platform: strongest(needs) for platform, needs in found.items() if needs}
    if not kept:
        return ()
    specs = {platform: _spec(tuple(need.level for need in needs)) for platform, needs in kept.items()}
    files = ", ".join(dict.fromkeys(need.file for needs in kept.values() for need in needs))
    # Which platforms an image lacks is for the source Platform to say.
    requirement = Requirement.of({ANY_PLATFORM: None, **specs}, inferred=True)
    return (Claim(Source.BINARIES, plain(files, 300), requirement),)


@cache
def _spec(levels: tuple[CpuLevel, ...]) -> Spec:
    """It names no file, so that all images of a level share one requirement and one node label."""
    rules = (f"  {line}" for level in levels for line in rule_lines(level))
    return parse_spec("\n".join(["version: v1alpha1", "compatibilities:", "- rules:", *rules, ""]).encode())


def _hash(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]
