"""Whether x86-64 code was compiled for AVX throughout, or only chooses it at run time.

With AVX enabled, a compiler stops emitting legacy SSE. Code that checks the CPU first keeps much of it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Final

from compatgate.image.cpu_levels import CpuLevel
from compatgate.inspect.native.x86 import (
    SSE_KINDS,
    VEX_KINDS,
    Kind,
    instructions,
    kinds_in,
    skip_instructions,
)

_SHARE: Final = 0.9
_FEWEST: Final = 20
_FEWEST_WITH_A_CHECK: Final = 100
"""A small program that asks what the CPU has may keep all its few vector routines behind that check."""
_V3_SHARE: Final = 0.1
_ROUNDS: Final = 16
_OUT_OF_STEP: Final = 4
"""A decoder that starts within an instruction is in step again after about so many."""
_COMMON_VEX: Final = re.compile(rb"\xc5[\xf8-\xff][\x10\x11\x28\x29\x57-\x59\x6e\x6f\x77\x7e\x7f\xd6\xef]")
_V3: Final = frozenset({Kind.AVX2, Kind.FMA, Kind.BMI2, Kind.MOVBE, Kind.F16C})


@dataclass(frozen=True, slots=True)
class VexCount:
    """How many of a file's sampled functions use each kind of vector instruction."""

    vex: int = 0
    legacy: int = 0
    """The functions with SSE and no VEX."""
    v3: int = 0
    decoded: int = 0
    """The bytes that were decoded."""
    checks_cpu: bool = False

    @property
    def level(self) -> CpuLevel | None:
        vector = self.vex + self.legacy
        fewest = _FEWEST_WITH_A_CHECK if self.checks_cpu else _FEWEST
        if self.vex < fewest or self.vex < _SHARE * vector:
            return None
        return CpuLevel.V3 if self.v3 >= _V3_SHARE * vector else CpuLevel.AVX

    @property
    def is_mostly_avx(self) -> bool:
        """Whether AVX prevails. That alone is no need, since a library may hold a routine for each CPU."""
        return self.vex >= _FEWEST_WITH_A_CHECK and self.vex > self.legacy

    def __str__(self) -> str:
        text = f"{self.vex:,} of {self.vex + self.legacy:,} sampled pieces of vector code use AVX"
        if self.level is CpuLevel.V3:
            text += f", and {self.v3:,} use AVX2, FMA, BMI2, MOVBE or F16C"
        return text


def may_hold_avx(code: bytes) -> bool:
    """Whether code has enough of AVX's commonest moves and sums to be worth decoding. Most files do not."""
    enough = _FEWEST // 2 + 1
    matches = list(islice(_COMMON_VEX.finditer(code), enough))
    return len(matches) == enough


def count_vex(samples: Sequence[bytes], whole_functions: bool) -> VexCount:
    """Count the samples that use each kind of vector instruction, stopping once SSE clearly prevails."""
    vex = legacy = v3 = decoded = 0
    checks_cpu = False
    for turn in range(_ROUNDS):
        for sample in samples[turn::_ROUNDS]:
            in_step = sample if whole_functions else skip_instructions(sample, _OUT_OF_STEP)
            kinds = set(kinds_in(in_step))
            decoded += len(sample)
            if kinds & VEX_KINDS:
                vex += 1
            elif kinds & SSE_KINDS:
                legacy += 1
            if kinds & _V3 and (kinds & VEX_KINDS or kinds & SSE_KINDS):
                v3 += 1
            if Kind.CPUID in kinds:
                checks_cpu = True
        # Each turn spans the whole file, so more of them would not lift so low a share to the threshold.
        if legacy >= max(_FEWEST, vex):
            break
    return VexCount(vex, legacy, v3, decoded, checks_cpu)


def opens_with_avx(function: bytes) -> bool:
    """Whether a function uses AVX before any branch or call, so that nothing can have checked the CPU."""
    for instruction in instructions(function):
        if instruction.kind in (Kind.CALL, Kind.JUMP, Kind.BRANCH):
            break
        if instruction.kind in VEX_KINDS:
            return True
    return False
