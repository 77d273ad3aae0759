"""Writes to one repository through the `oras` package."""

import io
import tempfile
from pathlib import Path
from typing import Any, Final

import oras.container
import oras.provider
import orjson
import requests

from compatgate.image.answers import FailureCause
from compatgate.objects import Json
from compatgate.registry.failure import RegistryError, bad_response
from compatgate.registry.http.auth import answer_challenge
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Url
from compatgate.registry.http.session import Response, Session
from compatgate.registry.oci.manifests import INDEX_TYPES, MANIFEST_TYPES, digest_of
from compatgate.registry.oci.repository import Access

_ACCEPT: Final = ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))


def describe(content: bytes, media_type: str) -> Json:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


class Pusher(oras.provider.Registry):  # type: ignore[misc]
    """oras's client on the transport of our look-ups.

    Its own has no timeouts, sleeps for minutes on a refused connection, and sends its token to any host.
    """

    def __init__(self, access: Access, session: Session, deadline: Deadline) -> None:
        super().__init__(insecure=access.origin.scheme == "http")
        self._access = access
        self._transport = session
        self._deadline = deadline
        self._authorization: dict[str, str] = {}

    def fetch(self, target: str) -> Response | None:
        """A manifest's very bytes, or None if there is none of that tag or digest."""
        response = self._send("GET", self._manifest_url(target), {"Accept": _ACCEPT}, None)
        if response.status not in (200, 404):
            raise response.failure()
        return response if response.status == 200 else None

    def push_blob(self, content: bytes, media_type: str) -> Json:
        descriptor = describe(content, media_type)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "blob")
            path.write_bytes(content)
            self.upload_blob(str(path), self._container(descriptor["digest"]), descriptor)
        return descriptor

    def push_manifest(self, manifest: Json) -> tuple[Json, bool]:
        """Its descriptor, and whether the registry says that it keeps track of referrers itself."""
        descriptor = describe(orjson.dumps(manifest), manifest["mediaType"])
        response = self.upload_manifest(manifest, self._container(descriptor["digest"]))
        return descriptor, "OCI-Subject" in response.headers

    def push_index(self, tag: str, index: Json) -> None:
        self.do_request(
            str(self._manifest_url(tag)), "PUT", headers={"Content-Type": INDEX_TYPES[0]}, json=index
        )

    def do_request(
        self,
        url: str,
        method: str = "GET",
        data: bytes | None = None,
        headers: dict[str, str] | None = None,
        json: Any = None,
        stream: bool = False,
    ) -> requests.Response:
        """Every request of oras passes here. A write that is not accepted raises."""
        body = data if json is None else orjson.dumps(json)
        response = self._send(method, self._manifest_url("").join(url), headers or {}, body)
        host = response.url.origin.host
        if method != "HEAD" and response.status not in (200, 201, 202, 204):
            failure = response.failure()
            if failure.cause is FailureCause.BAD_RESPONSE:
                raise bad_response(f"{host} refused the upload (HTTP {response.status})")
            raise RegistryError(failure.cause, f"cannot push: {failure}")
        if method == "POST" and not response.headers.get("Location"):
            raise bad_response(f"{host} did not say where to upload")
        answer = requests.Response()
        answer.status_code, answer.raw = response.status, io.BytesIO(response.body)
        answer.headers.update(response.headers.items())
        if "Location" in answer.headers:
            answer.headers["Location"] = str(response.url.join(answer.headers["Location"]))
        return answer

    def _send(self, method: str, url: Url, headers: dict[str, str], body: bytes | None) -> Response:
        access, session = self._access, self._transport

        def send() -> Response:
            authorization = self._authorization if url.origin == access.origin else {}
            return session.request(method, url, headers | authorization, self._deadline, body)

        response = send()
        if response.status == 403 and self._authorization and method != "GET":
            # Some registries refuse a token for pulling without saying what scope a push needs.
            self._authorization = {}
            response = send()
        if response.status != 401 or response.url.origin != access.origin:
            return response
        if not (
            grant := answer_challenge(session, response, access.repository, access.credential, self._deadline)
        ):
            return response
        self._authorization = {"Authorization": grant.header}
        return send()

    def _manifest_url(self, target: str) -> Url:
        return Url(self._access.origin, f"/v2/{self._access.repository}/manifests/{target}")

    def _container(self, digest: str) -> Any:
        # With its port written out, oras takes any name for a host, `localhost` too.
        return oras.container.Container(f"{self._access.origin.authority}/{self._access.repository}@{digest}")
