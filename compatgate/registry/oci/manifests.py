"""The few fields of OCI manifests and indexes that a look-up reads, from documents that may hold anything."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final

from compatgate.image.reference import DIGEST

ARTIFACT_TYPE: Final = "application/vnd.nfd.image-compatibility.v1alpha1"
SPEC_TYPE: Final = "application/vnd.nfd.image-compatibility.spec.v1alpha1+yaml"
INDEX_TYPES: Final = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
MANIFEST_TYPES: Final = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
UNDATED: Final = -math.inf

# What tools and registries put in a descriptor when they do not copy the manifest's artifactType.
# cosign 3 lists its signatures in this way, with no annotations either.
_GENERIC_TYPES = frozenset(
    {
        "",
        "application/json",
        "application/octet-stream",
        "application/vnd.docker.container.image.v1+json",
        "application/vnd.oci.empty.v1+json",
        "application/vnd.oci.image.config.v1+json",
        "application/vnd.oci.scratch.v1+json",
        "application/vnd.unknown.artifact.v1",
        "application/vnd.unknown.config.v1+json",
        *MANIFEST_TYPES,
    }
)
_SPELLINGS = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386", "armhf": "arm"}
_OTHERS_ANNOTATIONS = ("dev.sigstore.", "dev.cosignproject.", "in-toto.io/", "io.cncf.notary.")


@dataclass(frozen=True, slots=True)
class Descriptor:
    digest: str
    """A valid digest, or empty."""
    media_type: str
    artifact_type: str
    size: int
    annotations: Mapping[str, Any]
    platform: str
    """The platform as `os/architecture`, or empty."""
    variant: str
    os_version: str
    """The version of Windows, as far as a node's label gives it: `10.0.20348`."""

    @classmethod
    def of(cls, raw: object) -> "Descriptor":
        raw = raw if isinstance(raw, dict) else {}
        digest = _text(raw, "digest")
        size = raw.get("size")
        platform = section(raw, "platform")
        return cls(
            digest if DIGEST.fullmatch(digest) else "",
            _text(raw, "mediaType"),
            _text(raw, "artifactType"),
            size if isinstance(size, int) else 0,
            section(raw, "annotations"),
            platform_of(platform),
            _text(platform, "variant"),
            ".".join(_text(platform, "os.version").split(".")[:3]),
        )

    @property
    def may_be_ours(self) -> bool:
        """Whether this may describe a compatibility artifact. A generic type does not rule that out."""
        if self.artifact_type == ARTIFACT_TYPE:
            return True
        is_another_tools = any(key.startswith(_OTHERS_ANNOTATIONS) for key in self.annotations)
        return self.artifact_type in _GENERIC_TYPES and not is_another_tools

    @property
    def is_image_config(self) -> bool:
        return self.media_type.endswith(("image.config.v1+json", "container.image.v1+json"))

    @property
    def is_attestation(self) -> bool:
        return self.platform == "unknown/unknown" or "vnd.docker.reference.type" in self.annotations


def section(document: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """Return the object under `key`, or an empty one if anything else is there."""
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def _text(document: Mapping[str, Any], key: str) -> str:
    value = document.get(key)
    return value if isinstance(value, str) else ""


def descriptors(document: Mapping[str, Any], key: str) -> list[Descriptor]:
    value = document.get(key)
    if not isinstance(value, list):
        return []
    return [Descriptor.of(raw) for raw in value]


def is_index(document: Mapping[str, Any]) -> bool:
    # Go writes an empty list as null, or leaves it out.
    if document.get("manifests") is None:
        return "manifests" in document or document.get("mediaType") in INDEX_TYPES
    return isinstance(document["manifests"], list)


def is_manifest(document: Mapping[str, Any]) -> bool:
    return not is_index(document) and any(key in document for key in ("config", "layers", "fsLayers"))


def is_ours(manifest: Mapping[str, Any]) -> bool:
    """Whether a manifest has the type of a compatibility artifact."""
    return (manifest.get("artifactType") or section(manifest, "config").get("mediaType")) == ARTIFACT_TYPE


def spec_layer(artifact: Mapping[str, Any]) -> Descriptor | None:
    """Return the layer that has the type of a spec, or else the first."""
    layers = descriptors(artifact, "layers")
    for layer in layers:
        if layer.media_type == SPEC_TYPE:
            return layer
    return layers[0] if layers else None


def platform_of(document: Mapping[str, Any]) -> str:
    """Return `os/architecture` as the kubelet reports it, from any spelling that runtimes accept."""
    system = _text(document, "os").lower()
    architecture = _text(document, "architecture").lower()
    architecture = _SPELLINGS.get(architecture, architecture)
    return f"{system[:32]}/{architecture[:32]}" if system and architecture else ""


def created(annotations: Mapping[str, Any]) -> float:
    """Return the time of creation that the annotations give, or `UNDATED`."""
    try:
        moment = datetime.fromisoformat(_text(annotations, "org.opencontainers.image.created").upper())
    except ValueError:
        return UNDATED
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def digest_of(content: bytes, like: str = "sha256:") -> str:
    """Return the digest of `content`, by the algorithm of the digest `like`."""
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"


def describe(content: bytes, media_type: str, like: str = "sha256:") -> dict[str, Any]:
    return {"mediaType": media_type, "digest": digest_of(content, like), "size": len(content)}


def fallback_tag(subject: str) -> str:
    """Return the tag under which clients list referrers if a registry lacks the API."""
    algorithm, _, hexadecimal = subject.partition(":")
    return f"{algorithm}-{hexadecimal[:64]}"
