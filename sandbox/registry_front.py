"""A front for a real registry that imitates what it lacks: referrers, a token service, quirks, faults."""

import base64
import hashlib
import http.client
import json
import re
import secrets
import socketserver
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, Final, Literal, Self
from urllib.parse import parse_qs, urlsplit

from sandbox.ports import LOOPBACK

INDEX: Final = "application/vnd.oci.image.index.v1+json"
BODY_MARK: Final = "words-from-a-response-body"
"""In every error that the front sends, so that tests can look for leaks."""

_ROUTE = re.compile(r"/v2/(.+)/(manifests|blobs|referrers)/([^/?]*)")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Message
    body: bytes = b""

    @property
    def parameters(self) -> dict[str, list[str]]:
        return parse_qs(self.body.decode() if self.method == "POST" else urlsplit(self.path).query)


@dataclass(frozen=True)
class Reply:
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


Handler = Callable[[Request], Reply | Iterable[bytes] | None]
"""Gives a reply, or raw bytes after which the connection closes, or None to pass the request on."""


def error(status: int, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, headers or {}, json.dumps({"errors": [{"message": BODY_MARK}]}).encode())


def index(manifests: object, headers: dict[str, str] | None = None) -> Reply:
    body = json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).encode()
    return Reply(200, {"Content-Type": INDEX, **(headers or {})}, body)


