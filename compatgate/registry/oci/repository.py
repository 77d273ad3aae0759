"""Reads and writes one repository with one credential, by the OCI distribution API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import orjson

from compatgate.image.answers import FailureCause
from compatgate.image.reference import DIGEST
from compatgate.registry.credentials.keyring import Credential
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.auth import answer_challenge
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Origin, Url
from compatgate.registry.http.session import Response, Session, json_object
from compatgate.registry.memo import BoundedCache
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

_ACCEPT = ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))
_NO_SUCH_API = (400, 404, 405, 406)
_MAX_PAGES = 32
_MAX_REFERRERS = 10_000
_LINK = re.compile(r"<([^<>]*+)>([^<]*+)")
_NEXT = re.compile(r'rel\s*+=\s*+"?next\b', re.IGNORECASE)
_OVERHEAD_BYTES = 512


@dataclass(frozen=True, slots=True)
class Access:
    """Whatever is cached is cached under one of these, so it serves only those who hold the credential."""

    origin: Origin
    repository: str
    credential: Credential


@dataclass(frozen=True, slots=True)
class Stores:
    grants: BoundedCache[str] = field(default_factory=lambda: BoundedCache(16 << 20))
    content: BoundedCache[bytes] = field(default_factory=lambda: BoundedCache(32 << 20))


class Repository:
    def __init__(self, access: Access, session: Session, stores: Stores, deadline: Deadline) -> None:
        self.host = access.origin.host
        self.sought: set[str] = set()
        """The digests of the manifests that were asked for, whether or not they came."""
        self.forbidden = False
        """Whether a token was answered with 403, whatever came of replacing it."""
        self._access = access
        self._session = session
        self._stores = stores
        self._deadline = deadline

    def resolve(self, target: str) -> tuple[str, str]:
        """The digest and media type of a tag or digest. Never cached: it is the proof of access."""
        url = self._url(f"manifests/{target}")
        response = self._request("HEAD", url, self._deadline)
        digest = response.headers.get("Docker-Content-Digest", "").strip()
        if response.status in (400, 405, 501) or (response.status == 200 and not DIGEST.fullmatch(digest)):
            response, digest = self._request("GET", url, self._deadline), ""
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

    def manifest(self, digest: str) -> dict[str, Any] | None:
        self.sought.add(digest)
        content = self._content("manifests", digest)
        return None if content is None else self._document(content)

    def blob(self, digest: str) -> bytes:
        if (content := self._content("blobs", digest)) is None:
            raise bad_response(f"{self.host} lacks the blob {digest}", "push or attach it again")
        return content

    def referrers(self, digest: str) -> list[Descriptor] | None:
        """All of them, since some registries filter wrongly. None if the registry lacks the API."""
        deadline = self._deadline.share(1.25)  # The rest is for the fallback tag.
        response = self._request("GET", self._url(f"referrers/{digest}"), deadline, is_not_github)
        if response.status in _NO_SUCH_API or _is_web_page(response):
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
            response = self._request("GET", following, deadline)
        raise bad_response(f"{self.host} lists over {_MAX_PAGES} pages or {_MAX_REFERRERS} referrers")

    def tagged_referrers(self, digest: str) -> list[Descriptor]:
        if (content := self.tagged(fallback_tag(digest))) is None:
            return []
        if is_index(document := self._document(content)):
            return descriptors(document, "manifests")
        return [Descriptor.of({"digest": digest_of(content)})]

    def tagged(self, tag: str) -> bytes | None:
        if (response := self._get(f"manifests/{tag}")) is None:
            return None
        claimed = response.headers.get("Docker-Content-Digest", "").strip()
        self._keep(claimed if DIGEST.fullmatch(claimed) else digest_of(response.body), response.body)
        return response.body

    def describe(self, digest: str, media_type: str) -> dict[str, Any]:
        """The descriptor of a manifest. `media_type` serves if it states none itself."""
        if (content := self._content("manifests", digest)) is None:
            raise bad_response(f"{self.host} does not serve the manifest {digest}")
        return describe(content, self._document(content).get("mediaType") or media_type, digest)

    def push_blob(self, content: bytes, media_type: str) -> dict[str, Any]:
        digest = digest_of(content)
        if self._request("HEAD", self._url(f"blobs/{digest}"), self._deadline).status != 200:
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
        self._write(
            "PUT", self._url(f"manifests/{tag or descriptor['digest']}"), content, manifest["mediaType"]
        )
        return descriptor

    def _write(self, method: str, url: Url, body: bytes, kind: str = "application/octet-stream") -> Response:
        response = self._request(method, url, self._deadline, content=(kind, body))
        if response.status in (200, 201, 202, 204):
            return response
        if (failure := response.failure()).cause is FailureCause.BAD_RESPONSE:
            raise bad_response(f"{response.url.origin.host} refused the upload (HTTP {response.status})")
        raise RegistryError(failure.cause, f"cannot push: {failure}")

    def _get(self, path: str) -> Response | None:
        response = self._request("GET", self._url(path), self._deadline)
        if response.status not in (200, 404):
            raise response.failure()
        return response if response.status == 200 else None

    def _content(self, kind: str, digest: str) -> bytes | None:
        if not digest:
            raise bad_response(f"{self.host} sent a descriptor without a valid digest")
        if (content := self._stores.content.get((self._access, digest))) is not None:
            return content
        if (response := self._get(f"{kind}/{digest}")) is None:
            return None
        self._keep(digest, response.body)
        return response.body

    def _keep(self, digest: str, content: bytes) -> None:
        if digest_of(content, digest) != digest:
            raise self._wrong_digest(digest)
        self._stores.content.put((self._access, digest), content, weight=len(content) + _OVERHEAD_BYTES)

    def _wrong_digest(self, what: str) -> RegistryError:
        return bad_response(f"{self.host} sent content with the wrong digest for {what}")

    def _document(self, content: bytes) -> dict[str, Any]:
        document = json_object(content)
        if document is None or not (is_index(document) or is_manifest(document)):
            raise bad_response(f"{self.host} sent something that is not a manifest")
        return document

    def _url(self, path: str) -> Url:
        return Url(self._access.origin, f"/v2/{self._access.repository}/{path}")

    def _request(
        self,
        method: str,
        url: Url,
        deadline: Deadline,
        follow: Callable[[Url], bool] = lambda _: True,
        content: tuple[str, bytes] | None = None,
    ) -> Response:
        access = self._access

        def send(authorization: str | None) -> Response:
            headers = {"Accept": "*/*" if url.target.split("/")[-2] == "blobs" else _ACCEPT}
            if content:
                headers["Content-Type"] = content[0]
            if authorization and url.origin == access.origin:
                headers["Authorization"] = authorization
            return self._session.request(method, url, headers, deadline, content and content[1], follow)

        held = self._stores.grants.get(access)
        response = send(held)
        if response.status == 403 and held:
            # A token carries the rights of the moment when it was issued, and may be for pulling only.
            self.forbidden = True
            response = send(held := None)
        # A host that we were redirected to gets no credential, nor does a realm that it names.
        if response.status != 401 or response.url.origin != access.origin:
            return response
        grant = answer_challenge(self._session, response, access.repository, access.credential, deadline)
        if grant is None or (grant.header == held and held.startswith("Basic")):
            return response
        self._stores.grants.put(access, grant.header, grant.seconds, len(grant.header) + _OVERHEAD_BYTES)
        return send(grant.header)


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
