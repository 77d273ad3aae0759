"""What follows from the things that a node publishes."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Final

# In the names of NFD's cpuid library. Each level also needs those before it.
X86_64_LEVELS: Final = {
    "X86_64_V1": frozenset({"CMOV", "SSE", "SSE2"}),
    "X86_64_V2": frozenset({"CX16", "LAHF", "POPCNT", "SSE3", "SSSE3", "SSE4", "SSE42"}),
    "X86_64_V3": frozenset({"AVX", "AVX2", "BMI1", "BMI2", "F16C", "FMA3", "LZCNT", "MOVBE"}),
    "X86_64_V4": frozenset({"AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"}),
}

NVIDIA_PREFIX: Final = "nvidia.com/"
# GPU Feature Discovery's spellings of each version, the newest first: a label for each of its parts.
_NVIDIA: Final = {
    attribute: [[NVIDIA_PREFIX + key for key in spelling] for spelling in spellings]
    for attribute, spellings in {
        "driver": [
            ["cuda.driver-version.full"],
            ["cuda.driver-version.major", "cuda.driver-version.minor", "cuda.driver-version.revision"],
            ["cuda.driver.major", "cuda.driver.minor", "cuda.driver.rev"],
        ],
        "cuda": [
            ["cuda.runtime-version.full"],
            ["cuda.runtime-version.major", "cuda.runtime-version.minor"],
            ["cuda.runtime.major", "cuda.runtime.minor"],
        ],
        "compute": [["gpu.compute.major", "gpu.compute.minor"]],
    }.items()
}
_VERSION: Final = re.compile(r"[0-9]+(?:\.[0-9]+)+")
_KERNEL_PARTS: Final = ("major", "minor", "revision")
_KERNEL: Final = re.compile(r"([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?")


def x86_64_levels(flags: Set[str]) -> Iterator[str]:
    """NFD publishes these itself from 0.19, and then its word stands."""
    if flags.isdisjoint(X86_64_LEVELS):
        for level, needed in X86_64_LEVELS.items():
            if not needed <= flags:
                return
            yield level


def kernel_parts(release: str) -> dict[str, str]:
    """NFD leaves these out when it cannot parse the release, as on Debian 13, Azure Linux and WSL."""
    found = _KERNEL.match(release)
    return dict(zip(_KERNEL_PARTS, found.groups("0"), strict=True)) if found else {}


def nvidia_versions(*sources: Mapping[str, str]) -> dict[str, str]:
    """Each version comes whole from the first set of labels that has it."""
    found: dict[str, str] = {}
    for labels in filter(None, sources):
        for attribute, spellings in _NVIDIA.items():
            for keys in spellings:
                if attribute not in found and keys[0] in labels:
                    # A driver such as 455.06 has no third part.
                    version = ".".join([labels.get(key, "") for key in keys]).rstrip(".")
                    if _VERSION.fullmatch(version):
                        found[attribute] = version
    return found
