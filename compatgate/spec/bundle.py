"""A file with a spec for each platform, as `show` and `draft` print it.

Each is a YAML document, with a comment such as `# Platforms: linux/amd64` before its first field.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from compatgate.spec.errors import SpecError
from compatgate.spec.limits import MAX_BYTES
from compatgate.text import decoded

WHOLE_IMAGE: Final = "(for the whole image)"
"""Ends a list of the platforms that a spec governs without being their own."""

_MOST_SPECS: Final = 64
_PLATFORM: Final = re.compile(r"[a-z0-9]+/[a-z0-9_]+(?:/[a-z0-9.]+)?")
_PLATFORMS: Final = re.compile(r"\s*#\s*platforms:(.*)", re.IGNORECASE)
_DIGEST_LINE: Final = re.compile(r"# (Digest|Artifact|Spec): +(sha[0-9]+:[0-9a-f]+|none)\s*")
_SEPARATOR: Final = re.compile(r"---\s*(#.*)?")


@dataclass(frozen=True, slots=True)
class BundledSpec:
    platforms: tuple[str, ...]
    """Empty if it is for the whole image."""
    data: bytes
    """Without the lines that `show` adds, so that a spec comes back with the digest that it had."""
    in_place: bytes
    """With them, and on the same lines as in the file."""


def split_specs(data: bytes, source: str) -> list[BundledSpec]:
    """Any other file is one spec for the whole image, and its faults are for the parser to tell."""
    try:
        lines = re.split(r"\n|\r(?!\n)", decoded(data)) if len(data) <= MAX_BYTES else []
    except UnicodeDecodeError:
        lines = []
    documents = list(_documents(lines))
    if len(documents) > _MOST_SPECS:
        raise SpecError(f"more than {_MOST_SPECS} documents", source)
    specs = [_read(lines[start:end], start, source, len(documents) > 1) for start, end in documents]
    if not any(each.data.lstrip(b"\n") != each.in_place.lstrip(b"\n") for each in specs):
        return [BundledSpec((), data, data)]
    taken: set[str] = set()
    for each, (start, _) in zip(specs, documents, strict=True):
        mine = each.platforms or ("the whole image",)
        if twice := taken.intersection(mine):
            fault = f"a second spec for {min(twice)}; start each with a line like # Platforms: linux/amd64"
            raise SpecError(fault, source, start + 1)
        taken.update(mine)
    return specs


def _is_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith(("#", "%")) and not _SEPARATOR.fullmatch(line)


def _documents(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Each one's range of lines. A `---` with nothing before or after it belongs to its neighbour."""
    start, separator, begun = 0, None, False
    for number, line in enumerate(lines):
        if _is_content(line):
            if separator is not None:
                yield start, separator
                start, separator = separator + 1, None
            begun = True
        elif begun and separator is None and _SEPARATOR.fullmatch(line):
            separator = number
    if begun:
        yield start, len(lines)


def _read(lines: list[str], start: int, source: str, one_of_several: bool) -> BundledSpec:
    platforms: tuple[str, ...] | None = None
    header: set[int] = set()
    for number, line in enumerate(lines):
        if _is_content(line):
            break
        if found := _DIGEST_LINE.fullmatch(line):
            header.add(number)
            if found[1] == "Digest" and number and lines[number - 1].startswith("# Image:"):
                header.add(number - 1)
            if found[2] == "none":
                platforms = None
            if found[1] == "Spec":
                break
        elif platforms is None and (found := _PLATFORMS.fullmatch(line)):
            listed = tuple(found[1].replace(WHOLE_IMAGE, "").replace(",", " ").split())
            if listed and all(map(_PLATFORM.fullmatch, listed)):
                platforms = () if WHOLE_IMAGE in line else listed
                header.add(number)
            elif one_of_several:
                raise SpecError("expected platforms such as linux/amd64", source, start + number + 1)
    ending = [""] if lines[-1] else []
    own = [line for number, line in enumerate(lines) if number not in header]
    return BundledSpec(platforms or (), _joined([*own, *ending]), _joined([*[""] * start, *lines, *ending]))


def _joined(lines: list[str]) -> bytes:
    return "\n".join(lines).encode()
