"""Reads the manifests and blobs of one repository with one credential, by the OCI distribution API."""

import hashlib
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from compatgate.image.answers import FailureCause
from compatgate.image.reference import DIGEST
from compatgate.registry.bounded_cache import BoundedCache
from compatgate.registry.decoding import json_object
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.client import Access, RepositoryClient
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Response, Session
from compatgate.registry.oci.manifests import (
    INDEX_TYPES,
    MANIFEST_TYPES,
    Descriptor,
    describe,
    digest_of,
    is_index,
    is_manifest,
)
from compatgate.registry.threads import SpareThreads

ACCEPT_MANIFESTS = {"Accept": ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))}
_ACCEPT_ANYTHING = {"Accept": "*/*"}
_NO_HEAD = (400, 405, 501)
_OVERHEAD_BYTES = 512
_PRESENT_SECONDS = 3600


Listings = dict[str, list[Descriptor] | None]
"""The referrers that were listed, by subject or by fallback tag."""


@dataclass(frozen=True, slots=True)
class SharedState:
    """The caches and threads that all repositories of one client share."""

    grants: BoundedCache[str] = field(default_factory=lambda: BoundedCache(16 << 20))
    content: BoundedCache[bytes] = field(default_factory=lambda: BoundedCache(32 << 20))
    resolved: BoundedCache[bool] = field(default_factory=lambda: BoundedCache(50_000))
    present: BoundedCache[bool] = field(default_factory=lambda: BoundedCache(50_000))
    threads: SpareThreads = field(default_factory=SpareThreads)


