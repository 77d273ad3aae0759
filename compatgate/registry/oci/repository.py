"""Reads and writes one repository with one credential, by the OCI distribution API."""

import hashlib
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import orjson

from compatgate.image.answers import FailureCause
from compatgate.image.reference import DIGEST
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.client import Access, RepositoryClient
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Response, Session, json_object
from compatgate.registry.memo import BoundedCache, Helpers
from compatgate.registry.oci.manifests import (
    INDEX_TYPES,
    MANIFEST_TYPES,
    Descriptor,
    describe,
    descriptors,
    digest_of,
    fallback_tag,
    is_index,
    is_manifest,
)

_MANIFESTS = {"Accept": ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))}
_ANYTHING = {"Accept": "*/*"}
_NO_HEAD = (400, 405, 501)
# These two hold only for a credential that has just been shown the image.
_NO_SUCH_API = (400, 401, 403, 404, 405, 406, 501)
_NO_SUCH_TAG = (400, 403, 404)
_MAX_PAGES = 32
_MAX_REFERRERS = 10_000
_LINK = re.compile(r"<([^<>]*+)>([^<]*+)")
_NEXT = re.compile(r'rel\s*+=\s*+"?next\b', re.IGNORECASE)
_OVERHEAD_BYTES = 512


Listings = dict[str, list[Descriptor] | None]
"""What was found attached, by subject or by fallback tag."""


@dataclass(frozen=True, slots=True)
class Stores:
    grants: BoundedCache[str] = field(default_factory=lambda: BoundedCache(16 << 20))
    content: BoundedCache[bytes] = field(default_factory=lambda: BoundedCache(32 << 20))
    resolved: BoundedCache[bool] = field(default_factory=lambda: BoundedCache(50_000))
    helpers: Helpers = field(default_factory=Helpers)


