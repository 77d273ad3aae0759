"""Requests to one repository with one credential: its tokens, and when to get a new one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from compatgate.registry.credentials.keyring import Credential
from compatgate.registry.failure import RegistryError
from compatgate.registry.http.auth import answer_challenge
from compatgate.registry.http.deadline import Deadline
from compatgate.registry.http.reach import Origin, Url
from compatgate.registry.http.session import Response, Session
from compatgate.registry.memo import BoundedCache

_OVERHEAD_BYTES = 512


@dataclass(frozen=True, slots=True)
class Access:
    """Whatever is cached is cached under one of these, so it serves only those who hold the credential."""

    origin: Origin
    repository: str
    credential: Credential
    mirror_of: str = ""


class RepositoryClient:
    def __init__(self, access: Access, session: Session, grants: BoundedCache[str]) -> None:
        self.forbidden = False
        """Whether a token was answered with 403, whatever came of replacing it."""
        self._access = access
        self._session = session
        self._grants = grants

    def request(
        self,
        method: str,
        url: Url,
        headers: Mapping[str, str],
        deadline: Deadline,
        body: bytes | None = None,
        follow: Callable[[Url], bool] = lambda _: True,
        stream: bool = False,
        probing: bool = False,
        with_new_token: str = "",
    ) -> Response:
        """When `probing`, 403 is an answer, and says nothing of the token.

        `with_new_token` is the method to ask again with, if a token has to be fetched first.
        """

        def send(authorization: str | None, method: str = method) -> Response:
            own = (
                {"Authorization": authorization}
                if authorization and url.origin == self._access.origin
                else {}
            )
            return self._session.request(method, url, {**headers, **own}, deadline, body, follow, stream)

        held = self._grants.get(self._access)
        response = send(held)
        if response.status == 403 and held and not probing:
            # A token carries the rights of the moment when it was issued, and may be for pulling only.
            self.forbidden = True
            response = send(held := None)
        if held and self._challenges(response):
            if (
                held.startswith("Basic")
                and "bearer" not in response.headers.get("WWW-Authenticate", "").lower()
            ):
                return response
            try:
                if renewed := self._renew(response, deadline):
                    return send(renewed)
            except RegistryError as failure:
                if failure.retry_after:
                    raise
            # nvcr.io answers an expired token with a challenge that cannot be met, and none with a good one.
            response = send(None)
        if self._challenges(response) and (renewed := self._renew(response, deadline)):
            return send(renewed, (renewed.startswith("Bearer") and with_new_token) or method)
        return response

    def _challenges(self, response: Response) -> bool:
        """A host that we were redirected to gets no credential, nor does a realm that it names."""
        return response.status == 401 and response.url.origin == self._access.origin

    def _renew(self, refusal: Response, deadline: Deadline) -> str | None:
        access = self._access
        if grant := answer_challenge(self._session, refusal, access.repository, access.credential, deadline):
            self._grants.put(access, grant.header, grant.seconds, len(grant.header) + _OVERHEAD_BYTES)
        return grant.header if grant else None
