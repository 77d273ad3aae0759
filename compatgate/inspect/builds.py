"""An image's builds, wherever it is stored: each a platform, a config and layers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Protocol

import orjson

from compatgate.inspect.limits import MAX_DOCUMENT, MAX_LAYERS, MIB, Unreadable
from compatgate.inspect.streams import Readable, checked
from compatgate.matching.requirement import ANY_PLATFORM
from compatgate.registry.oci.manifests import Descriptor, descriptors, is_index, platform_of, section

Opener = Callable[[], AbstractContextManager[Readable]]
_MAX_INDEXES: Final = 16


class NotStored(Unreadable):
    """An archive often holds one build of an index that lists several."""


class BlobStore(Protocol):
    def manifest(self, digest: str) -> Mapping[str, Any]: ...

    def blob(self, digest: str) -> AbstractContextManager[Readable]: ...


@dataclass(frozen=True, slots=True)
class ImageLayer:
    open: Opener
    digest: str
    size: int
    digest_is_unpacked: bool = False


@dataclass(frozen=True, slots=True)
class ImageBuild:
    config: Mapping[str, Any]
    layers: tuple[ImageLayer, ...]

    def __post_init__(self) -> None:
        if len(self.layers) > MAX_LAYERS:
            raise Unreadable(f"it has more than the limit of {MAX_LAYERS} layers")
        if not all(layer.digest for layer in self.layers):
            raise Unreadable("it names a layer without a valid digest")

    @property
    def platform(self) -> str:
        return platform_of(self.config)

    def words(self, key: str) -> list[str]:
        """A list in the config, such as `Cmd` or `Env`."""
        value = self.setting(key)
        return [word for word in value if isinstance(word, str)] if isinstance(value, list) else []

    def setting(self, key: str) -> object:
        return section(self.config, "config").get(key)

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, _, value in (word.partition("=") for word in self.words("Env"))}


@dataclass(frozen=True, slots=True)
class StoredImage:
    digest: str | None
    """Of its manifest or index. An archive in Docker's older format has none."""
    builds: Mapping[str, Callable[[], ImageBuild]]
    """By platform, or under `ANY_PLATFORM` alone for an image that is not an index."""


def is_readable(platform: str) -> bool:
    """Rules are known for these alone."""
    return platform in (ANY_PLATFORM, "linux/amd64", "linux/arm64")


def stored_image(store: BlobStore, digest: str) -> StoredImage:
    top = store.manifest(digest)
    if not is_index(top):
        return StoredImage(digest, {ANY_PLATFORM: partial(_build, store, digest)})
    return StoredImage(digest, builds_of(store, top))


def builds_of(store: BlobStore, index: Mapping[str, Any]) -> dict[str, Callable[[], ImageBuild]]:
    builds: dict[str, Callable[[], ImageBuild]] = {}
    # Runtimes pull the plainest variant, even on a CPU that could run another.
    for entry in sorted(_entries(store, index), key=lambda entry: entry.variant):
        builds.setdefault(entry.platform, partial(_build, store, entry.digest))
    if not builds:
        raise Unreadable("its index lists no build for any platform")
    return dict(sorted(builds.items()))


def _entries(store: BlobStore, index: Mapping[str, Any]) -> Iterator[Descriptor]:
    pending, fetched = [index], 0
    while pending:
        for entry in descriptors(pending.pop(), "manifests"):
            if entry.is_attestation or not entry.digest:
                continue
            if entry.platform:
                yield entry
            elif (fetched := fetched + 1) > _MAX_INDEXES:
                raise Unreadable(f"its index has more than {_MAX_INDEXES} entries with no platform")
            elif is_index(inner := store.manifest(entry.digest)):
                pending.append(inner)


def _build(store: BlobStore, digest: str) -> ImageBuild:
    manifest = store.manifest(digest)
    if not (config := Descriptor.of(manifest.get("config")).digest):
        raise Unreadable("its manifest names no config, so it is not a container image")
    layers = (
        ImageLayer(partial(store.blob, d.digest), d.digest, d.size) for d in descriptors(manifest, "layers")
    )
    return ImageBuild(read_object(partial(store.blob, config), "its config", config), tuple(layers))


def read_json(opener: Opener, what: str, digest: str | None = None) -> object:
    total = 0

    def count(size: int) -> None:
        nonlocal total
        if (total := total + size) > MAX_DOCUMENT:
            raise Unreadable(f"it is larger than the limit of {MAX_DOCUMENT // MIB} MiB")

    with opener() as source:
        try:
            with checked(source, digest, count) as stream:
                data = stream.read()
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            raise Unreadable(f"{what} is not JSON") from None
        except Unreadable as fault:
            raise Unreadable(f"{what}: {fault}") from None


def read_object(opener: Opener, what: str, digest: str | None = None) -> dict[str, Any]:
    if not isinstance(document := read_json(opener, what, digest), dict):
        raise Unreadable(f"{what} is not a JSON object")
    return document