class Repository:
    def __init__(self, access: Access, session: Session, stores: Stores, deadline: Deadline) -> None:
        self.host = access.origin.host
        self.sought: set[str] = set()
        """The digests of the manifests that were asked for, whether or not they came."""
        self.listings: Listings = {}
        """An attempt that was cut short hands them on to the next."""
        self.fetched: set[str] = set()
        """The digests of the content that came from the registry, not from the cache."""
        self.client = RepositoryClient(access, session, stores.grants)
        self.referrers_refused = False
        self.tracks_referrers = False
        """Whether the registry said so of a manifest that was pushed."""
        self.side_by_side = stores.helpers.map
        self._head = "HEAD"
        self._access = access
        self._stores = stores
        self._deadline = deadline

    def resolve(self, target: str) -> tuple[str, str]:
        """The digest and media type of a tag or digest. Never cached: it is the proof of access."""
        response = self._first_look(target)
        digest = _claimed_digest(response)
        if response.status in _NO_HEAD or (response.status == 200 and not digest):
            response, digest, self._head = self._ask("GET", f"manifests/{target}"), "", "GET"
        if response.status == 404:
            raise RegistryError(FailureCause.NOT_FOUND, f"image not found at {self.host} (HTTP 404)")
        if response.status != 200:
            raise response.failure()
        by_digest = DIGEST.fullmatch(target) is not None
        if not digest:
            self._document(response.body)
            digest = target if by_digest else digest_of(response.body)
            self._keep(digest, response.body)
        if by_digest and digest != target and digest.partition(":")[0] == target.partition(":")[0]:
            raise self._wrong_digest(target)
        return target if by_digest else digest, response.media_type

    def _first_look(self, target: str) -> Response:
        """HEAD, which registries do not count.

        The first time, a token's two requests are made up for with GET, since most manifests are needed next.
        """
        path, key = f"manifests/{target}", (self._access, target)
        method = "HEAD" if self._stores.resolved.get(key) else "GET"
        response = self.client.request(
            "HEAD", self._url(path), _MANIFESTS, self._deadline, with_new_token=method
        )
        if response.status == 429 and response.method == "GET":
            response = self._ask("HEAD", path)
        if response.status == 200:
            self._stores.resolved.put(key, True)
            if response.body and (digest := _claimed_digest(response)):
                self._keep(digest, response.body)
        return response

    def manifest(self, digest: str) -> dict[str, Any] | None:
        self.sought.add(digest)
        content = self._content("manifests", digest)
        return None if content is None else self._document(content)

    def required(self, digest: str) -> dict[str, Any]:
        """A manifest that is part of the image."""
        if (manifest := self.manifest(digest)) is None:
            raise RegistryError(
                FailureCause.NOT_FOUND, f"manifest {digest} of the image not found at {self.host}"
            )
        return manifest

    def has(self, digest: str) -> bool:
        """Whether the registry still has a manifest, whatever the cache holds."""
        return digest in self.fetched or self._found(self._head, f"manifests/{digest}") is not None

    def config(self, digest: str) -> dict[str, Any]:
        """The config of the manifest `digest`. Empty if that is not an image's."""
        config = Descriptor.of(self.required(digest).get("config"))
        if not config.media_type.endswith(("image.config.v1+json", "container.image.v1+json")):
            return {}
        if (document := json_object(self.blob(config.digest))) is None:
            raise bad_response(f"the image's config {config.digest} is not a JSON object", "push it again")
        return document

    def stream(self, digest: str) -> Generator[bytes, None, None]:
        """A blob of any size. It is verified only at its end."""
        response = self.client.request(
            "GET", self._url(f"blobs/{self._valid(digest)}"), _ANYTHING, self._deadline, stream=True
        )
        if response.rest is None:
            raise self._lacks(digest) if response.status == 404 else response.failure()
        hashed = hashlib.new(digest.partition(":")[0])
        with closing(response.rest):
            for chunk in response.rest:
                hashed.update(chunk)
                yield chunk
        if f"{hashed.name}:{hashed.hexdigest()}" != digest:
            raise self._wrong_digest(digest)

    def blob(self, digest: str) -> bytes:
        if (content := self._content("blobs", digest)) is None:
            raise self._lacks(digest)
        return content

    def referrers(self, digest: str) -> list[Descriptor] | None:
        """All of them, since some registries filter wrongly. None if the registry lacks the API."""
        if digest not in self.listings:
            self.listings[digest] = self._referrers(digest)
        return self.listings[digest]

    def _referrers(self, digest: str) -> list[Descriptor] | None:
        deadline = self._deadline.share(1.25)  # The rest is for what the fallback tag lists.
        url = self._url(f"referrers/{digest}")
        try:
            response = self.client.request(
                "GET", url, _MANIFESTS, deadline, follow=is_not_github, probing=True
            )
        except RegistryError as failure:
            # The token service will not grant what this route asks for.
            if failure.cause is not FailureCause.DENIED:
                raise
            self.referrers_refused = True
            return None
        self.referrers_refused |= response.status in (401, 403)
        # Harbor sends an empty object for a subject that it has not stored.
        if response.status in _NO_SUCH_API or _is_web_page(response) or json_object(response.body) == {}:
            return None
        found: list[Descriptor] = []
        for _ in range(_MAX_PAGES):
            if response.status != 200:
                raise response.failure()
            page = json_object(response.body)
            if page is None or not is_index(page):
                raise bad_response(f"{self.host} sent a list of referrers that is not an OCI index")
            found += descriptors(page, "manifests")
            if len(found) > _MAX_REFERRERS:
                break
            if (following := _next_page(response)) is None:
                return found
            if following.origin != response.url.origin:
                raise bad_response(f"{self.host} continues its list of referrers on another host")
            response = self.client.request("GET", following, _MANIFESTS, deadline)
        raise bad_response(f"{self.host} lists over {_MAX_PAGES} pages or {_MAX_REFERRERS} referrers")

    def tagged_referrers(self, digest: str) -> list[Descriptor]:
        if (tag := fallback_tag(digest)) not in self.listings:
            if (content := self.fallback(digest)) is None:
                self.listings[tag] = []
            elif is_index(document := self._document(content)):
                self.listings[tag] = descriptors(document, "manifests")
            else:
                self.listings[tag] = [Descriptor.of({"digest": digest_of(content)})]
        return self.listings[tag] or []

    def fallback(self, subject: str) -> bytes | None:
        """What the fallback tag holds. Registries count and limit GETs, so HEAD goes first."""
        path = f"manifests/{fallback_tag(subject)}"
        response = self._ask(self._head, path, probing=True)
        # GitLab takes the tag for the digest that it is named after.
        if response.status in _NO_SUCH_TAG or _claimed_digest(response) == subject:
            return None
        if response.status == 200 and not response.body:
            if kept := self._stores.content.get((self._access, _claimed_digest(response))):
                return kept
            response = self._ask("GET", path)
        if response.status != 200:
            raise response.failure()
        self._keep(_claimed_digest(response) or digest_of(response.body), response.body)
        return None if digest_of(response.body, subject) == subject else response.body

    def describe(self, digest: str, media_type: str) -> dict[str, Any]:
        """The descriptor of a manifest. `media_type` serves if it states none itself."""
        if (content := self._content("manifests", digest)) is None:
            raise bad_response(f"{self.host} does not serve the manifest {digest}")
        return describe(content, self._document(content).get("mediaType") or media_type, digest)

    def push_blob(self, content: bytes, media_type: str) -> dict[str, Any]:
        digest = digest_of(content)
        if self._ask("HEAD", f"blobs/{digest}").status != 200:
            started = self._write("POST", self._url("blobs/uploads/"), b"")
            if not (location := started.headers.get("Location")):
                raise bad_response(f"{self.host} did not say where to upload")
            self._write(
                "PUT",
                started.url.join(f"{location}{'&' if '?' in location else '?'}digest={digest}"),
                content,
            )
        return describe(content, media_type)

    def push_manifest(self, manifest: dict[str, Any], tag: str = "") -> dict[str, Any]:
        descriptor = describe(content := orjson.dumps(manifest), manifest["mediaType"])
        url = self._url(f"manifests/{tag or descriptor['digest']}")
        self.tracks_referrers |= (
            "OCI-Subject" in self._write("PUT", url, content, manifest["mediaType"]).headers
        )
        self.listings.clear()
        return descriptor

    def delete_manifest(self, digest: str) -> None:
        response = self._ask("DELETE", f"manifests/{self._valid(digest)}")
        self.listings.clear()
        self.fetched.discard(digest)
        if response.status in (400, 405):
            fault = f"{self.host} does not delete manifests (HTTP {response.status})"
            raise bad_response(fault, f"delete {digest} with the registry's own tools")
        if response.status not in (200, 202, 204, 404):
            raise RegistryError((failure := response.failure()).cause, f"cannot delete: {failure}")

    def _write(self, method: str, url: Url, body: bytes, kind: str = "application/octet-stream") -> Response:
        response = self.client.request(method, url, {"Content-Type": kind}, self._deadline, body)
        if response.status in (200, 201, 202, 204):
            return response
        if (failure := response.failure()).cause is FailureCause.BAD_RESPONSE:
            raise bad_response(f"{response.url.origin.host} refused the upload (HTTP {response.status})")
        raise RegistryError(failure.cause, f"cannot push: {failure}")

    def _found(self, method: str, path: str) -> Response | None:
        response = self._ask(method, path)
        if response.status not in (200, 404):
            raise response.failure()
        return response if response.status == 200 else None

    def _content(self, kind: str, digest: str) -> bytes | None:
        if (content := self._stores.content.get((self._access, digest))) is not None:
            return content
        if (response := self._found("GET", f"{kind}/{self._valid(digest)}")) is None:
            return None
        self._keep(digest, response.body)
        return response.body

    def _keep(self, digest: str, content: bytes) -> None:
        if digest_of(content, digest) != digest:
            raise self._wrong_digest(digest)
        self._stores.content.put((self._access, digest), content, weight=len(content) + _OVERHEAD_BYTES)
        self.fetched.add(digest)

    def _valid(self, digest: str) -> str:
        if not DIGEST.fullmatch(digest):
            raise bad_response(f"{self.host} sent a descriptor without a valid digest")
        return digest

    def _lacks(self, blob: str) -> RegistryError:
        return bad_response(f"{self.host} lacks the blob {blob}", "push or attach it again")

    def _wrong_digest(self, what: str) -> RegistryError:
        return bad_response(f"{self.host} sent content with the wrong digest for {what}")

    def _document(self, content: bytes) -> dict[str, Any]:
        document = json_object(content)
        if document is None or not (is_index(document) or is_manifest(document)):
            raise bad_response(f"{self.host} sent something that is not a manifest")
        return document

    def _url(self, path: str) -> Url:
        query = f"?ns={self._access.mirror_of}" if self._access.mirror_of else ""
        return Url(self._access.origin, f"/v2/{self._access.repository}/{path}{query}")

    def _ask(self, method: str, path: str, probing: bool = False) -> Response:
        headers = _ANYTHING if path.startswith("blobs/") else _MANIFESTS
        return self.client.request(method, self._url(path), headers, self._deadline, probing=probing)


def _claimed_digest(response: Response) -> str:
    digest = response.headers.get("Docker-Content-Digest", "").strip()
    return digest if DIGEST.fullmatch(digest) else ""


def is_not_github(url: Url) -> bool:
    """GHCR redirects paths that it does not know to GitHub's web site, which a cluster may not reach."""
    return url.origin.name != "github.com"


def _is_web_page(response: Response) -> bool:
    if response.is_redirect:
        return True
    if response.status != 200:
        return False
    start = response.body[:256].lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html")) or (
        response.media_type == "text/html" and not start.startswith(b"{")
    )


def _next_page(response: Response) -> Url | None:
    links = _LINK.findall(", ".join(response.headers.get_all("Link", [])))
    return next((response.url.join(link) for link, rest in links if _NEXT.search(rest)), None)
