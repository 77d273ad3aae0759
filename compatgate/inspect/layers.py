"""Applies a build's layers, in one pass over each."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from compatgate.inspect.builds import ImageBuild, ImageLayer
from compatgate.inspect.contents import Content, Sieve, skip
from compatgate.inspect.limits import Allowance, ReadLimits, Unreadable
from compatgate.inspect.streams import Readable, checked, decompressed
from compatgate.inspect.tar import EntryKind, entries
from compatgate.inspect.tree import FileTree

OnProgress = Callable[[int, int], None]
"""Takes the bytes of a build that are fetched so far, and their total."""


@dataclass(frozen=True, slots=True)
class Unpacked:
    build: ImageBuild
    tree: FileTree[Content]
    sieve: Sieve
    allowance: Allowance


@contextmanager
def unpacked(
    build: ImageBuild, limits: ReadLimits, on_progress: OnProgress | None = None
) -> Iterator[Unpacked]:
    allowance, total = Allowance(limits), sum(layer.size for layer in build.layers)
    allowance.expect(total)
    with ExitStack() as stack:
        image = Unpacked(build, FileTree(allowance), Sieve(allowance, stack), allowance)
        for number, layer in enumerate(build.layers, 1):
            with layer.open() as source:
                try:
                    _apply(
                        image, layer, source, lambda: on_progress and on_progress(allowance.fetched, total)
                    )
                except Unreadable as fault:
                    raise Unreadable(f"layer {number} of {len(build.layers)}: {fault}") from None
        yield image


def _apply(image: Unpacked, layer: ImageLayer, source: Readable, report: Callable[[], object]) -> None:
    allowance, tree = image.allowance, image.tree
    end = allowance.fetched + layer.size

    def fetch(size: int) -> None:
        allowance.fetch(size)
        if allowance.fetched > end:
            raise Unreadable(f"it is longer than the {layer.size:,} bytes that the manifest gives")
        if not size and allowance.fetched < end:
            raise Unreadable("it is cut short")
        report()

    tree.begin_layer()
    outer, inner = (None, layer.digest) if layer.digest_is_unpacked else (layer.digest, None)
    with (
        checked(source, outer, fetch) as packed,
        decompressed(packed) as plain,
        checked(plain, inner, allowance.unpack) as stream,
    ):
        # Some builders leave out the padding after the last file, and runtimes accept that.
        for entry in entries(stream, allowance, stream.read):
            match entry.kind:
                case EntryKind.FILE:
                    tree.add_file(entry.path, image.sieve.take(entry, stream))
                    continue
                case EntryKind.DIRECTORY:
                    tree.add_folder(entry.path)
                case EntryKind.SYMLINK:
                    tree.add_symlink(entry.path, entry.target)
                case EntryKind.HARD_LINK:
                    tree.add_hard_link(entry.path, entry.target)
                case EntryKind.OTHER:
                    tree.add_file(entry.path, None)
            skip(stream, entry.size)
