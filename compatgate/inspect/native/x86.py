"""Decodes x86-64 code, and sorts its instructions into the kinds that the readers tell apart.

Capstone gives each instruction's length, name and operands. Its groups of instructions are not used: they
are incomplete, and asking for them makes decoding several times slower.
"""

import re
import threading
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import cache
from typing import Final, NamedTuple

from capstone import CS_ARCH_X86, CS_ERR_MEM, CS_MODE_64, Cs, CsError


class Kind(IntEnum):
    SSE = auto()
    """Works on vector registers in the encoding that came before AVX, and is neither SSE4 nor crypto."""
    SSE4 = auto()
    SSE_CRYPTO = auto()
    AVX = auto()
    AVX2 = auto()
    FMA = auto()
    F16C = auto()
    OTHER_VEX = auto()
    """Vector code of any other extension in AVX's encodings, such as AVX-512."""
    XOP = auto()
    BMI1 = auto()
    BMI2 = auto()
    MOVBE = auto()
    CPUID = auto()
    CALL = auto()
    JUMP = auto()
    BRANCH = auto()
    """Anything else after which the next instruction may not run: a conditional jump, a return or a trap."""
    OTHER = auto()


SSE_KINDS: Final = frozenset({Kind.SSE, Kind.SSE4, Kind.SSE_CRYPTO})
VEX_KINDS: Final = frozenset({Kind.AVX, Kind.AVX2, Kind.FMA, Kind.F16C, Kind.OTHER_VEX})


class Instruction(NamedTuple):
    address: int
    kind: Kind
    target: int | None
    """Where a call or a jump leads, unless it goes through a pointer."""


_BATCH: Final = 8
_LONGEST_INSTRUCTION: Final = 15
_ADDRESS_PREFIXES: Final = frozenset(b"\x26\x2e\x36\x3e\x64\x65\x67")
_VEX_PREFIXES: Final = frozenset(b"\xc4\xc5")
_EVEX_PREFIX: Final = 0x62
_XOP_PREFIX: Final = 0x8F
_XMM_REGISTER: Final = re.compile(r"xmm[0-9]")
_NUMBER: Final = re.compile(r"0x[0-9a-f]+|[0-9]")

_SCALAR_NAMES: Final = {
    Kind.CALL: re.compile(r"l?call|syscall|sysenter"),
    Kind.JUMP: re.compile(r"l?jmp"),
    Kind.BRANCH: re.compile(r"j.+|loop.*|i?ret.*|sysret.*|sysexit.*|int[13]?|ud[012]|xbegin"),
    Kind.CPUID: re.compile(r"cpuid"),
    Kind.MOVBE: re.compile(r"movbe"),
    # These name no vector register when they read from memory.
    Kind.SSE: re.compile(r"cvtt?(s[sd]2si|p[sd]2pi)"),
}
_SSE_NAMES: Final = {
    Kind.SSE4: re.compile(
        r"p?blend.+|dpp[sd]|extractps|insertps|movntdqa|mpsadbw|packusdw|pcmp(eqq|gtq|[ei]str[im])"
        r"|p(extr|insr)[bdq]|phminposuw|p(max|min)(sb|sd|ud|uw)|pmov[sz]x.+|pmul(dq|ld)|ptest|round.+"
    ),
    Kind.SSE_CRYPTO: re.compile(r"aes.+|pclmul.+|sha.+"),
}
_VEX_NAMES: Final = {
    Kind.BMI1: re.compile(r"andn|bextr|blsi|blsmsk|blsr"),
    Kind.BMI2: re.compile(r"bzhi|mulx|pdep|pext|rorx|sarx|shlx|shrx"),
    Kind.FMA: re.compile(r"vf.+(132|213|231)[ps][sd]"),
    Kind.F16C: re.compile(r"vcvtph2ps|vcvtps2ph"),
    Kind.AVX2: re.compile(
        r"v(broadcast|extract|insert|perm2)i128|vp?gather.+|vpblendd|vpbroadcast.|vperm(d|q|ps|pd)"
        r"|vpmaskmov.|vps(ll|rl|ra)v."
    ),
    Kind.OTHER_VEX: re.compile(r"k.+|vfn?m(add|sub).+|vpermil2p."),
}
_WIDE_VEX_NAMES: Final = {
    Kind.OTHER_VEX: re.compile(r"vaes.+|vpclmul.+"),
    Kind.AVX: re.compile(r"vperm2f128|vpermilp.|vptest"),
    # AVX has these instructions on integers only for 128 bits.
    Kind.AVX2: re.compile(r"vp.+|vmovntdqa|vmpsadbw"),
}

