"""What an ELF file says of itself. Every offset and size in it may be a lie."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Final, NamedTuple

from compatgate.inspect.limits import MAX_PATH, MIB, Unreadable

MAGIC: Final = b"\x7fELF"
X86_64: Final = 62
AARCH64: Final = 183

_LOAD, _DYNAMIC, _INTERP, _NOTE = 1, 2, 3, 4
_EH_FRAME, _GNU_PROPERTY = 0x6474E550, 0x6474E553
_EXECUTE, _WRITE = 1, 2
_NEEDED, _STRTAB, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_NOBITS: Final = 8
_PROPERTY_NOTE: Final = 5
_ISA_NEEDED: Final = 0xC0008002
_GO_MAGIC: Final = b"\xff Go buildinf:"
_GO_LEVEL: Final = re.compile(rb"\nbuild\t(GO(?:AMD64|ARM64)=v[0-9][0-9a-z.,]{0,30})\n")
_FATBIN_MAGIC: Final = 0xBA55ED50
_SEARCH_TABLE: Final = b"\x01\x1b\x03\x3b"
"""The version and encodings of `.eh_frame_hdr` that every linker writes."""

_MAX_SEGMENTS: Final = 256
_MAX_TABLE: Final = 64 << 10
_MAX_NEEDED: Final = 512
_MAX_FATBINS: Final = 50_000
_SAMPLES: Final = 2000
_FUNCTION_BYTES: Final = 2048
_WINDOW_BYTES: Final = 256
_OPENING_BYTES: Final = 128


class _Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


@dataclass(frozen=True, slots=True)
class Linkage:
    interpreter: bytes = b""
    soname: bytes = b""
    needed: tuple[bytes, ...] = ()
    rpath: bytes = b""
    runpath: bytes = b""


class ElfFile:
    """Any method may raise `Unreadable`."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._size = size
        identity = self._read(0, 16, "header")
        if identity[4] not in (1, 2) or identity[5] not in (1, 2):
            raise Unreadable("its header names no known word size or byte order")
        self.wide = identity[4] == 2
        self._order = "<" if identity[5] == 1 else ">"
        header = self._unpack("2xH4x8xQQ6xHHHHH" if self.wide else "2xH4x4xII6xHHHHH", 16, "header")
        self.machine, segments_at, self._sections_at, segment_size, count, *self._section_table = header
        if count > _MAX_SEGMENTS:
            raise Unreadable(f"it claims {count:,} segments")
        layout = "IIQQ8xQ8xQ" if self.wide else "III4xI4xII"
        rows = self._table(layout, segments_at, segment_size, count, "program headers")
        order = (0, 1, 2, 3, 4, 5) if self.wide else (0, 4, 1, 2, 3, 5)
        self._segments = [_Segment(*(row[column] for column in order)) for row in rows]
        self._loads = [segment for segment in self._segments if segment.kind == _LOAD and segment.size]
        for segment in self._loads:
            self._within(segment.offset, segment.size, "segments")

    def linkage(self) -> Linkage:
        interpreter, dynamic = self._first(_INTERP), self._first(_DYNAMIC)
        loader = self._string(interpreter.offset) if interpreter else b""
        if dynamic is None:
            return Linkage(loader)
        layout = struct.Struct(self._order + ("qQ" if self.wide else "iI"))
        size = min(dynamic.size, _MAX_TABLE) // layout.size * layout.size
        tags: dict[int, list[int]] = {}
        for tag, value in layout.iter_unpack(self._read(dynamic.offset, size, "dynamic section")):
            if tag == 0:
                break
            tags.setdefault(tag, []).append(value)
        if len(tags.get(_NEEDED, ())) > _MAX_NEEDED:
            raise Unreadable(f"it names more than {_MAX_NEEDED} libraries")

        def string(index: int) -> bytes:
            if _STRTAB not in tags:
                raise Unreadable("its dynamic section has no string table")
            return self._string(self._offset_of(tags[_STRTAB][-1]) + index)

        soname, rpath, runpath = (
            string(tags[t][-1]) if t in tags else b"" for t in (_SONAME, _RPATH, _RUNPATH)
        )
        return Linkage(loader, soname, tuple(map(string, tags.get(_NEEDED, ()))), rpath, runpath)

    def isa_level(self) -> int:
        """The x86-64 level that its note declares as needed, from 1 to 4, or 0."""
        segment = self._first(_GNU_PROPERTY)
        for notes in [segment] if segment else [s for s in self._segments if s.kind == _NOTE][:8]:
            for kind, value in self._properties(notes):
                if kind == _ISA_NEEDED:
                    return (value & 0b1111).bit_length()
        return 0

    def go_level(self) -> str | None:
        """Such as `GOAMD64=v3`. Empty for a Go program that names none, and None for any other file."""
        section = self._sections.get(b".go.buildinfo")
        data = next(((s.offset, s.size) for s in self._loads if s.flags & _WRITE), None)
        offset, size = section or data or (0, 0)
        if size < len(_GO_MAGIC) or self._read(offset, len(_GO_MAGIC), "data") != _GO_MAGIC:
            return None
        found = _GO_LEVEL.search(self._read(offset, min(size, MIB), "Go build information"))
        return found[1].decode() if found else ""

    def cuda_targets(self) -> frozenset[str]:
        """`sm_80` for machine code, and `compute_80` for PTX."""
        at, size = self._sections.get(b".nv_fatbin", (0, 0))
        end, container_end, targets = at + size, at, set()
        for _ in range(_MAX_FATBINS):
            if at + 32 > end:
                break
            if at >= container_end:
                magic, header, size = self._unpack("I2xHQ", at, "CUDA code")
                if magic == _FATBIN_MAGIC:
                    at, container_end = at + header, at + header + size
                else:
                    at += 8
            else:
                kind, header, size, architecture = self._unpack("H2xIQ12xI", at, "CUDA code")
                if kind in (1, 2) and architecture < 1000:
                    targets.add(f"{'compute' if kind == 1 else 'sm'}_{architecture}")
                at += header + size
        return frozenset(targets)

    def code_samples(self) -> tuple[list[bytes], bool]:
        """Evenly spaced pieces of code, and whether each starts where a function does."""
        if (code := self._code()) is None:
            return [], False
        spans = self._functions(code)
        if whole := bool(spans):
            return [self._read(at, size, "code") for at, size in spans], whole
        start, size = self._sections.get(b".text", (0, 0))
        step = max(size // _SAMPLES + 1, _WINDOW_BYTES)
        starts = range(start, start + size - _WINDOW_BYTES, step)
        return [self._read(at, _WINDOW_BYTES, "code") for at in starts], whole

    def constructors(self) -> list[bytes]:
        """The first bytes of functions that run as it is loaded. Some linkers leave these addresses blank."""
        at, size = self._sections.get(b".init_array", (0, 0))
        addresses = self._unpack(f"{min(size, _MAX_TABLE) // 8}Q", at, "constructors")
        if (code := self._code()) is None:
            return []
        starts = (address - code.address for address in dict.fromkeys(addresses) if address)
        return [
            self._read(code.offset + start, min(_OPENING_BYTES, code.size - start), "code")
            for start in starts
            if 0 <= start < code.size
        ]

    def _code(self) -> _Segment | None:
        return max((s for s in self._loads if s.flags & _EXECUTE), key=lambda s: s.size, default=None)

    def _functions(self, code: _Segment) -> list[tuple[int, int]]:
        table = self._first(_EH_FRAME)
        if table is None or table.size < 12 or self._read(table.offset, 4, "unwind table") != _SEARCH_TABLE:
            return []
        count = min(self._unpack("I", table.offset + 8, "unwind table")[0], (table.size - 12) // 8)
        shift, end, spans = table.address - code.address + code.offset, code.offset + code.size, []
        for index in range(0, count - 1, count // _SAMPLES + 1):
            start, following = self._unpack("i4xi", table.offset + 12 + 8 * index, "unwind table")
            size = min(following - start, _FUNCTION_BYTES)
            if size > 0 and code.offset <= start + shift <= end - size:
                spans.append((start + shift, size))
        # Functions do not overlap, so a small file cannot be made to yield much code.
        return spans if sum(size for _, size in spans) <= code.size else []

    def _properties(self, notes: _Segment) -> Iterator[tuple[int, int]]:
        at, end = notes.offset, notes.offset + min(notes.size, 4096)
        alignment = 8 if notes.alignment == 8 else 4
        while at + 16 <= end:
            name_size, size, kind = self._unpack("III", at, "notes")
            start = at + _aligned(12 + name_size, alignment)
            if kind == _PROPERTY_NOTE and self._read(at + 12, 4, "notes") == b"GNU\0":
                inner = start
                while inner + 12 <= min(start + size, end):
                    key, length, value = self._unpack("III", inner, "notes")
                    yield key, value if length == 4 else 0
                    inner += 8 + _aligned(length, 8 if self.wide else 4)
            at = start + _aligned(size, alignment)

    @cached_property
    def _sections(self) -> dict[bytes, tuple[int, int]]:
        entry_size, count, names_index = self._section_table
        layout = "II16xQQ24x" if self.wide else "II8xII16x"
        rows = self._table(layout, self._sections_at, entry_size, count, "section headers")
        if names_index >= len(rows):
            return {}
        names = self._read(rows[names_index][2], min(rows[names_index][3], _MAX_TABLE), "section names")
        return {
            names[name : name + 16].partition(b"\0")[0]: (offset, size)
            for name, kind, offset, size in rows
            if kind != _NOBITS
        }

    def _first(self, kind: int) -> _Segment | None:
        return next((segment for segment in self._segments if segment.kind == kind and segment.size), None)

    def _offset_of(self, address: int) -> int:
        for segment in self._loads:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise Unreadable("its string table lies outside its segments")

    def _string(self, offset: int) -> bytes:
        data = self._read(offset, min(MAX_PATH, max(self._size - offset, 1)), "names")
        if (end := data.find(0)) < 0:
            raise Unreadable("it holds a name with no end")
        return data[:end]

    def _table(self, layout: str, at: int, entry_size: int, count: int, what: str) -> list[tuple[int, ...]]:
        row = struct.Struct(self._order + layout)
        if count and entry_size != row.size:
            raise Unreadable(f"its {what} have the wrong size")
        return list(row.iter_unpack(self._read(at, row.size * count, what))) if count else []

    def _unpack(self, layout: str, at: int, what: str) -> tuple[int, ...]:
        layout = self._order + layout
        return struct.unpack(layout, self._read(at, struct.calcsize(layout), what))

    def _read(self, offset: int, size: int, what: str) -> bytes:
        self._within(offset, size, what)
        self._file.seek(offset)
        return self._file.read(size)

    def _within(self, offset: int, size: int, what: str) -> None:
        if offset + size > self._size:
            raise Unreadable(f"it ends before its {what}")


def _aligned(size: int, alignment: int) -> int:
    return size + -size % alignment