class Front:
    """Listens on a free loopback port. With `auth`, it issues and checks tokens that a test can revoke."""

    def __init__(
        self, upstream: str, *, referrers: bool = True, auth: Literal["bearer"] | None = None
    ) -> None:
        self.referrers = referrers
        self.auth = auth
        self.users: dict[str, str] = {}
        """Passwords by user name. The user "" is whoever brings no credential to the token service."""
        self.tokens: dict[str, tuple[str, str]] = {}
        """The user and the scope of each token issued."""
        self.token_seconds = 300
        self.requests: list[Request] = []
        self._upstream = upstream
        self._handlers: list[tuple[str, Reply | Handler]] = []
        self._deleted: set[tuple[str, str]] = set()
        self._attached: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._mended = threading.Event()
        self._server = _Server(self._answer)
        self.address = f"{LOOPBACK}:{self._server.server_address[1]}"
        self.url = f"http://{self.address}"
        self.realm = f"{self.url}/token"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.mend()
        self._server.shutdown()
        self._server.server_close()

    def image(self, image: str) -> str:
        """The upstream's image, by way of this front."""
        return f"{self.address}/{image.partition('/')[2]}"

    def on(self, pattern: str, handler: Reply | Handler) -> None:
        """Take over the requests whose `METHOD PATH` holds this regular expression. The latest wins."""
        self._handlers.insert(0, (pattern, handler))

    def mend(self) -> None:
        """Forget every `on`, and let hanging requests go on."""
        mended, self._mended, self._handlers = self._mended, threading.Event(), []
        mended.set()

    def hang(self, pattern: str) -> None:
        mended = self._mended
        self.on(pattern, lambda _: None if mended.wait() else error(500))

    def drip(self, pattern: str, start: bytes) -> None:
        """Send `start`, and then a byte now and again for ever."""
        mended = self._mended

        def drops(_: Request) -> Iterator[bytes]:
            yield start
            while not mended.wait(0.02):
                yield b"x"

        self.on(pattern, drops)

    def seen(self, pattern: str = "") -> list[Request]:
        return [r for r in list(self.requests) if re.search(pattern, f"{r.method} {r.path}")]

    def bearer(self, request: Request) -> str | None:
        """The user whose token the request carries."""
        issued = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        return issued[0] if issued else None

    def serve(self, request: Request) -> Reply:
        """What a well-behaved registry would answer."""
        if request.path.startswith("/token"):
            return self._issue(request)
        route = _ROUTE.match(request.path)
        repository, kind, target = route.groups() if route else ("", "", "")
        if refusal := self._refusal(request, repository):
            return refusal
        if self.referrers and kind == "referrers":
            tag = f"/v2/{repository}/manifests/{target.replace(':', '-')}"
            tagged = self.forward(replace(request, path=tag))
            earlier = json.loads(tagged.body)["manifests"] if tagged.status == 200 else []
            listed = earlier + self._attached.get((repository, target), [])
            return index([entry for entry in listed if (repository, entry["digest"]) not in self._deleted])
        if self.referrers and kind == "manifests" and target.startswith("sha256-"):
            return error(404)
        reply = self.forward(request)
        if self.referrers and (request.method, kind, reply.status) == ("PUT", "manifests", 201):
            self._record(repository, request.body, reply)
        if (request.method, reply.status) == ("DELETE", 202):
            self._deleted.add((repository, target))
        return reply

    def forward(self, request: Request) -> Reply:
        passed = ("Accept", "Authorization", "Content-Type")
        headers = {name: request.headers[name] for name in passed if name in request.headers}
        with closing(http.client.HTTPConnection(self._upstream, timeout=60)) as connection:
            connection.request(request.method, request.path, request.body, headers)
            response = connection.getresponse()
            kept = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            if request.method != "HEAD":
                kept.pop("Content-Length", None)
            return Reply(response.status, kept, response.read())

    def _answer(self, request: Request) -> Reply | Iterable[bytes]:
        self.requests.append(request)
        for pattern, handler in list(self._handlers):
            if re.search(pattern, f"{request.method} {request.path}"):
                reply = handler if isinstance(handler, Reply) else handler(request)
                if reply is not None:
                    return reply
        return self.serve(request)

    def _record(self, repository: str, body: bytes, reply: Reply) -> None:
        manifest = json.loads(body)
        if subject := manifest.get("subject", {}).get("digest"):
            reply.headers["OCI-Subject"] = subject
            self._attached.setdefault((repository, subject), []).append(
                {
                    "mediaType": manifest["mediaType"],
                    "digest": f"sha256:{hashlib.sha256(body).hexdigest()}",
                    "size": len(body),
                    "artifactType": manifest.get("artifactType") or manifest["config"]["mediaType"],
                    "annotations": manifest.get("annotations", {}),
                }
            )

    def _user(self, request: Request) -> str | None:
        scheme, _, value = request.headers.get("Authorization", "").partition(" ")
        user, _, password = base64.b64decode(value if scheme == "Basic" else "").decode().partition(":")
        return user if self.users.get(user) == password else None

    def _refusal(self, request: Request, repository: str) -> Reply | None:
        if self.auth == "bearer":
            scope = f"repository:{repository}:{'pull' if request.method in ('GET', 'HEAD') else 'pull,push'}"
            issued = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
            if not issued or issued[0] not in self.users or (repository and scope not in issued[1]):
                challenge = f'Bearer realm="{self.realm}",service="front",scope="{scope}"'
                return error(401, {"WWW-Authenticate": challenge})
        return None

    def _issue(self, request: Request) -> Reply:
        """A user's password doubles as their OAuth 2 refresh token."""
        asked = request.parameters
        if request.method == "POST":
            user = next((u for u, word in self.users.items() if [word] == asked.get("refresh_token")), None)
        else:
            user = self._user(request)
        if user is None or asked.get("service") != ["front"]:
            return error(400 if request.method == "POST" else 401)
        token = f"token-{secrets.token_hex(8)}"
        self.tokens[token] = (user, " ".join(asked.get("scope", [])))
        name = "access_token" if request.method == "POST" else "token"
        return Reply(200, {}, json.dumps({name: token, "expires_in": self.token_seconds}).encode())


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, answer: Callable[[Request], Reply | Iterable[bytes]]) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(OSError):  # Clients hang up on faults, as they should.
            super().handle()

    def _reply(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(Request(self.command, self.path, self.headers, body))
        if not isinstance(reply, Reply):
            self.close_connection = True
            for piece in reply:
                self.wfile.write(piece)
            return
        self.send_response_only(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _reply