_DECODER: Final = Cs(CS_ARCH_X86, CS_MODE_64)
_DECODER_LOCK: Final = threading.Lock()


def kinds_in(code: bytes) -> list[Kind]:
    """Return the kind of each instruction, up to the first that cannot be decoded."""
    return [_kind_at(code, offset, name, operands) for offset, _, name, operands in _decode(code, 0)]


def skip_instructions(code: bytes, count: int) -> bytes:
    """Return the code after its first instructions. A byte that cannot be decoded counts as one."""
    for _ in range(count):
        size = 1
        if first := _decode(code[:_LONGEST_INSTRUCTION], 0, 1):
            _, size, _, _ = first[0]
        code = code[size:]
    return code


def instructions(code: bytes, address: int = 0) -> Iterator[Instruction]:
    """Yield the instructions up to the first that cannot be decoded. Little is decoded ahead of need."""
    offset = 0
    while batch := _decode(code[offset : offset + _BATCH * _LONGEST_INSTRUCTION], address + offset, _BATCH):
        for start, size, name, operands in batch:
            kind = _kind_at(code, offset, name, operands)
            has_target = kind in (Kind.CALL, Kind.JUMP) and _NUMBER.fullmatch(operands)
            yield Instruction(start, kind, int(operands, 0) if has_target else None)
            offset += size


def _decode(code: bytes, address: int, most: int = 0) -> list[tuple[int, int, str, str]]:
    """Return each instruction's address, size, name and operands."""
    try:
        with _DECODER_LOCK:
            return list(_DECODER.disasm_lite(code, address, most))
    except CsError as error:
        if error.errno == CS_ERR_MEM:
            raise MemoryError from error
        raise


def _kind_at(code: bytes, offset: int, name: str, operands: str) -> Kind:
    while code[offset] in _ADDRESS_PREFIXES:
        offset += 1
    first_byte = code[offset]
    if first_byte in _VEX_PREFIXES:
        return _vex_kind(name, is_wide="ymm" in operands, uses_memory="[" in operands)
    if first_byte == _EVEX_PREFIX:
        return Kind.OTHER_VEX
    if first_byte == _XOP_PREFIX and name != "pop":
        return Kind.XOP
    if "xmm" in operands and _XMM_REGISTER.search(operands):
        return _sse_kind(name, uses_memory="[" in operands)
    return _scalar_kind(name)


@cache
def _vex_kind(name: str, is_wide: bool, uses_memory: bool) -> Kind:
    if name in ("vbroadcastss", "vbroadcastsd"):
        return Kind.AVX if uses_memory else Kind.AVX2
    if kind := _look_up(name, _VEX_NAMES):
        return kind
    if is_wide and (kind := _look_up(name, _WIDE_VEX_NAMES)):
        return kind
    return Kind.AVX


@cache
def _sse_kind(name: str, uses_memory: bool) -> Kind:
    if name == "pextrw" and uses_memory:
        return Kind.SSE4
    return _look_up(name, _SSE_NAMES) or Kind.SSE


@cache
def _scalar_kind(name: str) -> Kind:
    return _look_up(name, _SCALAR_NAMES) or Kind.OTHER


def _look_up(name: str, table: dict[Kind, re.Pattern[str]]) -> Kind | None:
    """Return the first kind whose pattern matches a name, without prefixes such as `notrack` or `rep`."""
    bare_name = name.split()[-1]
    for kind, names in table.items():
        if names.fullmatch(bare_name):
            return kind
    return None
