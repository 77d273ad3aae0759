"""What a stranger's image may cost, and the refusal of one that costs more or makes no sense."""

from dataclasses import dataclass
from typing import Final

MIB: Final = 1 << 20
GIB: Final = 1 << 30
MAX_DOCUMENT: Final = 4 * MIB
MAX_LAYERS: Final = 256
MAX_PATH: Final = 4096
MAX_LINKS: Final = 40

_FREE_BYTES: Final = 512 * MIB
_MAX_EXPANSION: Final = 200
_MAX_ENTRIES: Final = 1_000_000
_MAX_REMEMBERED: Final = 128 * MIB
_FREE_STEPS: Final = 2_000_000
_STEPS_PER_ENTRY: Final = 20


class Unreadable(Exception):
    """Says why, in one line that may hold the image's own text."""


@dataclass(frozen=True, slots=True)
class ReadLimits:
    unpacked: int = 64 * GIB
    """The bytes in one build's layers."""
    disk: int = 4 * GIB
    """Half is for the ELF file at hand, and half for samples of code."""


class Allowance:
    """What one build has used up."""

    def __init__(self, limits: ReadLimits) -> None:
        self.limits = limits
        self.fetched = 0
        self.entries = 0
        self._unpacked = 0
        self._remembered = 0
        self._steps = 0

    def fetch(self, size: int) -> None:
        self.fetched += size
        if self.fetched > self.limits.unpacked:
            raise Unreadable(f"it is larger than the limit of {self.limits.unpacked // MIB:,} MiB")

    def expect(self, size: int) -> None:
        if self._unpacked + size > self.limits.unpacked:
            raise Unreadable(f"it unpacks to more than the limit of {self.limits.unpacked // MIB:,} MiB")

    def unpack(self, size: int) -> None:
        self.expect(size)
        self._unpacked += size
        if self._unpacked > _FREE_BYTES + _MAX_EXPANSION * self.fetched:
            raise Unreadable(f"it unpacks to over {_MAX_EXPANSION} times its size, like a decompression bomb")

    def enter(self) -> None:
        self.entries += 1
        if self.entries > _MAX_ENTRIES:
            raise Unreadable(f"it has more than the limit of {_MAX_ENTRIES:,} entries")

    def remember(self, size: int) -> None:
        self._remembered += size
        if self._remembered > _MAX_REMEMBERED:
            raise Unreadable(f"its list of files needs more than the limit of {_MAX_REMEMBERED // MIB} MiB")

    def walk(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _FREE_STEPS + _STEPS_PER_ENTRY * self.entries:
            raise Unreadable("its paths and links take too many steps to follow")
