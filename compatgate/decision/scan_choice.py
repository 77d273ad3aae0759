"""Which images' binaries are worth reading, and what a read shows of an image's platform."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from typing import Final

from compatgate.decision.source_choice import ImageSources
from compatgate.fleet.stakes import ScanStakes
from compatgate.image.answers import Detail, ImageFacts
from compatgate.image.cpu_levels import CpuLevel
from compatgate.image.launch import Launch
from compatgate.image.scans import BinaryScan
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.placement.platforms import by_platform
from compatgate.placement.view import PodView

Scans = Mapping[Launch, BinaryScan]

_OTHER_PLATFORM: Final = {"linux/amd64": "linux/arm64", "linux/arm64": "linux/amd64"}
_BASE_LEVELS: Final = {"linux/amd64": CpuLevel.X86_64, "linux/arm64": CpuLevel.ARM64}


def launches_to_scan(
    pod: PodView,
    chosen: ImageSources,
    facts: ImageFacts,
    stakes: ScanStakes,
    node_platforms: Callable[[], Set[str]],
) -> list[Launch]:
    """Return each way in which the pod starts the image, if a read of it could change where the pod goes."""
    if Detail.BINARIES not in chosen.reads or not facts.digest or not facts.builds:
        return []
    containers = [container for container in chosen.containers if not container.is_volume]
    if not stakes.cpu and not _stopped_by_its_config(pod, facts, stakes, node_platforms):
        containers = [each for each in containers if stakes.gpu and each.gpu_environment is not None]
    return list(dict.fromkeys(container.launch for container in containers))


def leaves_a_gap(scan: BinaryScan, facts: ImageFacts, stakes: ScanStakes) -> bool:
    """Whether a scan failed for a build that some node would run. A mirror may lack the others."""
    if not scan.failure:
        return False
    runnable = facts.builds.keys() & _BASE_LEVELS.keys() & (stakes.platforms or facts.builds.keys())
    return not runnable or not runnable <= scan.needs.keys()


def other_platform(facts: ImageFacts) -> str:
    """Return the platform that a read may show the image to be for instead, or "" if there is none."""
    return _OTHER_PLATFORM.get(_lone_platform(facts) or "", "")


def as_built(facts: ImageFacts, scans: Scans) -> tuple[ImageFacts, Scans]:
    """Correct the platform of a lone build whose programs are all for the other architecture.

    Cross-builds often leave the builder's platform in the config. A runtime runs a lone build regardless.
    Until the image has been read, a pod with `nodeName` is judged by the config.
    """
    stated = _lone_platform(facts)
    if stated is None or not scans:
        return facts, scans
    actual = _OTHER_PLATFORM[stated]
    corrected = {}
    for launch, scan in scans.items():
        needs = scan.needs.get(ANY_PLATFORM, ())
        levels = {need.level for need in needs}
        if _BASE_LEVELS[actual] not in levels or _BASE_LEVELS[stated] in levels:
            return facts, scans
        others = tuple(need for need in needs if need.level != _BASE_LEVELS[actual])
        corrected[launch] = replace(scan, needs={ANY_PLATFORM: others})
    return replace(facts, builds={actual: facts.builds[stated]}), corrected


def _stopped_by_its_config(
    pod: PodView, facts: ImageFacts, stakes: ScanStakes, node_platforms: Callable[[], Set[str]]
) -> bool:
    """Whether a lone build's stated platform leaves the pod no node, or not its own, unlike the other."""
    stated = _lone_platform(facts)
    if stated is None:
        return False
    if _OTHER_PLATFORM[stated] in stakes.platforms and _OTHER_PLATFORM[stated] in node_platforms():
        return True

    def is_open(platform: str) -> bool:
        return platform in stakes.platforms and by_platform(pod.own, {platform}) is not None

    return not is_open(stated) and is_open(_OTHER_PLATFORM[stated])


def _lone_platform(facts: ImageFacts) -> str | None:
    """Return the platform that the config of an image with no index states, if binaries can refute it."""
    for platform, build in facts.builds.items():
        if build.digest == facts.digest and platform in _OTHER_PLATFORM:
            return platform
    return None
