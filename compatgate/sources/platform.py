"""The source Platform: an image runs only on the nodes that can pull a build of it."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Final

import orjson

from compatgate.image.answers import Build, Detail, Unpullable, is_wasm
from compatgate.matching.evaluate import judge
from compatgate.matching.facts import NODE_LABEL
from compatgate.matching.pull_rules import CRI_O_RULE, WINDOWS_RULE
from compatgate.matching.requirement import ANY_PLATFORM, Requirement
from compatgate.names import CRI_O_LABEL, WINDOWS_BUILD_LABEL, EventReason, SourceName
from compatgate.objects import Json
from compatgate.placement.nodes import Puller
from compatgate.sources.claims import Claim, Defect
from compatgate.sources.plugin import ImageContext, Source
from compatgate.spec.model import VERSION, Spec
from compatgate.spec.parse import parse_spec
from compatgate.text import plain

_STABLE_WINDOWS: Final = "10.0.20348"
"""Windows Server 2022. Its images, and later ones, also run on newer versions."""
_WHY_UNPULLABLE: Final = {
    Unpullable.MISSING: "the registry lacks its {} build",
    Unpullable.VARIANT: "its {} build is for a variant that runtimes do not pull",
}


def find(image: ImageContext) -> Iterator[Claim | Defect]:
    """Claim the image's platforms and, where some nodes of a platform cannot pull it, the others."""
    facts = image.facts
    if image.runtime_class and any(map(is_wasm, facts.builds)):
        return
    builds = {platform: build for platform, build in facts.builds.items() if not is_wasm(platform)}
    gaps = "; ".join(_WHY_UNPULLABLE[why].format(name) for name, why in sorted(facts.unpullable.items()))
    if not builds:
        if gaps:
            yield Defect(
                EventReason.NO_COMPATIBLE_NODES,
                f"No node can pull {image.name}: {plain(gaps, 400)}",
                "Push a plain build for the nodes' platform",
            )
        return

    platforms = sorted(builds)
    origin = ", ".join(platforms) + (f" ({gaps})" if gaps else "")
    yield Claim(SourceName.PLATFORM, origin, Requirement.of(dict.fromkeys(platforms)))
    # Such a claim gates the pod. Many images have Windows builds, so it is made only if a node fails it.
    for claim in _claims_within_platforms(builds, image.runtime_class):
        if image.pullers is None or _refuses_any(claim.requirement, image.pullers):
            yield claim


def _claims_within_platforms(builds: Mapping[str, Build], runtime_class: str) -> Iterator[Claim]:
    for platform, build in sorted(builds.items()):
        if build.is_fallback:
            yield _not_on_cri_o(platform)
        # A RuntimeClass may isolate the pod with Hyper-V, under which other versions run.
        if build.windows_versions and not runtime_class:
            yield _on_windows(platform, build.windows_versions)


@lru_cache(maxsize=16)
def _not_on_cri_o(platform: str) -> Claim:
    spec = _spec(CRI_O_RULE, CRI_O_LABEL, [])
    return _claim(f"{platform} by a 32-bit build", platform, spec)


@lru_cache(maxsize=256)
def _on_windows(platform: str, versions: tuple[str, ...]) -> Claim:
    allowed: list[Json] = []
    if exact := [version for version in versions if version < _STABLE_WINDOWS]:
        allowed.append({"op": "In", "value": exact})
    if stable := [version for version in versions if version >= _STABLE_WINDOWS]:
        allowed.append({"op": "Ge", "type": "version", "value": [min(stable)]})
    spec = _spec(WINDOWS_RULE, WINDOWS_BUILD_LABEL, allowed)
    return _claim(f"{platform} for {plain(', '.join(versions), 200)}", platform, spec)


def _spec(name: str, label: str, allowed: list[Json]) -> Spec:
    """Write a spec that a node meets if its label has one of the allowed values, or it has no such label."""
    branches = [
        {"matchFeatures": [{"feature": NODE_LABEL, "matchExpressions": {label: expression}}]}
        for expression in (*allowed, {"op": "DoesNotExist"})
    ]
    rules = [{"name": name, "matchAny": branches}]
    return parse_spec(orjson.dumps({"version": VERSION, "compatibilities": [{"rules": rules}]}))


def _claim(origin: str, platform: str, spec: Spec) -> Claim:
    requirement = Requirement.of({ANY_PLATFORM: None, platform: spec}, inferred=True)
    return Claim(SourceName.PLATFORM, origin, requirement)


@lru_cache(maxsize=256)
def _refuses_any(requirement: Requirement, pullers: frozenset[Puller]) -> bool:
    return not all(judge(requirement, each.platform, None, each.labels).compatible for each in pullers)


SOURCE = Source(find, reads=frozenset({Detail.PLATFORMS}))
