"""Whether reading an image's binaries could change where its pods go. A read downloads the whole image."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple, Self

from compatgate.fleet.fleet import FleetView
from compatgate.image.cpu_levels import CpuLevel
from compatgate.matching.facts import NodeFacts

_HIGHEST_LEVELS: Final = {"linux/amd64": CpuLevel.V4, "linux/arm64": CpuLevel.ATOMICS}
_LARGE_PAGES: Final = CpuLevel.for_pages(4096).refused_pages

RARE_FLAGS: Final = {
    "linux/amd64": frozenset({"AESNI", "CLMUL", "ADX", "SHA"}),
    "linux/arm64": frozenset(
        {"AES", "PMULL", "CRC32", "SHA1", "SHA2", "SHA3", "SHA512", "SVE", "SVE2", "DCPOP"}
    ),
}
"""What a read finds only in a build for one particular CPU. Few CPUs have them all, so these count only where
nodes differ in them."""


class MachineKind(NamedTuple):
    """A node, as far as any read can tell nodes apart."""

    platform: str
    described: bool
    has_gpu: bool
    falls_short: bool
    """Whether it is known to lack part of its architecture's highest level, or to have large pages."""
    rare_flags: frozenset[str] | None
    """None if its flags are not known."""

    @classmethod
    def of(cls, facts: NodeFacts) -> Self:
        cpu = facts.elements("cpu.cpuid")
        flags = None if cpu is None else cpu.flags
        falls_short = facts.platform == "linux/arm64" and _has_large_pages(facts)
        if flags is not None and not facts.platform:
            # A file of features need not say which architecture's level to hold them against.
            falls_short = True
        rare_flags = None
        if flags is not None and facts.platform in _HIGHEST_LEVELS:
            falls_short = falls_short or not _HIGHEST_LEVELS[facts.platform].flags.issubset(flags)
            rare_flags = RARE_FLAGS[facts.platform].intersection(flags)
        return cls(facts.platform, facts.features is not None, facts.gpu is not None, falls_short, rare_flags)


@dataclass(frozen=True, slots=True)
class ScanStakes:
    """What a read could find that would keep a pod off some node. By default, anything."""

    cpu: bool = True
    """A need of the CPU, of the size of pages, or of the other architecture."""
    gpu: bool = True
    """A need of the GPU, in a container that is given one."""
    platforms: frozenset[str] = frozenset()
    """The platforms that nodes have."""

    @classmethod
    def among(cls, kinds: Iterable[MachineKind], autoscaled: bool = False) -> Self:
        """Return the stakes in a cluster of these machines.

        A node that NFD has yet to describe counts for nothing, or every new node would set off the reads.
        An autoscaler may buy a lesser machine than any so far, and its pods are admitted before it exists.
        """
        distinct = set(kinds)
        judged = [kind for kind in distinct if kind.rare_flags is not None]
        alike = len({(kind.platform, kind.rare_flags) for kind in judged}) <= 1
        may_get_lesser = autoscaled and bool(judged)
        return cls(
            cpu=may_get_lesser or not alike or any(kind.falls_short for kind in distinct),
            gpu=any(kind.described or kind.has_gpu for kind in distinct),
            platforms=frozenset(kind.platform for kind in distinct if kind.platform),
        )


def remembered_kinds(fleet: FleetView, autoscaled: bool) -> Iterator[MachineKind]:
    """Yield the machines of the pools that are empty now, and that an autoscaler may fill again."""
    for record in fleet.pools.empty(fleet.clock()):
        if autoscaled or record.pool.label in fleet.pools.labels:
            for sample in record.samples:
                yield MachineKind.of(sample.facts())


def stakes_in(fleet: FleetView, autoscaled: bool) -> ScanStakes:
    present = (MachineKind.of(fleet.facts(name)) for name in fleet.nodes)
    return ScanStakes.among([*present, *remembered_kinds(fleet, autoscaled)], autoscaled)


def _has_large_pages(facts: NodeFacts) -> bool:
    config = facts.elements("kernel.config")
    options = (config and config.attributes) or {}
    return any(option in options for option in _LARGE_PAGES)
