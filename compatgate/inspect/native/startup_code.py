"""Whether a file's constructors, which run as it is loaded, reach AVX with no branch on the way.

Calls are followed and are taken to return, though one might end the program or start another in its
place. So this is evidence only in a file whose vector code is mostly AVX.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Final

from compatgate.image.cpu_levels import CpuLevel
from compatgate.inspect.elf import ElfFile
from compatgate.inspect.native.code_need import CodeNeed
from compatgate.inspect.native.x86 import Kind, instructions

_MOST_INSTRUCTIONS: Final = 20_000
_FUNCTION_BYTES: Final = 2048


def read(file: ElfFile) -> CodeNeed | None:
    """Return the need for AVX, or for AVX2 as well, that the constructors show."""
    kinds = set(islice(_sure_to_run(file), _MOST_INSTRUCTIONS))
    if Kind.AVX2 in kinds:
        return CodeNeed(CpuLevel.of({"AVX", "AVX2"}), "a constructor reaches AVX2 with no branch on the way")
    if Kind.AVX in kinds:
        return CodeNeed(CpuLevel.AVX, "a constructor reaches AVX with no branch on the way")
    return None


def _sure_to_run(file: ElfFile) -> Iterator[Kind]:
    """Yield the kinds of instruction in the constructors and what they call, each up to its first branch."""
    starts = file.constructor_addresses()
    seen = set()
    for start in starts:
        for instruction in instructions(file.code_at(start, _FUNCTION_BYTES), start):
            if instruction.address in seen:
                break
            seen.add(instruction.address)
            yield instruction.kind
            if instruction.target:
                starts.append(instruction.target)
            if instruction.kind in (Kind.JUMP, Kind.BRANCH):
                break