class Repository:
    """One attempt's view of a repository: it has one credential and one deadline."""

    def __init__(self, access: Access, session: Session, shared: SharedState, deadline: Deadline) -> None:
        self.host = access.origin.host
        self.requested: set[str] = set()
        """The digests of the manifests that were asked for, whether or not they came."""
        self.listings: Listings = {}
        """The referrers listed so far. An attempt that was cut short hands them on to the next."""
        self.fetched: set[str] = set()
        """The digests of the content that came from the registry, not from the cache."""
        self.client = RepositoryClient(access, session, shared.grants)
        self.referrers_refused = False
        self.tracks_referrers = False
        """Whether the registry acknowledged the subject of a manifest that was pushed."""
        self.map_in_parallel = shared.threads.map
        self.head_method = "HEAD"
        """The method that shows whether a manifest exists. It is GET for a registry that lacks HEAD."""
        self._access = access
        self._shared = shared
        self.deadline = deadline

    def resolve(self, target: str, *, digest_only: bool = False) -> tuple[str, str]:
        """Return the digest and media type of a tag or digest. It is never cached: it proves access.

        `digest_only` says that the caller will not go on to read the manifest.
        """
        response = self._head_manifest(target, digest_only)
        digest = claimed_digest(response)
        if response.status in _NO_HEAD or (response.status == 200 and not digest):
            response = self.request("GET", f"manifests/{target}")
            self.head_method = "GET"
            digest = ""
        if response.status == 404:
            raise RegistryError(FailureCause.NOT_FOUND, f"image not found at {self.host} (HTTP 404)")
        if response.status != 200:
            raise response.failure()
        by_digest = DIGEST.fullmatch(target) is not None
        if not digest:
            self.parse_manifest(response.body)
            digest = target if by_digest else digest_of(response.body)
            self.verify_and_cache(digest, response.body)
        if not by_digest:
            return digest, response.media_type
        same_algorithm = digest.partition(":")[0] == target.partition(":")[0]
        if same_algorithm and digest != target:
            raise self._wrong_digest(target)
        return target, response.media_type

    def _head_manifest(self, target: str, digest_only: bool) -> Response:
        """Ask for a manifest with HEAD, which registries do not count.

        If a token has to be fetched for an image that is new to us, the request is repeated with GET. Most
        manifests are needed next, so that makes up for one of the token's requests.
        """
        path = f"manifests/{target}"
        key = (self._access, target)
        method = "HEAD" if digest_only or self._shared.resolved.get(key) else "GET"
        response = self.client.request(
            "HEAD", self.url(path), ACCEPT_MANIFESTS, self.deadline, method_with_new_token=method
        )
        if response.status == 429 and response.method == "GET":
            response = self.request("HEAD", path)
        if response.status == 200 and not digest_only:
            self._shared.resolved.put(key, True)
            digest = claimed_digest(response)
            if response.body and digest:
                self.verify_and_cache(digest, response.body)
        return response

    def manifest(self, digest: str) -> dict[str, Any] | None:
        self.requested.add(digest)
        content = self._content("manifests", digest)
        return None if content is None else self.parse_manifest(content)

    def required_manifest(self, digest: str) -> dict[str, Any]:
        """Return a manifest that is part of the image, and so must exist."""
        if (manifest := self.manifest(digest)) is None:
            raise RegistryError(
                FailureCause.NOT_FOUND, f"manifest {digest} of the image not found at {self.host}"
            )
        return manifest

    def has(self, digest: str) -> bool:
        """Whether the registry still has a manifest, whatever the cache holds."""
        return (
            digest in self.fetched
            or self._request_if_present(self.head_method, f"manifests/{digest}") is not None
        )

    def lacks(self, digest: str) -> bool:
        """Whether the registry does not have a manifest. It is not asked again soon about one that it has."""
        key = (self._access, digest)
        if self._shared.present.get(key):
            return False
        # A cache may answer HEAD for only what it holds already, so GET has the last word.
        if not self.has(digest) and self.manifest(digest) is None:
            return True
        self._shared.present.put(key, True, _PRESENT_SECONDS)
        return False

    def config(self, digest: str) -> dict[str, Any]:
        """Return the config of the manifest `digest`, which is empty if that is not an image's."""
        config = Descriptor.of(self.required_manifest(digest).get("config"))
        if not config.is_image_config:
            return {}
        if (document := json_object(self.blob(config.digest))) is None:
            raise bad_response(f"the image's config {config.digest} is not a JSON object", "push it again")
        return document

    def stream(self, digest: str) -> Generator[bytes, None, None]:
        """Yield the chunks of a blob of any size. It is verified only at its end."""
        response = self.client.request(
            "GET", self.url(self.path_of("blobs", digest)), _ACCEPT_ANYTHING, self.deadline, stream=True
        )
        if response.chunks is None:
            raise self._missing_blob(digest) if response.status == 404 else response.failure()
        hashed = hashlib.new(digest.partition(":")[0])
        with closing(response.chunks):
            for chunk in response.chunks:
                hashed.update(chunk)
                yield chunk
        if f"{hashed.name}:{hashed.hexdigest()}" != digest:
            raise self._wrong_digest(digest)

    def blob(self, digest: str) -> bytes:
        if (content := self._content("blobs", digest)) is None:
            raise self._missing_blob(digest)
        return content

    def describe(self, digest: str, media_type: str) -> dict[str, Any]:
        """Return the descriptor of a manifest. `media_type` serves if it states none itself."""
        if (content := self._content("manifests", digest)) is None:
            raise bad_response(f"{self.host} does not serve the manifest {digest}")
        return describe(content, self.parse_manifest(content).get("mediaType") or media_type, digest)

    def _request_if_present(self, method: str, path: str) -> Response | None:
        response = self.request(method, path)
        if response.status not in (200, 404):
            raise response.failure()
        return response if response.status == 200 else None

    def cached(self, digest: str) -> bytes | None:
        return self._shared.content.get((self._access, digest))

    def _content(self, kind: str, digest: str) -> bytes | None:
        content = self.cached(digest)
        if content is not None:
            return content
        response = self._request_if_present("GET", self.path_of(kind, digest))
        if response is None:
            return None
        self.verify_and_cache(digest, response.body)
        return response.body

    def verify_and_cache(self, digest: str, content: bytes) -> None:
        if digest_of(content, digest) != digest:
            raise self._wrong_digest(digest)
        self._shared.content.put((self._access, digest), content, weight=len(content) + _OVERHEAD_BYTES)
        self.fetched.add(digest)

    def path_of(self, kind: str, digest: str) -> str:
        """Return the path of one of the `manifests` or `blobs`, or fail if its digest is not valid."""
        if not DIGEST.fullmatch(digest):
            raise bad_response(f"{self.host} sent a descriptor without a valid digest")
        return f"{kind}/{digest}"

    def _missing_blob(self, blob: str) -> RegistryError:
        return bad_response(f"{self.host} lacks the blob {blob}", "push or attach it again")

    def _wrong_digest(self, what: str) -> RegistryError:
        return bad_response(f"{self.host} sent content with the wrong digest for {what}")

    def parse_manifest(self, content: bytes) -> dict[str, Any]:
        document = json_object(content)
        if document is None or not (is_index(document) or is_manifest(document)):
            raise bad_response(f"{self.host} sent something that is not a manifest")
        return document

    def url(self, path: str) -> Url:
        # Like containerd, tell a mirror which registry it stands in for.
        query = f"?ns={self._access.mirror_of}" if self._access.mirror_of else ""
        return Url(self._access.origin, f"/v2/{self._access.repository}/{path}{query}")

    def request(self, method: str, path: str, probing: bool = False) -> Response:
        headers = _ACCEPT_ANYTHING if path.startswith("blobs/") else ACCEPT_MANIFESTS
        return self.client.request(method, self.url(path), headers, self.deadline, probing=probing)


def claimed_digest(response: Response) -> str:
    digest = response.headers.get("Docker-Content-Digest", "").strip()
    return digest if DIGEST.fullmatch(digest) else ""
