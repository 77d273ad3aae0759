"""From the start set to what it needs.

SSSE3, POPCNT and AVX-512 are not inferred from code, because programs that check the CPU first use them
widely. No arm64 extension but atomics is inferred from code either.

A need is false if a library, or all of a large program's vector code, uses AVX, SSE4 or atomics throughout
but is called only after a check of the CPU. It is also false if a program links jemalloc but never
allocates with it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from compatgate.image.cpu_levels import CpuLevel, CpuNeed, strongest
from compatgate.inspect import elf
from compatgate.inspect.contents import Binary
from compatgate.inspect.layers import Unpacked
from compatgate.inspect.native import known_builds
from compatgate.inspect.native.vex import VexCount
from compatgate.inspect.start import StartSet
from compatgate.inspect.tree import shown

X86_LEVELS: Final = {2: CpuLevel.V2, 3: CpuLevel.V3, 4: CpuLevel.V4}
_MACHINES: Final = {elf.X86_64: ("amd64", CpuLevel.X86_64), elf.AARCH64: ("arm64", CpuLevel.ARM64)}


def needs_at_start(image: Unpacked, started: StartSet) -> tuple[CpuNeed, ...]:
    """Return the CPU levels that the files loaded at start need, each with its evidence."""
    needs = [*_foreign(image.build.platform, started)]
    for path, binary in started.binaries.items():
        needs += needs_without_decoding(path, binary)
    for path, binary in started.binaries.items():
        # Decoding can show no more than this.
        if any(need.level.flags.issuperset(CpuLevel.V3.flags) for need in needs):
            break
        needs += needs_for_avx(path, binary, image.contents.vex_count(binary))
        if image.contents.starts_with_avx(binary):
            needs.append(
                CpuNeed(CpuLevel.AVX, shown(path), "a constructor uses AVX before any check of the CPU")
            )
    for path, binary in started.binaries.items():
        # Every CPU with AVX has SSE4.
        if any(need.level.includes(CpuLevel.SSE4) or need.level.includes(CpuLevel.AVX) for need in needs):
            break
        if finding := image.contents.sse4_finding(binary):
            needs.append(CpuNeed(finding.level, shown(path), finding.evidence))
    chained = [replace(need, chain=started.chains.get(need.file, "")) for need in needs]
    return strongest([*started.stated, *chained])


def needs_without_decoding(path: bytes, binary: Binary) -> Iterator[CpuNeed]:
    """Yield the needs that were read as the file streamed by, starting with those that it declares."""
    if level := X86_LEVELS.get(binary.isa_level):
        yield CpuNeed(level, shown(path), f"its ELF note declares {level}")
    if binary.go_level and (level := _go_level(binary.go_level)):
        yield CpuNeed(level, shown(path), f"it was built with {binary.go_level}")
    for finding in binary.findings:
        yield CpuNeed(finding.level, shown(path), finding.evidence)
    if known := known_builds.by_path(path):
        yield CpuNeed(known.level, shown(path), known.evidence)


def needs_for_avx(path: bytes, binary: Binary, count: VexCount) -> Iterator[CpuNeed]:
    """Yield the needs that rest on how much of a file's vector code uses AVX."""
    if count.level:
        yield CpuNeed(count.level, shown(path), str(count))
    if count.is_mostly_avx and (startup := binary.startup_need):
        yield CpuNeed(startup.level, shown(path), f"{count}, and {startup.evidence}")


def _go_level(setting: str) -> CpuLevel | None:
    name, _, value = setting.partition("=v")
    if name == "GOAMD64":
        return X86_LEVELS.get(int(value[0]))
    version, *options = value.split(",")
    return CpuLevel.ATOMICS if version != "8.0" or "lse" in options else None


def _foreign(platform: str, started: StartSet) -> list[CpuNeed]:
    """Return a need for each file's architecture, if any file is built for another than the image states."""
    stated = platform.partition("/")[2]
    built_for = {
        path: _MACHINES[binary.machine]
        for path, binary in started.binaries.items()
        if binary.machine in _MACHINES
    }
    if not stated or all(architecture == stated for architecture, _ in built_for.values()):
        return []
    return [
        CpuNeed(level, shown(path), f"it is built for {architecture}, and the image says {platform}")
        for path, (architecture, level) in built_for.items()
    ]
