"""Reads what an ELF file declares. Every offset and size in it is checked before it is used.

Not pyelftools, which takes some fifty times as long to list the libraries of a file.
"""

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
_EH_FRAME: Final = 0x6474E550
_GNU_PROPERTY: Final = 0x6474E553
_EXECUTE, _WRITE = 1, 2
_NEEDED, _STRTAB, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_NOBITS: Final = 8
_PROPERTY_NOTE: Final = 5
_ISA_NEEDED: Final = 0xC0008002
_GO_MAGIC: Final = b"\xff Go buildinf:"
_GO_LEVEL: Final = re.compile(rb"\nbuild\t(GO(?:AMD64|ARM64)=v[0-9][0-9a-z.,]{0,30})\n")
_FATBIN_MAGIC: Final = 0xBA55ED50
_CUDA_KINDS: Final = {1: "compute", 2: "sm"}
_SEARCH_TABLE: Final = b"\x01\x1b\x03\x3b"
"""The version and encodings of `.eh_frame_hdr` that every linker writes."""

_MAX_SEGMENTS: Final = 256
_MAX_TABLE: Final = 64 << 10
_MAX_NEEDED: Final = 512
_MAX_FATBINS: Final = 50_000
_MAX_SEARCHED: Final = 512 * MIB
_SAMPLES: Final = 2000
_FUNCTION_BYTES: Final = 2048
_WINDOW_BYTES: Final = 256
_OPENING_BYTES: Final = 128


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class Span(NamedTuple):
    """A part of a file, and the address that it is loaded at."""

    offset: int
    size: int
    address: int

    def part(self, start: int, size: int) -> "Span":
        """Return `size` bytes of this span from `start`, or fewer where it ends."""
        return Span(self.offset + start, max(min(size, self.size - start), 0), self.address + start)


_NO_SECTION: Final = Span(0, 0, 0)


@dataclass(frozen=True, slots=True)
class Linkage:
    """What the dynamic loader reads of a file."""

    interpreter: bytes = b""
    soname: bytes = b""
    needed: tuple[bytes, ...] = ()
    rpath: bytes = b""
    runpath: bytes = b""


