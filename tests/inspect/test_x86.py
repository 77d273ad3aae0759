"""Each instruction's kind is that of the CPU feature which Intel's or AMD's manual gives it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from compatgate.inspect.native.x86 import Instruction, Kind, instructions, kinds_in, skip_instructions

KINDS = {
    "addps xmm0, xmm1": ("0f58c1", Kind.SSE),
    "cvttsd2si eax, [rax]": ("f20f2c00", Kind.SSE),
    "pextrw eax, xmm0, 1": ("660fc5c001", Kind.SSE),
    "pshufb xmm0, xmm1": ("660f3800c1", Kind.SSE),
    "pextrw [rax], xmm0, 1": ("660f3a150001", Kind.SSE4),
    "pminsd xmm0, xmm1": ("660f3839c1", Kind.SSE4),
    "pcmpistri xmm0, xmm1, 1": ("660f3a63c101", Kind.SSE4),
    "aesenc xmm0, xmm1": ("660f38dcc1", Kind.SSE_CRYPTO),
    "pclmulqdq xmm0, xmm1, 0": ("660f3a44c100", Kind.SSE_CRYPTO),
    "vzeroupper": ("c5f877", Kind.AVX),
    "vaddps ymm0, ymm0, ymm1": ("c5fc58c1", Kind.AVX),
    "vmovups xmm0, fs:[rax]": ("64c5f81000", Kind.AVX),
    "vpaddd xmm0, xmm0, xmm1": ("c5f9fec1", Kind.AVX),
    "vptest ymm0, ymm1": ("c4e27d17c1", Kind.AVX),
    "vpermilps ymm0, ymm1, 1": ("c4e37d04c101", Kind.AVX),
    "vperm2f128 ymm0, ymm0, ymm1, 1": ("c4e37d06c101", Kind.AVX),
    "vbroadcastss ymm0, [rax]": ("c4e27d1800", Kind.AVX),
    "vbroadcastss ymm0, xmm1": ("c4e27d18c1", Kind.AVX2),
    "vpaddd ymm0, ymm0, ymm1": ("c5fdfec1", Kind.AVX2),
    "vpbroadcastq xmm0, xmm1": ("c4e27959c1", Kind.AVX2),
    "vinserti128 ymm0, ymm0, xmm1, 1": ("c4e37d38c101", Kind.AVX2),
    "vfmadd231sd xmm0, xmm0, xmm1": ("c4e2f9b9c1", Kind.FMA),
    "vcvtph2ps ymm0, xmm1": ("c4e27d13c1", Kind.F16C),
    "vfmaddps of FMA4": ("c4e37968c120", Kind.OTHER_VEX),
    "vaesenc ymm0, ymm0, ymm1": ("c4e27ddcc1", Kind.OTHER_VEX),
    "vpaddd ymm0 {k1}, ymm0, ymm1": ("62f17d29fec1", Kind.OTHER_VEX),
    "kmovw k1, eax": ("c5f892c8", Kind.OTHER_VEX),
    "vprotd xmm0, xmm1, 1": ("8fe878c2c101", Kind.XOP),
    "andn eax, eax, ecx": ("c4e278f2c1", Kind.BMI1),
    "shlx eax, ecx, eax": ("c4e279f7c1", Kind.BMI2),
    "movbe eax, [rax]": ("0f38f000", Kind.MOVBE),
    "cpuid": ("0fa2", Kind.CPUID),
    "call rax": ("ffd0", Kind.CALL),
    "syscall": ("0f05", Kind.CALL),
    "notrack jmp rax": ("3effe0", Kind.JUMP),
    "bnd jmp [rip]": ("f2ff2500000000", Kind.JUMP),
    "je": ("7400", Kind.BRANCH),
    "rep ret": ("f3c3", Kind.BRANCH),
    "int3": ("cc", Kind.BRANCH),
    "ud2": ("0f0b", Kind.BRANCH),
    "endbr64": ("f30f1efa", Kind.OTHER),
    "pop [rax]": ("8f00", Kind.OTHER),
    "paddd mm0, mm1": ("0ffec1", Kind.OTHER),
    "crc32 eax, ecx": ("f20f38f1c1", Kind.OTHER),
    "cmpxchg16b [rax]": ("480fc708", Kind.OTHER),
}
INVALID = "06"


@pytest.mark.parametrize(("code", "kind"), KINDS.values(), ids=KINDS)
def test_an_instruction_has_the_kind_of_its_extension(code, kind):
    assert kinds_in(bytes.fromhex(code)) == [kind]


def test_decoding_ends_at_the_first_invalid_instruction():
    code = bytes.fromhex(f"0fa2 {INVALID} c5f877")

    assert kinds_in(code) == [Kind.CPUID]
    assert list(instructions(code)) == [Instruction(0, Kind.CPUID, None)]


def test_an_invalid_byte_is_skipped_like_an_instruction():
    assert skip_instructions(bytes.fromhex(f"0fa2 {INVALID} c5f877"), 2) == bytes.fromhex("c5f877")
    assert skip_instructions(bytes.fromhex("0fa2"), 4) == b""


def test_only_a_direct_call_or_jump_has_a_target():
    code = bytes.fromhex("e810000000 ebf9 ff1500000000 7402")

    assert list(instructions(code, 0x1000)) == [
        Instruction(0x1000, Kind.CALL, 0x1015),
        Instruction(0x1005, Kind.JUMP, 0x1000),
        Instruction(0x1007, Kind.CALL, None),
        Instruction(0x100D, Kind.BRANCH, None),
    ]


def test_threads_may_decode_at_once():
    code = bytes.fromhex("".join(code for code, _ in KINDS.values()))
    expected = [kind for _, kind in KINDS.values()]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kinds_in, [code] * 200)) == [expected] * 200


def test_any_bytes_decode_alike_all_at_once_and_step_by_step():
    chance = random.Random(1)
    for _ in range(2000):
        code = chance.randbytes(chance.randrange(200))
        address = chance.choice([0, 0x401000, 2**64 - 4])
        assert [instruction.kind for instruction in instructions(code, address)] == kinds_in(code)
