"""Reads one repository with one credential, by the OCI distribution API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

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
    descriptors,
    digest_of,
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
        """Those under the fallback tag, which clients keep where a registry lacks the API."""
        algorithm, _, hexadecimal = digest.partition(":")
        response = self._request(
            "GET", self._url(f"manifests/{algorithm}-{hexadecimal[:64]}"), self._deadline
        )
        if response.status == 404:
            return []
        if response.status != 200:
            raise response.failure()
        claimed = response.headers.get("Docker-Content-Digest", "").strip()
        if DIGEST.fullmatch(claimed) and digest_of(response.body, claimed) != claimed:
            raise self._wrong_digest("the fallback tag")
        if is_index(document := self._document(response.body)):
            return descriptors(document, "manifests")
        return [Descriptor.of({"digest": digest_of(response.body)})]

    def _content(self, kind: str, digest: str) -> bytes | None:
        if not digest:
            raise bad_response(f"{self.host} sent a descriptor without a valid digest")
        if (content := self._stores.content.get((self._access, digest))) is not None:
            return content
        response = self._request("GET", self._url(f"{kind}/{digest}"), self._deadline)
        if response.status == 404:
            return None
        if response.status != 200:
            raise response.failure()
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
        self, method: str, url: Url, deadline: Deadline, follow: Callable[[Url], bool] = lambda _: True
    ) -> Response:
        access = self._access

        def send(authorization: str | None) -> Response:
            headers = {"Accept": "*/*" if url.target.split("/")[-2] == "blobs" else _ACCEPT}
            if authorization and url.origin == access.origin:
                headers["Authorization"] = authorization
            return self._session.request(method, url, headers, deadline, follow=follow)

        held = self._stores.grants.get(access)
        response = send(held)
        if response.status == 403 and held:
            # A token carries the rights of the moment when it was issued.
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
