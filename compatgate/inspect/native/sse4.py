"""Whether x86-64 code was compiled for SSE4 throughout, though the file does not declare that.

Code that checks the CPU first keeps SSE4 in dense routines that lie together. A compiler that may use it
anywhere also puts it, an instruction here and there, into ordinary functions all over the file.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Final

from compatgate.image.cpu_levels import CpuLevel
from compatgate.inspect.native.code_need import CodeNeed
from compatgate.inspect.native.x86 import VEX_KINDS, Kind, kinds_in

_FEWEST: Final = 20
_SHARE: Final = 0.01
_SLICES: Final = 32
_FEWEST_SLICES: Final = 10
_MOST_VECTOR: Final = 0.15
_OPCODES: Final = re.compile(
    rb"\x0f(?:\x38[\x10\x14\x15\x17\x20-\x25\x28-\x2b\x30-\x35\x37-\x41]|\x3a[\x08-\x0e\x14-\x17\x20-\x22\x40-\x42])"
)
_LATER: Final = VEX_KINDS | {Kind.BMI1, Kind.BMI2, Kind.XOP, Kind.SSE_CRYPTO}
"""These show that the function is chosen by the CPU, or else leave the file to `vex`."""


def may_need_sse4(functions: Sequence[bytes]) -> bool:
    """Whether enough functions hold the bytes of an SSE4 instruction to be worth decoding."""
    return _is_enough(_candidates(functions), len(functions))


def read(functions: Sequence[bytes]) -> CodeNeed | None:
    """Return the need for SSE4 that evenly spaced functions show. The rest of x86-64-v2 is not inferred."""
    ordinary = [index for index in _candidates(functions) if _is_ordinary_with_sse4(functions[index])]
    if not _is_enough(ordinary, len(functions)):
        return None
    evidence = f"{len(ordinary):,} of {len(functions):,} sampled functions use SSE4 amid ordinary code"
    return CodeNeed(CpuLevel.SSE4, evidence)


def _candidates(functions: Sequence[bytes]) -> list[int]:
    return [index for index, function in enumerate(functions) if _OPCODES.search(function)]


def _is_enough(indexes: list[int], total: int) -> bool:
    slices = {index * _SLICES // total for index in indexes}
    return len(indexes) >= max(_FEWEST, _SHARE * total) and len(slices) >= _FEWEST_SLICES


def _is_ordinary_with_sse4(function: bytes) -> bool:
    """Whether a function uses SSE4, though it calls others and has few vector instructions."""
    kinds = Counter(kinds_in(function))
    if not kinds[Kind.SSE4] or not kinds[Kind.CALL] or not _LATER.isdisjoint(kinds):
        return False
    return kinds[Kind.SSE4] + kinds[Kind.SSE] <= _MOST_VECTOR * kinds.total()
