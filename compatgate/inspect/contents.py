"""What is kept of a file as it streams by."""

import io
import re
import tempfile
from array import array
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import IO, Final, NamedTuple

from compatgate.inspect import elf
from compatgate.inspect.limits import MIB, Allowance, Unreadable
from compatgate.inspect.streams import CHUNK, Readable, exactly
from compatgate.inspect.tar import TarEntry
from compatgate.inspect.vex import VexCount, count_vex, may_hold_avx, opens_with_avx

_HEAD: Final = 256
"""As much of a `#!` line as the kernel reads."""
_IN_MEMORY: Final = 8 * MIB
_MAX_TEXT: Final = 64 << 10
_LOADER_SETTINGS: Final = re.compile(rb"(?:^|/)(?:ld\.so\.conf|ld-musl-[^/]{1,20}\.path$)")
_CONDA_LEVEL: Final = re.compile(rb'"_x86_64-microarch-level (?:>=|==?)?([2-4])')
_CONDA_DEPENDS: Final = re.compile(rb'"depends": ?\[([^\]]*)')


class _Spooled(NamedTuple):
    offset: int
    sizes: "array[int]"


@dataclass(frozen=True, slots=True, eq=False)
class Binary:
    machine: int
    wide: bool
    size: int
    executable: bool
    linkage: elf.Linkage
    isa_level: int
    go_level: str | None
    cuda_targets: frozenset[str]
    samples: _Spooled | None
    """None if there is no sign of AVX."""
    whole_functions: bool
    constructors: _Spooled | None


@dataclass(frozen=True, slots=True)
class Script:
    line: bytes
    """What follows `#!`."""


@dataclass(frozen=True, slots=True)
class LoaderSettings:
    text: bytes


@dataclass(frozen=True, slots=True)
class CondaPackage:
    level: int


@dataclass(frozen=True, slots=True)
class BadBinary:
    """It matters only if it would be loaded: images carry broken ELF files as test data."""

    fault: str


Content = Binary | Script | LoaderSettings | CondaPackage | BadBinary


def skip(stream: Readable, size: int) -> None:
    while size:
        size -= len(exactly(stream, min(size, CHUNK)))


class Sieve:
    """Which files will start is known only after the last layer, so samples of code wait on disk.

    Its two files have no name, and go when `stack` closes or the process ends.
    """

    def __init__(self, allowance: Allowance, stack: ExitStack) -> None:
        self._allowance = allowance
        self._room = allowance.limits.disk // 2
        self._large = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._samples = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    def take(self, entry: TarEntry, stream: Readable) -> Content | None:
        """Consumes the entry's bytes."""
        is_conda = entry.path.endswith(b".json") and b"conda-meta/" in entry.path
        is_settings = b"ld" in entry.path and _LOADER_SETTINGS.search(entry.path) is not None
        head = exactly(stream, min(entry.size, _MAX_TEXT if is_conda or is_settings else _HEAD))
        if head.startswith(elf.MAGIC) and entry.size <= self._room:
            return self._binary(entry, head, stream)
        skip(stream, entry.size - len(head))
        if head.startswith(elf.MAGIC):
            return BadBinary(f"it is larger than the limit of {self._room // MIB:,} MiB")
        if head.startswith(b"#!") and entry.executable:
            self._allowance.remember(_HEAD)
            return Script(head[2:_HEAD].partition(b"\n")[0])
        if is_settings:
            self._allowance.remember(len(head))
            return LoaderSettings(head)
        # The package that stands for the level tells only of the machine that installed it.
        if is_conda and b"microarch-level" not in entry.path and (depends := _CONDA_DEPENDS.search(head)):
            level = _CONDA_LEVEL.search(depends[1])
            return CondaPackage(int(level[1])) if level else None
        return None

    def vex_count(self, binary: Binary) -> VexCount:
        return count_vex(self._pieces(binary.samples), binary.whole_functions)

    def starts_with_avx(self, binary: Binary) -> bool:
        return any(map(opens_with_avx, self._pieces(binary.constructors)))

    def _pieces(self, spooled: _Spooled | None) -> list[bytes]:
        if spooled is None:
            return []
        self._samples.seek(spooled.offset)
        code = self._samples.read(sum(spooled.sizes))
        return [code[start:end] for start, end in pairwise(accumulate(spooled.sizes, initial=0))]

    def _binary(self, entry: TarEntry, head: bytes, stream: Readable) -> Binary | BadBinary:
        file: IO[bytes] = io.BytesIO() if entry.size <= _IN_MEMORY else self._large
        file.seek(0)
        file.write(head)
        for done in range(len(head), entry.size, CHUNK):
            file.write(exactly(stream, min(entry.size - done, CHUNK)))
        try:
            parsed = elf.ElfFile(file, entry.size)
            is_x86 = parsed.machine == elf.X86_64 and parsed.wide
            linkage, go_level, targets = parsed.linkage(), parsed.go_level(), parsed.cuda_targets()
            isa_level = parsed.isa_level() if is_x86 else 0
            # Go's compiler keeps to SSE at any level, and its unwind table lists only the C code linked in.
            pieces, whole_functions = parsed.code_samples() if is_x86 and go_level is None else ([], False)
            openings = [piece for piece in parsed.constructors() if b"\xc5" in piece] if is_x86 else []
        except Unreadable as fault:
            return BadBinary(str(fault))
        names = (
            linkage.interpreter,
            linkage.soname,
            linkage.rpath,
            linkage.runpath,
            *linkage.needed,
            *targets,
        )
        self._allowance.remember(sum(len(name) + 100 for name in names))
        return Binary(
            parsed.machine,
            parsed.wide,
            entry.size,
            entry.executable,
            linkage,
            isa_level,
            go_level,
            targets,
            self._keep(pieces) if may_hold_avx(b"".join(pieces)) else None,
            whole_functions,
            self._keep(openings) if openings else None,
        )

    def _keep(self, pieces: list[bytes]) -> _Spooled:
        code = b"".join(pieces)
        offset = self._samples.seek(0, io.SEEK_END)
        if offset + len(code) > self._room:
            raise Unreadable(
                f"its samples of code need more than the limit of {self._room // MIB:,} MiB of disk"
            )
        self._samples.write(code)
        self._allowance.remember(2 * len(pieces))
        return _Spooled(offset, array("H", map(len, pieces)))
