"""Finds the libraries of a program, as the dynamic loader would inside the image."""

import posixpath
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Final

from compatgate.inspect import elf
from compatgate.inspect.contents import BadBinary, Binary, Content, LoaderSettings
from compatgate.inspect.limits import Unreadable
from compatgate.inspect.tree import FileTree, shown

_MAX_LIBRARIES: Final = 1024
_MAX_SETTINGS: Final = 256
_ORIGIN: Final = re.compile(rb"\$(?:ORIGIN\b|\{ORIGIN\})")
_TRIPLETS: Final = {elf.X86_64: b"x86_64-linux-gnu", elf.AARCH64: b"aarch64-linux-gnu"}


@dataclass(slots=True)
class LoadedFiles:
    binaries: dict[bytes, Binary] = field(default_factory=dict)
    """By real path, in the order of loading."""
    missing: list[bytes] = field(default_factory=list)


def find_file(tree: FileTree[Content], path: bytes) -> tuple[bytes, Content | None] | None:
    """For a file that is about to be loaded."""
    found = tree.find(path)
    if found and isinstance(found[1], BadBinary):
        raise Unreadable(f"{shown(found[0])} cannot be read as an ELF file: {found[1].fault}")
    return found


def load(
    tree: FileTree[Content], path: bytes, program: Binary, library_path: bytes, folder: bytes
) -> LoadedFiles:
    """`folder` is the working folder. `glibc-hwcaps` is left out, since those builds are optional."""
    loaded, known = LoadedFiles({path: program}), set[bytes]()
    if interpreter := program.linkage.interpreter:
        if found := _first_fit(tree, [posixpath.join(folder, interpreter)], program):
            loaded.binaries[found[0]] = found[1]
            known |= {found[1].linkage.soname, posixpath.basename(interpreter)}
        else:
            loaded.missing.append(interpreter)
    given, system = _folders(library_path.replace(b";", b":"), path), _system_folders(tree, program)
    pending: deque[tuple[bytes, Binary, list[bytes]]] = deque([(path, program, [])])
    while pending:
        path, binary, inherited = pending.popleft()
        own = _folders(binary.linkage.runpath or binary.linkage.rpath, path)
        if b"ld-musl" in interpreter:
            inherited = [*own, *inherited]
            places = [*given, *inherited, *system]
        elif binary.linkage.runpath:
            places = [*given, *own, *system]
        else:
            inherited = [*own, *inherited]
            places = [*inherited, *given, *system]
        for name in binary.linkage.needed:
            if name in known:
                continue
            known.add(name)
            candidates = _folders(name, path) if b"/" in name else (posixpath.join(p, name) for p in places)
            found = _first_fit(tree, (posixpath.join(folder, each) for each in candidates), program)
            if found is None:
                loaded.missing.append(name)
            elif found[0] not in loaded.binaries:
                loaded.binaries[found[0]] = found[1]
                known.add(found[1].linkage.soname)
                pending.append((found[2], found[1], list(dict.fromkeys(inherited))[:_MAX_SETTINGS]))
            if len(known) > 2 * _MAX_LIBRARIES:
                raise Unreadable(f"its program loads more than {_MAX_LIBRARIES:,} libraries")
    return loaded


def _first_fit(
    tree: FileTree[Content], candidates: Iterable[bytes], program: Binary
) -> tuple[bytes, Binary, bytes] | None:
    """Its real path, the library, and the path that it was found by, which is its `$ORIGIN`."""
    for candidate in candidates:
        match find_file(tree, candidate):
            case (path, Binary() as found) if (found.machine, found.wide) == (program.machine, program.wide):
                return path, found, candidate
    return None


def _folders(listed: bytes, origin: bytes) -> list[bytes]:
    """`$LIB` and `$PLATFORM` depend on the loader and the CPU, so they are not followed."""
    places = listed.split(b":")[:_MAX_SETTINGS] if listed else []
    expanded = (_ORIGIN.sub(lambda _: posixpath.dirname(origin), place, count=1) for place in places)
    return [place for place in expanded if b"$" not in place]


def _system_folders(tree: FileTree[Content], program: Binary) -> list[bytes]:
    loader = posixpath.basename(program.linkage.interpreter)
    if loader.startswith(b"ld-musl-"):
        listed = _text(tree, b"/etc/" + loader.partition(b".")[0] + b".path").replace(b":", b" ").split()
        return listed[:_MAX_SETTINGS] or [b"/lib", b"/usr/local/lib", b"/usr/lib"]
    triplet = _TRIPLETS.get(program.machine)
    kinds = [b"lib/" + triplet] if triplet else []
    kinds += [b"lib64", b"lib"] if program.wide else [b"lib32", b"lib"]
    built_in = [root + kind for kind in kinds for root in (b"/", b"/usr/")]
    configured = dict.fromkeys(_configured(tree, b"/etc/ld.so.conf", set()))
    return [*list(configured)[:_MAX_SETTINGS], *built_in]


def _configured(tree: FileTree[Content], path: bytes, seen: set[bytes]) -> Iterator[bytes]:
    if path in seen or len(seen) >= _MAX_SETTINGS:
        return
    seen.add(path)
    for line in _text(tree, path).splitlines()[:_MAX_SETTINGS]:
        match line.partition(b"#")[0].split():
            case [b"include", *patterns]:
                for pattern in patterns[:8]:
                    folder, names = posixpath.split(posixpath.join(posixpath.dirname(path), pattern[:255]))
                    for name in tree.names_in(folder):
                        if fnmatchcase(name, names):
                            yield from _configured(tree, posixpath.join(folder, name), seen)
            case [folder] if folder.startswith(b"/"):
                yield folder


def _text(tree: FileTree[Content], path: bytes) -> bytes:
    found = tree.find(path)
    return found[1].text if found and isinstance(found[1], LoaderSettings) else b""
