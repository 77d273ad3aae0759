"""HTTP/1.1 to one server over kept-alive connections, parsed by llhttp.

Requests are most of what the controller does for a pod, and one through urllib3 costs several times the CPU.
"""

import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

from compatgate.kube.proxy import Proxy, proxy_for

_CONNECT_SECONDS = 5.0
_IDLE_SECONDS = 60.0
_MOST_IDLE = 64
_READ_BYTES = 65536
_MOST_PARTS = 128
_PULSE_SECONDS = 0.2


class Follower(NamedTuple):
    """The callbacks of whoever reads a long answer, such as a watch."""

    drained: Callable[[float, bool], None]
    """Gets a time at which all that had arrived was handled, and whether nothing had come for a while."""
    pause: Callable[[], float]
    """Returns how long to let more arrive, when something comes after the reader had caught up."""


@dataclass(frozen=True, slots=True)
class Head:
    status: int
    retry_after: str


@dataclass(slots=True)
class _Received:
    """Collects an answer. httptools calls its methods as it parses."""

    parser: httptools.HttpResponseParser = field(init=False)
    pieces: list[bytes] = field(default_factory=list)
    status: int = 0
    retry_after: str = ""
    reusable: bool = False
    complete: bool = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.retry_after = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()
        self.reusable = self.parser.should_keep_alive()

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)

    def on_message_complete(self) -> None:
        self.complete = self.status >= 200


@dataclass(slots=True)
class _Stream:
    """Reads a long answer, and says a few times a second that it is keeping up, if it is."""

    connection: socket.socket
    timeout: float
    follower: Follower
    next_pulse: float = 0.0

    def read(self) -> bytes:
        began = time.monotonic()
        silent = False
        if not self.next_pulse:
            self.connection.setblocking(False)
            self.next_pulse = began + _PULSE_SECONDS
        while True:
            now = time.monotonic()
            if not _readable(self.connection):
                if now - began > self.timeout:
                    raise TimeoutError("the connection has gone silent")
                if silent or now >= self.next_pulse:
                    self.follower.drained(now, silent)
                    self.next_pulse = now + _PULSE_SECONDS
                silent = not _readable(self.connection, _PULSE_SECONDS)
                if silent:
                    continue
                if pause := self.follower.pause():
                    time.sleep(pause)
            if parts := self._arrived():
                return b"".join(parts)

    def _arrived(self) -> list[bytes]:
        """Read all that has arrived, since each call of `recv` hands the interpreter to another thread."""
        parts: list[bytes] = []
        with suppress(ssl.SSLWantReadError, BlockingIOError):
            while len(parts) < _MOST_PARTS:
                part = self.connection.recv(_READ_BYTES)
                parts.append(part)
                if not part:
                    break
        return parts


class Transport:
    """Sends requests to one server, from any thread. Every failure is an OSError."""

    def __init__(self, url: str, tls: ssl.SSLContext, server_name: str | None, proxy: str | None) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("the server must be an http:// or https:// URL")
        default_port = 443 if self._url.scheme == "https" else 80
        self._host = self._url.hostname
        self._port = self._url.port or default_port
        proxy = proxy or proxy_for(self._url.scheme, self._host, self._port)
        self._proxy = Proxy(proxy) if proxy else None
        self._tls = tls if self._url.scheme == "https" else None
        self._server_name = server_name or self._host
        self._idle: deque[tuple[socket.socket, float]] = deque()

    def exchange(
        self,
        method: str,
        path: str,
        headers: Sequence[tuple[str, str]],
        body: bytes,
        timeout: float,
        last_check: Callable[[], None] | None = None,
        follower: Follower | None = None,
        head_first: bool = False,
    ) -> Generator[tuple[Head, bytes], None, None]:
        """Send a request, and yield the answer's head with each part of its body, at least once.

        `timeout` bounds each silence.
        `last_check` runs once there is a connection, and may raise to keep the request from being sent.
        With `head_first`, the head is sent by itself, and `last_check` runs again before the body.
        """
        head = self._request_head(method, path, headers, len(body))
        connection = self._connection(timeout)
        received = _Received()
        parser = received.parser = httptools.HttpResponseParser(received)
        stream = _Stream(connection, timeout, follower) if follower else None
        untouched = True
        try:
            if last_check:
                last_check()
            untouched = False
            if head_first and last_check:
                connection.sendall(head)
                last_check()
                connection.sendall(body)
            else:
                connection.sendall(head + body)
            while not received.complete:
                data = stream.read() if stream and received.status == 200 else connection.recv(_READ_BYTES)
                if not data:
                    raise ConnectionError("the connection was closed in mid-request")
                parser.feed_data(data)
                if received.pieces or received.complete:
                    part = b"".join(received.pieces)
                    received.pieces.clear()
                    yield Head(received.status, received.retry_after), part
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            # Whatever ended this connection has probably ended the idle ones, and each would cost a timeout.
            self.close()
            if isinstance(error, OSError):
                raise
            raise OSError("the answer is not HTTP") from None
        finally:
            del received.parser
            reusable = untouched or (received.complete and received.reusable)
            if reusable and len(self._idle) < _MOST_IDLE:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()

    def close(self) -> None:
        """Close the idle connections."""
        with suppress(IndexError):
            while True:
                connection, _ = self._idle.pop()
                connection.close()

    def __del__(self) -> None:
        if hasattr(self, "_idle"):
            self.close()

    def _request_head(self, method: str, path: str, headers: Sequence[tuple[str, str]], length: int) -> bytes:
        lines = [f"{method} {self._url.path}{path} HTTP/1.1", f"Host: {self._url.netloc}"]
        lines += [f"{name}: {value}" for name, value in headers]
        if not "".join(lines).isprintable():
            raise OSError("the request has a control character in its path or headers")
        return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()

    def _connection(self, timeout: float) -> socket.socket:
        connection = self._reused() or self._dial(min(timeout, _CONNECT_SECONDS))
        if connection.gettimeout() != timeout:
            connection.settimeout(timeout)
        return connection

    def _reused(self) -> socket.socket | None:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                # An idle connection has something to read only if the server has closed it.
                if time.monotonic() - since < _IDLE_SECONDS and not _readable(connection):
                    return connection
                connection.close()
        return None

    def _dial(self, timeout: float) -> socket.socket:
        if self._proxy:
            connection = self._proxy.tunnel(self._host, self._port, timeout)
        else:
            connection = socket.create_connection((self._host, self._port), timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            return self._tls.wrap_socket(connection, server_hostname=self._server_name)
        return connection


def _readable(connection: socket.socket, within: float = 0) -> bool:
    if not hasattr(select, "poll"):
        return bool(select.select([connection], [], [], within)[0])
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(1000 * within))
