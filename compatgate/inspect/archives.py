"""Images on disk: an OCI layout, as a folder or an archive, and what `docker save` writes."""

import io
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Final, TypeVar

from compatgate.image.reference import DIGEST
from compatgate.inspect.builds import (
    ImageBuild,
    ImageLayer,
    NotStored,
    StoredImage,
    builds_of,
    read_json,
    read_object,
    stored_image,
)
from compatgate.inspect.limits import MAX_LINKS, Allowance, ReadLimits, Unreadable
from compatgate.inspect.streams import Readable, checked, decompressed, is_compressed
from compatgate.inspect.tar import EntryKind, entries
from compatgate.inspect.tree import shown
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.registry.oci.manifests import descriptors, section

T = TypeVar("T")
_NAMES: Final = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


@contextmanager
def open_local(path: Path, name: str | None, limits: ReadLimits) -> Iterator[StoredImage]:
    """`name` chooses among several images."""
    with ExitStack() as stack:
        if path.is_dir():
            yield _from_layout(_Layout(partial(_open_blob, path)), name)
            return
        archive = _Archive(_seekable(stack.enter_context(path.open("rb")), limits, stack), limits)
        if archive.has("index.json"):
            yield _from_layout(_Layout(archive.open), name)
        elif archive.has("manifest.json"):
            yield _from_docker(archive, name)
        else:
            raise Unreadable(
                "it has no index.json or manifest.json; make it with `docker save`, not `export`"
            )


def _open_blob(folder: Path, name: str) -> IO[bytes]:
    if not (folder / name).is_file():
        raise NotStored(f"it lacks {name}")
    return (folder / name).open("rb")


@dataclass(frozen=True, slots=True)
class _Layout:
    open: Callable[[str], AbstractContextManager[Readable]]

    def manifest(self, digest: str) -> Mapping[str, Any]:
        return read_object(partial(self.blob, digest), "its manifest", digest)

    def blob(self, digest: str) -> AbstractContextManager[Readable]:
        return self.open(f"blobs/{digest.replace(':', '/')}")


def _from_layout(layout: _Layout, name: str | None) -> StoredImage:
    index = read_object(partial(layout.open, "index.json"), "index.json")
    listed = [entry for entry in descriptors(index, "manifests") if entry.digest and not entry.is_attestation]
    names: dict[str, list[str]] = {}
    for entry in listed:
        names.setdefault(entry.digest, []).extend(
            str(entry.annotations[k]) for k in _NAMES if k in entry.annotations
        )
    platforms = {entry.platform for entry in listed}
    if name is None and len(platforms) == len(listed) > 1 and all(platforms):
        return StoredImage(None, builds_of(layout, index))
    return stored_image(
        layout, _choose([(digest, [*known, digest]) for digest, known in names.items()], name)
    )


def _from_docker(archive: "_Archive", name: str | None) -> StoredImage:
    listed = read_json(partial(archive.open, "manifest.json"), "manifest.json")
    images = [image for image in _list(listed) if isinstance(image, dict)]
    image = _choose([(image, list(map(str, _list(image.get("RepoTags"))))) for image in images], name)
    config_name = str(image.get("Config"))
    digest = "sha256:" + posixpath.basename(config_name).removeprefix("sha256:").removesuffix(".json")
    config = read_object(
        partial(archive.open, config_name), "its config", digest if DIGEST.fullmatch(digest) else None
    )
    files, digests = _list(image.get("Layers")), _list(section(config, "rootfs").get("diff_ids"))
    if len(files) != len(digests):
        raise Unreadable("its manifest and its config list different numbers of layers")
    layers = tuple(
        ImageLayer(
            partial(archive.open, file),
            digest if DIGEST.fullmatch(digest) else "",
            archive.span(file)[1],
            True,
        )
        for file, digest in zip(map(str, files), map(str, digests), strict=True)
    )
    return StoredImage(None, {ANY_PLATFORM: partial(ImageBuild, config, layers)})


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _choose(images: Sequence[tuple[T, list[str]]], name: str | None) -> T:
    chosen = [
        image
        for image, names in images
        if name is None or any(known == name or known.endswith((f"/{name}", f":{name}")) for known in names)
    ]
    if len(chosen) == 1:
        return chosen[0]
    if not images:
        raise Unreadable("it holds no image")
    known = ", ".join(names[0] for _, names in images[:10] if names)
    raise Unreadable(f"name one of its images, as PATH:NAME; it holds {known}")


def _seekable(file: io.BufferedReader, limits: ReadLimits, stack: ExitStack) -> IO[bytes]:
    """An archive's list of layers comes last, so a pipe or `docker save | gzip` is first copied to disk."""
    if file.seekable() and not is_compressed(file.peek(4)):
        return file
    allowance, copy = Allowance(limits), stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with (
        checked(file, None, allowance.fetch) as packed,
        decompressed(packed) as plain,
        checked(plain, None, allowance.unpack) as stream,
    ):
        shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


@dataclass(slots=True)
class _Member:
    descriptor: int
    at: int
    end: int

    def read(self, size: int, /) -> bytes:
        data = os.pread(self.descriptor, min(size, self.end - self.at), self.at)
        self.at += len(data)
        return data


class _Archive:
    def __init__(self, file: IO[bytes], limits: ReadLimits) -> None:
        self._file = file
        self._spans: dict[str, tuple[int, int]] = {}
        self._links: dict[str, str] = {}
        allowance, length = Allowance(limits), os.fstat(file.fileno()).st_size

        def skip(size: int) -> None:
            if file.seek(size, io.SEEK_CUR) > length:
                raise Unreadable("it is cut short")

        for entry in entries(file, allowance, skip):
            name = posixpath.normpath(shown(entry.path))
            allowance.remember(2 * len(name) + len(entry.target) + 200)
            if entry.kind is EntryKind.FILE:
                self._spans[name] = file.tell(), entry.size
            elif entry.kind is EntryKind.SYMLINK:
                self._links[name] = posixpath.join(posixpath.dirname(name), shown(entry.target))
            elif entry.kind is EntryKind.HARD_LINK:
                self._links[name] = shown(entry.target)
            skip(entry.size)

    def has(self, name: str) -> bool:
        return name in self._spans

    def span(self, name: str) -> tuple[int, int]:
        """Docker stores a repeated layer as a link to the first."""
        found = name
        for _ in range(MAX_LINKS):
            if (found := posixpath.normpath(found)) in self._spans:
                return self._spans[found]
            if found not in self._links:
                raise NotStored(f"it lacks {name}")
            found = self._links[found]
        raise Unreadable(f"{name} leads into a loop of links")

    def open(self, name: str) -> AbstractContextManager[Readable]:
        at, size = self.span(name)
        return nullcontext(_Member(self._file.fileno(), at, at + size))