class ElfFile:
    """Reads single facts from an ELF file. The constructor and every method may raise `Unreadable`."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file = file
        self._size = size
        word_size, byte_order = self._read(0, 16, "header")[4:6]
        if word_size not in (1, 2) or byte_order not in (1, 2):
            raise Unreadable("its header names no known word size or byte order")
        self.is_64_bit = word_size == 2
        self._order = "<" if byte_order == 1 else ">"
        header = self._unpack("2xH4x8xQQ6xHHHHH" if self.is_64_bit else "2xH4x4xII6xHHHHH", 16, "header")
        self.machine, segments_offset, self._sections_offset, entry_size, count, *self._section_table = header
        self._segments = self._read_segments(segments_offset, entry_size, count)
        self.loads = [segment for segment in self._segments if segment.kind == _LOAD and segment.size]
        for segment in self.loads:
            self._within(segment.offset, segment.size, "segments")

    def linkage(self) -> Linkage:
        interpreter = self._first(_INTERP)
        loader = self._string(interpreter.offset) if interpreter else b""
        dynamic = self._first(_DYNAMIC)
        if dynamic is None:
            return Linkage(loader)
        tags = self._dynamic_tags(dynamic)
        needed = tags.get(_NEEDED, [])
        if len(needed) > _MAX_NEEDED:
            raise Unreadable(f"it names more than {_MAX_NEEDED} libraries")

        def string(index: int) -> bytes:
            if _STRTAB not in tags:
                raise Unreadable("its dynamic section has no string table")
            return self._string(self._offset_of(tags[_STRTAB][-1]) + index)

        def last_string(tag: int) -> bytes:
            return string(tags[tag][-1]) if tag in tags else b""

        return Linkage(
            interpreter=loader,
            soname=last_string(_SONAME),
            rpath=last_string(_RPATH),
            runpath=last_string(_RUNPATH),
            needed=tuple(map(string, needed)),
        )

    def isa_level(self) -> int:
        """Return the x86-64 level, from 1 to 4, that the file's note declares as needed, or else 0."""
        if property_segment := self._first(_GNU_PROPERTY):
            segments = [property_segment]
        else:
            segments = [segment for segment in self._segments if segment.kind == _NOTE][:8]
        for segment in segments:
            for kind, value in self._properties(segment):
                if kind == _ISA_NEEDED:
                    return (value & 0b1111).bit_length()
        return 0

    def go_level(self) -> str | None:
        """Return the level that a Go program was built for, such as `GOAMD64=v3`.

        It is empty for a Go program that names none, and None for any other file.
        """
        offset, size, _ = self._sections.get(b".go.buildinfo") or self._first_writable()
        if size < len(_GO_MAGIC) or self._read(offset, len(_GO_MAGIC), "data") != _GO_MAGIC:
            return None
        setting = _GO_LEVEL.search(self._read(offset, min(size, MIB), "Go build information"))
        return setting[1].decode() if setting else ""

    def cuda_targets(self) -> frozenset[str]:
        """Return the GPUs that the file holds code for: `sm_80` for machine code, `compute_80` for PTX."""
        section = self.section(b".nv_fatbin")
        offset = container_end = section.offset
        end = section.offset + section.size
        targets = set()
        for _ in range(_MAX_FATBINS):
            if offset + 32 > end:
                break
            if offset >= container_end:
                magic, header_size, size = self._unpack("I2xHQ", offset, "CUDA code")
                if magic == _FATBIN_MAGIC:
                    offset += header_size
                    container_end = offset + size
                else:
                    offset += 8
            else:
                kind, header_size, size, architecture = self._unpack("H2xIQ12xI", offset, "CUDA code")
                if kind in _CUDA_KINDS and architecture < 1000:
                    targets.add(f"{_CUDA_KINDS[kind]}_{architecture}")
                offset += header_size + size
        return frozenset(targets)

    def code_samples(self) -> tuple[list[bytes], bool]:
        """Return evenly spaced pieces of code, and whether each starts where a function does."""
        code = self._code
        if code is None:
            return [], False
        if functions := self._functions(code):
            return [self._read(offset, size, "code") for offset, size in functions], True
        text = self.section(b".text")
        step = max(text.size // _SAMPLES + 1, _WINDOW_BYTES)
        offsets = range(text.offset, text.offset + text.size - _WINDOW_BYTES, step)
        return [self._read(offset, _WINDOW_BYTES, "code") for offset in offsets], False

    def constructors(self) -> list[bytes]:
        """Return the first bytes of the functions that run as the file is loaded."""
        return [self.code_at(address, _OPENING_BYTES) for address in self.constructor_addresses()]

    def constructor_addresses(self) -> list[int]:
        """Return the addresses of the functions that run as the file is loaded.

        Some linkers leave them blank, and those are left out.
        """
        offset, size, _ = self.section(b".init_array")
        addresses = self._unpack(f"{min(size, _MAX_TABLE) // 8}Q", offset, "constructors")
        return [address for address in dict.fromkeys(addresses) if address]

    def code_at(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes of code from an address, or none if that lies outside the code."""
        code = self._code
        if code is None or not 0 <= address - code.address < code.size:
            return b""
        return self.read(Span(code.offset, code.size, code.address), address - code.address, size)

    def section(self, name: bytes) -> Span:
        """Return a section, which is empty if the file has none of that name."""
        return self._sections.get(name, _NO_SECTION)

    def read(self, span: Span, start: int, size: int) -> bytes:
        """Return `size` bytes from `start` within a span, or fewer where the span ends."""
        part = span.part(start, size)
        return self._read(part.offset, part.size, "sections")

    def search(self, span: Span, needle: bytes) -> Iterator[int]:
        """Yield each place within a span where `needle` starts. A huge span is searched only in part."""
        for start in range(0, min(span.size, _MAX_SEARCHED), MIB):
            chunk = self.read(span, start, MIB + len(needle) - 1)
            at = chunk.find(needle)
            while at >= 0:
                yield start + at
                at = chunk.find(needle, at + 1)

    def _read_segments(self, offset: int, entry_size: int, count: int) -> list[Segment]:
        if count > _MAX_SEGMENTS:
            raise Unreadable(f"it claims {count:,} segments")
        if self.is_64_bit:
            rows = self._table("IIQQ8xQ8xQ", offset, entry_size, count, "program headers")
            return [Segment(*row) for row in rows]
        rows = self._table("III4xI4xII", offset, entry_size, count, "program headers")
        return [
            Segment(kind, flags, start, address, size, alignment)
            for kind, start, address, size, flags, alignment in rows
        ]

    def _dynamic_tags(self, dynamic: Segment) -> dict[int, list[int]]:
        layout = struct.Struct(self._order + ("qQ" if self.is_64_bit else "iI"))
        count = min(dynamic.size, _MAX_TABLE) // layout.size
        tags: dict[int, list[int]] = {}
        for tag, value in layout.iter_unpack(
            self._read(dynamic.offset, count * layout.size, "dynamic section")
        ):
            if tag == 0:
                break
            tags.setdefault(tag, []).append(value)
        return tags

    def _first_writable(self) -> Span:
        for segment in self.loads:
            if segment.flags & _WRITE:
                return Span(segment.offset, segment.size, segment.address)
        return _NO_SECTION

    @cached_property
    def _code(self) -> Segment | None:
        """The largest executable segment."""
        executable = [segment for segment in self.loads if segment.flags & _EXECUTE]
        return max(executable, key=lambda segment: segment.size, default=None)

    def _functions(self, code: Segment) -> list[tuple[int, int]]:
        """Return the offsets and sizes of evenly spaced functions, from the unwind table."""
        table = self._first(_EH_FRAME)
        if table is None or table.size < 12 or self._read(table.offset, 4, "unwind table") != _SEARCH_TABLE:
            return []
        (declared_count,) = self._unpack("I", table.offset + 8, "unwind table")
        count = min(declared_count, (table.size - 12) // 8)
        # The table gives each function's address relative to its own.
        shift = table.address - code.address + code.offset
        end = code.offset + code.size
        spans = []
        for index in range(0, count - 1, count // _SAMPLES + 1):
            start, following = self._unpack("i4xi", table.offset + 12 + 8 * index, "unwind table")
            size = min(following - start, _FUNCTION_BYTES)
            if size > 0 and code.offset <= start + shift <= end - size:
                spans.append((start + shift, size))
        # Functions do not overlap, so a small file cannot be made to yield much code.
        return spans if sum(size for _, size in spans) <= code.size else []

    def _properties(self, notes: Segment) -> Iterator[tuple[int, int]]:
        """Yield the type and value of each GNU property in a segment of notes."""
        offset = notes.offset
        end = notes.offset + min(notes.size, 4096)
        alignment = 8 if notes.alignment == 8 else 4
        while offset + 16 <= end:
            name_size, size, kind = self._unpack("III", offset, "notes")
            start = offset + _aligned(12 + name_size, alignment)
            if kind == _PROPERTY_NOTE and self._read(offset + 12, 4, "notes") == b"GNU\0":
                inner = start
                while inner + 12 <= min(start + size, end):
                    key, length, value = self._unpack("III", inner, "notes")
                    yield key, value if length == 4 else 0
                    inner += 8 + _aligned(length, 8 if self.is_64_bit else 4)
            offset = start + _aligned(size, alignment)

    @cached_property
    def _sections(self) -> dict[bytes, Span]:
        """The sections that take up space in the file, by the first 16 bytes of their names."""
        entry_size, count, names_index = self._section_table
        layout = "II8xQQQ24x" if self.is_64_bit else "II4xIII16x"
        rows = self._table(layout, self._sections_offset, entry_size, count, "section headers")
        if names_index >= len(rows):
            return {}
        *_, names_offset, names_size = rows[names_index]
        names = self._read(names_offset, min(names_size, _MAX_TABLE), "section names")
        sections = {}
        for name_offset, kind, address, offset, size in rows:
            if kind != _NOBITS:
                name = names[name_offset : name_offset + 16].partition(b"\0")[0]
                sections[name] = Span(offset, size, address)
        return sections

    def _first(self, kind: int) -> Segment | None:
        return next((segment for segment in self._segments if segment.kind == kind and segment.size), None)

    def _offset_of(self, address: int) -> int:
        for segment in self.loads:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise Unreadable("its string table lies outside its segments")

    def _string(self, offset: int) -> bytes:
        data = self._read(offset, min(MAX_PATH, max(self._size - offset, 1)), "names")
        if (end := data.find(0)) < 0:
            raise Unreadable("it holds a name with no end")
        return data[:end]

    def _table(
        self, layout: str, offset: int, entry_size: int, count: int, what: str
    ) -> list[tuple[int, ...]]:
        row = struct.Struct(self._order + layout)
        if count and entry_size != row.size:
            raise Unreadable(f"its {what} have the wrong size")
        return list(row.iter_unpack(self._read(offset, row.size * count, what))) if count else []

    def _unpack(self, layout: str, offset: int, what: str) -> tuple[int, ...]:
        layout = self._order + layout
        return struct.unpack(layout, self._read(offset, struct.calcsize(layout), what))

    def _read(self, offset: int, size: int, what: str) -> bytes:
        self._within(offset, size, what)
        self._file.seek(offset)
        return self._file.read(size)

    def _within(self, offset: int, size: int, what: str) -> None:
        if offset + size > self._size:
            raise Unreadable(f"it ends before its {what}")


def _aligned(size: int, alignment: int) -> int:
    return size + -size % alignment
