"""What one image asks of a node."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final

import orjson

from compatgate.matching.facts import FROM_LABELS
from compatgate.matching.reads import Reads
from compatgate.spec.model import MATCHED, Spec

ANY_PLATFORM: Final = "*"


@dataclass(frozen=True)
class Requirement:
    """Equal requirements have equal keys, whichever images they came from."""

    key: str
    """32 hex digits. Node labels and stored records are named by it, so its derivation is a format."""
    specs: Mapping[str, Spec | None] = field(compare=False, repr=False)
    """Under keys such as `linux/amd64`, `*/amd64` and `ANY_PLATFORM`; see `key_for`. None asks nothing."""
    tags: tuple[str, ...] = field(compare=False)
    inferred: bool = field(default=False, compare=False)
    """If so it refuses only nodes known to fail. Otherwise it admits only nodes known to fit."""

    @classmethod
    def of(
        cls, specs: Mapping[str, Spec | None], tags: Iterable[str] = (), inferred: bool = False
    ) -> "Requirement":
        offered = {tag for spec in specs.values() if spec for tag in spec.tags}
        asked = tuple(sorted(set(tags))) if offered else ()
        used = tuple(tag for tag in asked if tag in offered)
        # All the ways to choose no set are one requirement. What was asked is kept only to be quoted.
        key = _key(specs, ("",) if asked and not used else used, inferred)
        return cls(key, specs, used or asked, inferred)

    @classmethod
    def stored(
        cls, key: str, specs: Mapping[str, Spec | None], tags: Iterable[str], inferred: bool
    ) -> "Requirement | None":
        """None if the key is not theirs. Older records are keyed by all of a pod's tags, used or not."""
        written = tuple(tags)
        requirement = cls.of(specs, written, inferred)
        if key == requirement.key:
            return requirement
        return replace(requirement, key=key, tags=written) if key == _key(specs, written, inferred) else None

    def key_for(self, platform: str) -> str | None:
        """The key of `specs` that governs nodes of `platform`. None if the image is not built for it."""
        for key in (platform, f"*/{platform.partition('/')[2]}", ANY_PLATFORM):
            if key in self.specs:
                return key
        return None

    @cached_property
    def reads(self) -> Reads:
        """By the sets that count under its tags, on any platform."""
        return Reads.of(each for spec in self.specs.values() if spec for each in spec.chosen(self.tags))

    @cached_property
    def leniently(self) -> "Requirement":
        """The same rules, refusing only nodes known to fail."""
        return Requirement.of(self.specs, self.tags, inferred=True)

    def judges_undescribed(self, key: str) -> bool:
        """Whether the rules of `specs[key]` are tried on a node that has no NodeFeature."""
        return self.inferred or key in self._reading_labels

    @cached_property
    def needs_nfd(self) -> bool:
        """Whether, on some platform, it takes a NodeFeature to meet it."""
        enough = FROM_LABELS | {MATCHED}
        return not self.inferred and not all(
            key in self._reading_labels
            and any(Reads.of([each]).features <= enough for each in spec.chosen(self.tags))
            for key, spec in self.specs.items()
            if spec
        )

    @cached_property
    def _reading_labels(self) -> frozenset[str]:
        if self.reads.features.isdisjoint(FROM_LABELS):
            return frozenset()
        return frozenset(
            key
            for key, spec in self.specs.items()
            if spec and not Reads.of(spec.chosen(self.tags)).features.isdisjoint(FROM_LABELS)
        )


def _key(specs: Mapping[str, Spec | None], tags: tuple[str, ...], inferred: bool) -> str:
    content = sorted((platform, spec.digest if spec else "") for platform, spec in specs.items())
    parts = [content, tags, "inferred"] if inferred else [content, tags]
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]
